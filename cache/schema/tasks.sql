CREATE TABLE tasks (
    name TEXT PRIMARY KEY,
    key TEXT,                       -- hash of the evaluator's path and arguments; NULL if only imported
    evaluator TEXT,
    description TEXT NOT NULL DEFAULT '',
    primary_metric_name TEXT NOT NULL DEFAULT 'combined_score',
    entry TEXT NOT NULL DEFAULT '', -- the entry function's signature, docstring and return line
    output_source TEXT
);
