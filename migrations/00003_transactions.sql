-- +goose Up

-- Whoever holds a transactional id's row may write in its transaction, or end it.
CREATE TABLE transactions (
    id         bytea PRIMARY KEY,
    slot       smallint NOT NULL,
    serial     bigint NOT NULL DEFAULT 0,
    deadline   bigint,                             -- Milliseconds. Null unless a transaction is open.
    updated_at timestamptz NOT NULL DEFAULT now(),
    packed     bytea NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX transactions_open ON transactions (deadline) WHERE deadline IS NOT NULL;

-- Where a producer's open transaction begins in the partition. A view loads all of these.
ALTER TABLE producers ADD COLUMN open_since bigint;
CREATE INDEX producers_open ON producers (shard) WHERE open_since IS NOT NULL;

CREATE TABLE aborted (
    partition_id  bigint NOT NULL,
    marker_offset bigint NOT NULL,
    producer_id   bigint NOT NULL,
    first_offset  bigint NOT NULL,
    stable_offset bigint NOT NULL, -- Just after the marker.
    PRIMARY KEY (partition_id, marker_offset)
);

-- Of two offsets for a partition the one that was sent later wins, even if the other's transaction commits after it.
CREATE SEQUENCE offset_order;
ALTER TABLE group_offsets ADD COLUMN ordinal bigint NOT NULL DEFAULT nextval('offset_order');

CREATE TABLE pending_offsets (
    slot           smallint NOT NULL,
    group_id       bytea NOT NULL,
    topic_id       uuid NOT NULL,
    partition      integer NOT NULL,
    transaction_id bytea NOT NULL,
    next_offset    bigint NOT NULL,
    metadata       bytea NOT NULL,
    ordinal        bigint NOT NULL DEFAULT nextval('offset_order'),
    PRIMARY KEY (slot, group_id, transaction_id, topic_id, partition)
);
