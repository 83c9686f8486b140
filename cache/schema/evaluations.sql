CREATE TABLE evaluations (
    number INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    id TEXT NOT NULL,
    run TEXT NOT NULL,
    revision TEXT NOT NULL,         -- hash of the evaluator's text; empty for an imported record
    program_hash TEXT,
    generation INTEGER,
    parent_id TEXT,
    combined_score REAL NOT NULL,
    correct INTEGER NOT NULL,
    penalised INTEGER NOT NULL,     -- the score is a penalty, because the evaluator gave none
    failure TEXT,                   -- its kind
    seconds REAL NOT NULL,
    created REAL NOT NULL,
    output TEXT,                    -- outputs.hash
    origin TEXT NOT NULL,           -- live, json, saved, rerun or unrecovered
    UNIQUE (task, id)
);
CREATE INDEX evaluations_by_task ON evaluations (task, number);
CREATE INDEX evaluations_by_rank ON evaluations (task, run, revision, penalised, correct DESC, combined_score DESC);

-- One module's measurements within one score history.
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks,
    run TEXT NOT NULL,
    revision TEXT NOT NULL,
    module TEXT NOT NULL,
    length INTEGER NOT NULL DEFAULT 0,
    screened INTEGER NOT NULL DEFAULT 0,  -- its length when `muted` was worked out
    muted TEXT NOT NULL DEFAULT '{}',     -- JSON: the metrics that feedback leaves out, with the usual value if any
    UNIQUE (task, run, revision, module)
);

CREATE TABLE measurements (
    series INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
    evaluation INTEGER NOT NULL REFERENCES evaluations ON DELETE CASCADE,
    metrics TEXT NOT NULL,          -- JSON, by aux_ name
    errors TEXT NOT NULL,           -- JSON
    PRIMARY KEY (series, evaluation)
) WITHOUT ROWID;
CREATE INDEX measurements_by_evaluation ON measurements (evaluation);
