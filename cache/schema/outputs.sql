CREATE TABLE outputs (
    task TEXT NOT NULL REFERENCES tasks,
    hash TEXT NOT NULL,
    size INTEGER NOT NULL,          -- bytes on disk
    data BLOB,                      -- compressed; NULL for a large output, which is a file
    PRIMARY KEY (task, hash)
);
