CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    purpose TEXT NOT NULL,
    model TEXT NOT NULL,
    messages TEXT NOT NULL,         -- JSON
    reply TEXT NOT NULL,
    error TEXT,
    repairable INTEGER NOT NULL,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost REAL,                      -- US dollars; NULL where the price is unknown
    seconds REAL NOT NULL,
    created REAL NOT NULL,
    cache_key TEXT                  -- set by comparisons, which reuse replies
);
CREATE INDEX calls_by_task ON calls (task, created);
CREATE INDEX calls_by_cache_key ON calls (cache_key) WHERE cache_key IS NOT NULL;
