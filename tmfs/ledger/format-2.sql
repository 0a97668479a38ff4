-- Takes a ledger from format 1 to format 2. It runs once, in one transaction.
-- Every change here is also made in schema.sql, which describes it. New columns go last in both.

ALTER TABLE turns ADD COLUMN gap TEXT;
ALTER TABLE writers ADD COLUMN building INTEGER NOT NULL DEFAULT 0;
ALTER TABLE restores ADD COLUMN position INTEGER;
ALTER TABLE restores ADD COLUMN reversals BLOB;
ALTER TABLE restores ADD COLUMN request BLOB;
ALTER TABLE restores ADD COLUMN result INTEGER;

CREATE TABLE turn_paths (
    turn INTEGER NOT NULL,
    path BLOB NOT NULL,
    PRIMARY KEY (turn, path)
) WITHOUT ROWID;

CREATE TABLE git_parts (
    workspace TEXT NOT NULL,
    kind INTEGER NOT NULL,
    directory BLOB NOT NULL,
    name BLOB NOT NULL,
    value BLOB NOT NULL,
    detail BLOB NOT NULL,
    PRIMARY KEY (workspace, kind, directory, name)
) WITHOUT ROWID;

CREATE TABLE git_changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    batch INTEGER NOT NULL,
    checkpoint INTEGER NOT NULL,
    position INTEGER NOT NULL,
    directory BLOB NOT NULL,
    kind INTEGER NOT NULL,
    name BLOB NOT NULL,
    before BLOB,
    after BLOB,
    how INTEGER NOT NULL,
    writer INTEGER,
    turn INTEGER,
    call INTEGER,
    restore INTEGER,
    reverses BLOB NOT NULL
);
CREATE INDEX git_changes_by_checkpoint ON git_changes (workspace, checkpoint);

CREATE TABLE git_restores (
    restore INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    steps BLOB NOT NULL
);

CREATE TABLE exposures (
    checkpoint INTEGER PRIMARY KEY,
    paths BLOB NOT NULL
);
