CREATE TABLE modules (
    task TEXT NOT NULL REFERENCES tasks,
    id TEXT NOT NULL,               -- hash of the code
    code TEXT NOT NULL,
    definitions TEXT NOT NULL,      -- JSON, by aux_ name
    origin TEXT NOT NULL,           -- generated, builtin or file
    model TEXT,
    template TEXT,
    created REAL NOT NULL,
    PRIMARY KEY (task, id)
);

CREATE TABLE module_roles (
    task TEXT NOT NULL,
    role TEXT NOT NULL,             -- pinned, used, generated, builtin [REVISION], or a hash of model, template and policy
    module TEXT NOT NULL,
    provisional INTEGER NOT NULL,   -- made from incorrect outputs alone
    PRIMARY KEY (task, role),
    FOREIGN KEY (task, module) REFERENCES modules ON DELETE CASCADE
) WITHOUT ROWID;

-- The last time that a model was asked, and how it went.
CREATE TABLE module_requests (
    task TEXT NOT NULL REFERENCES tasks,
    recipe TEXT NOT NULL,
    circumstances TEXT NOT NULL,    -- hash of what a user would change to cure a failure
    error TEXT,
    failures INTEGER NOT NULL,      -- in a row
    created REAL NOT NULL,
    PRIMARY KEY (task, recipe)
) WITHOUT ROWID;
