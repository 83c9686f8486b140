CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    idempotency_key TEXT UNIQUE,
    digest TEXT NOT NULL,           -- hash of the request as it was sent
    task_key TEXT NOT NULL,
    starts INTEGER NOT NULL DEFAULT 0,
    created REAL NOT NULL,
    finished REAL,
    reply TEXT                      -- JSON; NULL until the job ends
);
CREATE INDEX jobs_by_end ON jobs (finished);

-- Apart from jobs, so that a large inline program is written once and dropped when its job ends.
CREATE TABLE job_requests (
    id TEXT PRIMARY KEY REFERENCES jobs (id),
    request TEXT NOT NULL           -- JSON
);
