-- +goose Up

-- A jump follows each loss of commits that nobody remembers. These rows are never deleted, because a spool that was away
-- during the salvage may return at any time.
CREATE TABLE jumps (
    number          bigint PRIMARY KEY,
    jumped_at       bigint NOT NULL,                -- Milliseconds.
    first_partition bigint NOT NULL,                -- The first of the partition ids that it skipped.
    finished        boolean NOT NULL DEFAULT false, -- Its salvage has ended.
    commits         bigint NOT NULL DEFAULT 0       -- Counts the commits of salvaged batches, so that two salvages notice each other.
);

-- What the database knew of each writer at a jump.
CREATE TABLE jump_writers (
    jump     bigint NOT NULL,
    writer   bigint NOT NULL,
    floor    bigint NOT NULL,
    segments bigint[] NOT NULL, -- The numbers of those that can hold chunks above the floor.
    lengths  bigint[] NOT NULL, -- How far each was committed.
    PRIMARY KEY (jump, writer)
);

-- The transactions whose end was unknown at a jump.
CREATE TABLE jump_aborts (
    jump           bigint NOT NULL,
    producer_id    bigint NOT NULL,
    epoch          smallint NOT NULL,
    transaction_id bytea,           -- Null unless the database had the transaction as open.
    left_out       bigint NOT NULL, -- How many of its records were found and not committed.
    PRIMARY KEY (jump, producer_id, epoch)
);

-- Runs of chunks that a salvage has dealt with, apart from their batches in the next table.
CREATE TABLE salvaged_chunks (
    writer       bigint NOT NULL,
    first_number bigint NOT NULL,
    last_number  bigint NOT NULL,
    PRIMARY KEY (writer, first_number)
);

-- The batches that a salvage is holding back until it has found their predecessors.
CREATE TABLE salvage_waiting (
    writer bigint NOT NULL,
    number bigint NOT NULL,
    batch  integer NOT NULL, -- Its place among the chunk's batches.
    PRIMARY KEY (writer, number, batch)
);

-- The newest jump after which each spool was searched for lost chunks.
CREATE TABLE searched_spools (
    spool bigint PRIMARY KEY,
    jump  bigint NOT NULL
);

SELECT archive_table('jumps', '{number}');
SELECT archive_table('jump_writers', '{jump, writer}');
SELECT archive_table('jump_aborts', '{jump, producer_id, epoch}');
SELECT archive_table('salvaged_chunks', '{writer, first_number}');
SELECT archive_table('salvage_waiting', '{writer, number, batch}');
SELECT archive_table('searched_spools', '{spool}');
