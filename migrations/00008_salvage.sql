-- +goose Up

-- A jump follows each loss of commits that nobody remembers. These rows are never deleted, because a spool that was away
-- during the salvage may return at any time.
CREATE TABLE jumps (
    number          bigint PRIMARY KEY,
    jumped_at       bigint NOT NULL,                -- Milliseconds.
    first_partition bigint NOT NULL,                -- The first of the partition ids that it skipped.
    width           bigint NOT NULL,                -- How many it skipped.
    finished        boolean NOT NULL DEFAULT false, -- Its salvage has ended.
    commits         bigint NOT NULL DEFAULT 0       -- Counts the commits of salvaged batches, so that two salvages notice each other.
);

-- What the database knew of each writer at a jump.
CREATE TABLE jump_writers (
    jump     bigint NOT NULL,
    writer   bigint NOT NULL,
    floor    bigint NOT NULL,
    deleted  bigint NOT NULL,   -- Its number in deleted_segments, or 0.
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

-- For each writer, the highest number among its segments that had commits and whose rows are deleted. A spool that was away can
-- still have copies of those, and a salvage must not take them for segments whose rows were lost. These rows are never deleted either.
CREATE TABLE deleted_segments (
    writer bigint PRIMARY KEY,
    number bigint NOT NULL
) WITH (fillfactor = 70);

SELECT archive_table('deleted_segments', '{writer}');
SELECT archive_table('jumps', '{number}');
SELECT archive_table('jump_writers', '{jump, writer}');
SELECT archive_table('jump_aborts', '{jump, producer_id, epoch}');
SELECT archive_table('salvaged_chunks', '{writer, first_number}');
SELECT archive_table('salvage_waiting', '{writer, number, batch}');
SELECT archive_table('searched_spools', '{spool}');

-- +goose StatementBegin
CREATE FUNCTION record_deleted_segments() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    -- A load of the archive empties the table, and then brings its own deleted_segments.
    IF current_setting('silt.capture', true) IS DISTINCT FROM 'off' AND EXISTS (SELECT FROM old_rows) THEN
        INSERT INTO deleted_segments AS d
        SELECT writer, max(number) FROM old_rows WHERE bytes > 0 AND NOT merged GROUP BY writer ORDER BY writer
        ON CONFLICT (writer) DO UPDATE SET number = excluded.number WHERE d.number < excluded.number;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER record_deleted_segments AFTER DELETE ON segments REFERENCING OLD TABLE AS old_rows
EXECUTE FUNCTION record_deleted_segments();
