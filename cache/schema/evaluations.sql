CREATE TABLE evaluations (
    number INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    revision TEXT NOT NULL,
    program_hash TEXT,
    generation INTEGER,
    parent_id TEXT,
    combined_score REAL NOT NULL,
    correct INTEGER NOT NULL,
    penalised INTEGER NOT NULL,
    failure TEXT,
    seconds REAL NOT NULL,
    created REAL NOT NULL,
    output TEXT,
    UNIQUE (task, id)
);
CREATE INDEX evaluations_by_task ON evaluations (task, number);
CREATE INDEX evaluations_by_rank ON evaluations (task, run, revision, correct, combined_score);

CREATE TABLE measurements (
    evaluation INTEGER NOT NULL REFERENCES evaluations ON DELETE CASCADE,
    module TEXT NOT NULL,
    metrics TEXT NOT NULL,          -- JSON, by aux_ name
    errors TEXT NOT NULL,           -- JSON
    PRIMARY KEY (evaluation, module)
) WITHOUT ROWID;
