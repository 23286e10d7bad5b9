-- +goose NO TRANSACTION
-- +goose Up

-- Each statement is a transaction of its own, so that no two busy tables are locked together, and may be run again after a failure.

-- mirror_state is empty in a topic that no mirror has made. Otherwise it is following, stopped, promoting or promoted.
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    ALTER TABLE topics
        ADD COLUMN IF NOT EXISTS mirror_state    text NOT NULL DEFAULT '',
        ADD COLUMN IF NOT EXISTS mirror_cluster  text NOT NULL DEFAULT '',  -- The source cluster's id.
        ADD COLUMN IF NOT EXISTS mirror_topic_id uuid NOT NULL DEFAULT '00000000-0000-0000-0000-000000000000',
        ADD COLUMN IF NOT EXISTS mirror_reason   text NOT NULL DEFAULT '',  -- Why it was stopped.
        ADD COLUMN IF NOT EXISTS mirror_since    bigint NOT NULL DEFAULT 0; -- When it got its state, in milliseconds.
END $$;
-- +goose StatementEnd

-- A mirror's position in a partition is the partition's head, and this row. The commit that moves the head writes both.
CREATE TABLE IF NOT EXISTS mirror_positions (
    topic_id     uuid NOT NULL,
    partition    integer NOT NULL,
    leader_epoch integer NOT NULL, -- The source's, in the last batch that was copied.
    skipped      bigint NOT NULL,  -- The offsets that the source deleted before they were copied.
    PRIMARY KEY (topic_id, partition)
) WITH (fillfactor = 50);

-- The offset that a mirror last copied for a group. If the group has another, a client has committed that one to Silt.
CREATE TABLE IF NOT EXISTS mirror_offsets (
    topic_id    uuid NOT NULL,
    group_id    bytea NOT NULL,
    partition   integer NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (topic_id, group_id, partition)
) WITH (fillfactor = 50);

-- What a mirror last saw of a partition of the source. The last three columns are sums in which older terms count for less.
CREATE TABLE IF NOT EXISTS mirror_progress (
    topic_id     uuid NOT NULL,
    partition    integer NOT NULL,
    source_start bigint NOT NULL,
    source_end   bigint NOT NULL,
    head         bigint NOT NULL,
    seen_at      timestamptz NOT NULL,
    caught_up_at timestamptz,
    copied       double precision NOT NULL DEFAULT 0, -- How far the head has moved.
    grown        double precision NOT NULL DEFAULT 0, -- How far the source's end has moved.
    seconds      double precision NOT NULL DEFAULT 0, -- In how much time.
    PRIMARY KEY (topic_id, partition)
) WITH (fillfactor = 50);
COMMENT ON TABLE mirror_progress IS 'Not archived: a running mirror writes it again within seconds.';

-- The live mirrors of one job deal the shards among themselves. That only saves work: nothing rests on it.
CREATE TABLE IF NOT EXISTS mirrors (
    holder     bigint PRIMARY KEY,
    job        text NOT NULL,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 50);
COMMENT ON TABLE mirrors IS 'Not archived: nothing rests on a mirror''s lease.';

SELECT archive_table('mirror_positions', '{topic_id, partition}');
SELECT archive_table('mirror_offsets', '{topic_id, group_id, partition}');
