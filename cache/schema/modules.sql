CREATE TABLE modules (
    task TEXT NOT NULL REFERENCES tasks,
    id TEXT NOT NULL,               -- hash of the code
    code TEXT NOT NULL,
    definitions TEXT NOT NULL,      -- JSON, by aux_ name
    origin TEXT NOT NULL,
    model TEXT,
    template TEXT,
    created REAL NOT NULL,
    PRIMARY KEY (task, id)
);
