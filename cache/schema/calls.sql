CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    purpose TEXT NOT NULL,
    model TEXT NOT NULL,
    messages TEXT NOT NULL,         -- JSON
    reply TEXT NOT NULL,
    error TEXT,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost REAL,                      -- US dollars; NULL where the price is unknown
    seconds REAL NOT NULL,
    created REAL NOT NULL
);
CREATE INDEX calls_by_task ON calls (task, created);
