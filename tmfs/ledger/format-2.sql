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
