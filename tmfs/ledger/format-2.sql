-- Takes a ledger from format 1 to format 2. It runs once, in one transaction.
-- Every change here is also made in schema.sql, which describes it. New columns go last in both.

ALTER TABLE turns ADD COLUMN gap TEXT;
ALTER TABLE writers ADD COLUMN building INTEGER NOT NULL DEFAULT 0;
