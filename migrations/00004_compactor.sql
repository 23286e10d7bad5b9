-- +goose Up

-- The live compactors deal the shards among themselves. That only saves work: nothing rests on it.
CREATE TABLE compactors (
    holder     bigint PRIMARY KEY,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- How far key compaction has got in a partition.
CREATE TABLE cleanings (
    partition_id   bigint PRIMARY KEY,
    clean_to       bigint NOT NULL, -- No record before it has a key that a later one before it has.
    examined_to    bigint NOT NULL, -- What follows is dirty.
    ripening_to    bigint NOT NULL, -- The tombstones before it have covered nothing since ripening_since. 0 if none wait.
    ripening_since bigint NOT NULL
) WITH (fillfactor = 50);
