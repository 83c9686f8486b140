CREATE TABLE outputs (
    task TEXT NOT NULL REFERENCES tasks,
    hash TEXT NOT NULL,             -- of the content; for a large output, the name of its file in outputs/
    size INTEGER NOT NULL,          -- bytes on disk
    data BLOB,                      -- compressed with zlib; NULL for a large output
    PRIMARY KEY (task, hash)
);

-- A running total, so that checking the cap doesn't slow down as outputs pile up.
CREATE TABLE output_totals (
    task TEXT PRIMARY KEY REFERENCES tasks,
    size INTEGER NOT NULL
);
CREATE TRIGGER output_added AFTER INSERT ON outputs BEGIN
    INSERT INTO output_totals VALUES (new.task, new.size) ON CONFLICT (task) DO UPDATE SET size = size + new.size;
END;
CREATE TRIGGER output_deleted AFTER DELETE ON outputs BEGIN
    UPDATE output_totals SET size = size - old.size WHERE task = old.task;
END;
