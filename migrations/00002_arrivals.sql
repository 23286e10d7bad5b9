-- +goose Up

-- While this waits for a long reader, such as a backup, every other use of the table waits behind it. So it gives up, and is tried again.
-- The wait is longer than the second after which Postgres has autovacuum give way.
SET LOCAL lock_timeout = '1500ms';

-- When a merged row's batches were committed. It is null in other rows, and in those that were merged before it existed.
ALTER TABLE slices ADD COLUMN arrivals bytea;
