-- +goose Up

-- A group belongs to one of 64 slots, by a hash of its id, and a slot to one gateway at a time.
CREATE TABLE coordinators (
    slot            smallint PRIMARY KEY,
    epoch           bigint NOT NULL DEFAULT 0, -- Rises at each takeover.
    expires_at      timestamptz NOT NULL DEFAULT '-infinity',
    configs_version bigint NOT NULL DEFAULT 0,
    -- This makes the epoch a key, so that a writer's FOR KEY SHARE holds up a takeover but not a renewal.
    CONSTRAINT coordinators_epoch UNIQUE (slot, epoch)
) WITH (fillfactor = 50);
INSERT INTO coordinators (slot) SELECT generate_series(0, 63);

-- What clients name is bytea, because text cannot hold a NUL.
CREATE TABLE groups (
    slot       smallint NOT NULL,
    group_id   bytea NOT NULL,
    generation integer NOT NULL,
    packed     bytea NOT NULL,
    PRIMARY KEY (slot, group_id)
) WITH (fillfactor = 50);

CREATE TABLE group_members (
    slot      smallint NOT NULL,
    group_id  bytea NOT NULL,
    member_id bytea NOT NULL,
    packed    bytea NOT NULL
) WITH (fillfactor = 50);
-- A member's id can be too long for an index.
CREATE UNIQUE INDEX group_members_key ON group_members (slot, group_id, sha256(member_id));

CREATE TABLE group_offsets (
    slot          smallint NOT NULL,
    group_id      bytea NOT NULL,
    topic_id      uuid NOT NULL,
    partition     integer NOT NULL,
    next_offset   bigint NOT NULL,
    metadata      bytea NOT NULL,
    retained_from timestamptz NOT NULL, -- When it was committed, or later if the client asked to have it kept longer.
    PRIMARY KEY (slot, group_id, topic_id, partition)
) WITH (fillfactor = 50);

-- As on Kafka, a group's configs can be set before it exists and outlive it.
CREATE TABLE group_configs (
    slot     smallint NOT NULL,
    group_id bytea NOT NULL,
    configs  jsonb NOT NULL,
    PRIMARY KEY (slot, group_id)
);
