-- +goose NO TRANSACTION
-- +goose Up

-- One transaction that locked two tables could deadlock with running gateways. So each statement here is a transaction of its own,
-- and may be run again after a failure. One that waits for a long reader, such as a backup, gives up and is tried again.

-- The compactor's --undelete-window. Gateways read it when they delete a topic, and keep nothing if it is zero.
CREATE TABLE IF NOT EXISTS undelete (
    one      boolean PRIMARY KEY DEFAULT true CONSTRAINT undelete_has_one_row CHECK (one),
    keep_for interval NOT NULL DEFAULT '6 hours'
);
INSERT INTO undelete DEFAULT VALUES ON CONFLICT DO NOTHING;

-- kept_since is when a topic was deleted, for as long as it is kept. Meanwhile the topic has its partitions, and its deleted_at is
-- 'infinity': every release takes that to mean a deleted topic, and none removes the row for its age.
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    ALTER TABLE topics ADD COLUMN IF NOT EXISTS kept_since timestamptz;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    ALTER TABLE logs
        ADD COLUMN IF NOT EXISTS hidden     boolean NOT NULL DEFAULT false, -- Its topic is deleted, and kept.
        ADD COLUMN IF NOT EXISTS revived_at bigint NOT NULL DEFAULT 0;      -- Its head when its topic was last undeleted.
END $$;
-- +goose StatementEnd

SELECT archive_table('undelete', '{one}');
