-- +goose NO TRANSACTION
-- +goose Up

-- A share group's progress in one partition. Its rows are rewritten often, so each page keeps room for their next versions.
CREATE TABLE IF NOT EXISTS share_partitions (
    slot      smallint NOT NULL,
    group_id  bytea NOT NULL,
    topic_id  uuid NOT NULL,
    partition integer NOT NULL,
    packed    bytea NOT NULL,
    ordinal   bigint NOT NULL, -- The stamp of the transaction that wrote the row.
    PRIMARY KEY (slot, group_id, topic_id, partition)
) WITH (fillfactor = 50);

SELECT archive_table('share_partitions', '{slot, group_id, topic_id, partition}');
