-- +goose Up

-- The one row that says which cluster this is. Every change to a topic locks it.
CREATE TABLE cluster (
    one               boolean PRIMARY KEY DEFAULT true CONSTRAINT cluster_has_one_row CHECK (one),
    id                uuid NOT NULL DEFAULT gen_random_uuid(),
    binding_until     timestamptz NOT NULL DEFAULT '-infinity', -- A process is writing the bucket's marker.
    bound             boolean NOT NULL DEFAULT false,           -- A bucket holds the marker.
    buckets           text[] NOT NULL DEFAULT '{}',             -- The last few URLs under which it was found.
    peer_secret       bytea NOT NULL DEFAULT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())),
    deletion_counter  bigint NOT NULL DEFAULT 0,                -- The marker has it too, and is never ahead.
    deletion_stopped  boolean NOT NULL DEFAULT false,           -- It was ahead: this database was restored.
    swept_at          timestamptz NOT NULL DEFAULT '-infinity', -- When a search for orphans last began.
    topics_version    bigint NOT NULL DEFAULT 0,
    next_partition_id bigint NOT NULL DEFAULT 0,
    live_partitions   bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
INSERT INTO cluster DEFAULT VALUES;

CREATE TABLE producer_ids (
    one               boolean PRIMARY KEY DEFAULT true CONSTRAINT producer_ids_has_one_row CHECK (one),
    issued_through    bigint NOT NULL DEFAULT -1,
    forgotten_through bigint NOT NULL DEFAULT -1 -- No partition has lost the state of a higher id.
) WITH (fillfactor = 50);
INSERT INTO producer_ids DEFAULT VALUES;

-- A deleted topic stays for a while, so that gateways learn of it by asking for versions above their own.
CREATE TABLE topics (
    id                 uuid PRIMARY KEY,
    name               text NOT NULL,
    version            bigint NOT NULL CONSTRAINT topics_version UNIQUE,
    replication_factor smallint NOT NULL,
    configs            jsonb NOT NULL,
    partition_ids      bigint[] NOT NULL,
    shards             smallint[] NOT NULL,
    deleted_at         timestamptz
);
CREATE UNIQUE INDEX topics_name ON topics (replace(name, '.', '_')) WHERE deleted_at IS NULL;

CREATE TABLE gateways (
    node_id    integer PRIMARY KEY,
    holder     bigint NOT NULL,
    writer     bigint NOT NULL,
    addresses  text[] NOT NULL,
    peer       text NOT NULL,
    zone       text NOT NULL,
    spool      bigint NOT NULL, -- 0 if it has none.
    draining   boolean NOT NULL,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE writers (
    id             bigint PRIMARY KEY,
    floor          bigint NOT NULL DEFAULT 0, -- No chunk with this number or a lower one can commit any more.
    ledger_version smallint NOT NULL,         -- The newest packed format that the process can read.
    seen_at        timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);

-- Whoever inserts a chunk's name first decides its fate: its commit, or the writer that gave up on it.
CREATE TABLE chunks (
    writer    bigint NOT NULL,
    number    bigint NOT NULL,
    committed boolean NOT NULL,
    PRIMARY KEY (writer, number)
);

CREATE TABLE segments (
    writer     bigint NOT NULL,
    number     bigint NOT NULL,
    state      text NOT NULL DEFAULT 'stored' CONSTRAINT segments_state CHECK (state IN ('open', 'sealed', 'stored', 'abandoned')),
    bytes      bigint NOT NULL, -- As far as it is committed.
    live_bytes bigint NOT NULL CONSTRAINT segments_live_bytes CHECK (live_bytes >= 0), -- Those that a slice refers to, folded or not.
    -- An index that named live_bytes would make each commit to an open segment add an entry to it.
    dead       boolean NOT NULL GENERATED ALWAYS AS (live_bytes = 0 AND state IN ('stored', 'abandoned')) STORED,
    merged     boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    rewrite_at timestamptz, -- When a merged segment's live slices are to move, so that its dead bytes can go.
    dead_since timestamptz, -- When it was first found without live bytes.
    PRIMARY KEY (writer, number)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX segments_to_rewrite ON segments (rewrite_at) WHERE rewrite_at IS NOT NULL;
CREATE INDEX segments_dead ON segments (dead_since) WHERE dead;

-- Who holds each open or sealed segment. Apart from those, which change at every commit, it is cheap to read whole.
CREATE TABLE spooled (
    writer  bigint NOT NULL,
    number  bigint NOT NULL,
    copies  smallint NOT NULL, -- How many holders it should have.
    holders bigint[] NOT NULL, -- Spool ids.
    PRIMARY KEY (writer, number)
);

-- These rows are only ever locked: whoever holds one may append to that shard's journal.
CREATE TABLE shards (
    shard smallint PRIMARY KEY
);
INSERT INTO shards SELECT generate_series(0, 63);

-- Each journal starts with an empty entry, so that it always has a newest one.
CREATE TABLE journal (
    shard      smallint NOT NULL,
    seq        bigint NOT NULL,
    id         bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    entry      bytea NOT NULL,
    PRIMARY KEY (shard, seq)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE journal ALTER COLUMN entry SET STORAGE EXTERNAL;
INSERT INTO journal (shard, seq, id, entry) SELECT shard, 0, (random() * 2 ^ 62)::bigint, '\x01000000000000' FROM shards;

-- The tables below hold the effect of each shard's entries up to its mark. Only folds and the compactor write them.
CREATE TABLE folds (
    shard smallint PRIMARY KEY,
    mark  bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
INSERT INTO folds (shard) SELECT shard FROM shards;

CREATE TABLE logs (
    shard        smallint NOT NULL,
    partition_id bigint NOT NULL,
    start_offset bigint NOT NULL DEFAULT 0,
    head         bigint NOT NULL,
    deleted      boolean NOT NULL,
    bytes        bigint NOT NULL, -- Of its index rows.
    PRIMARY KEY (shard, partition_id)
) WITH (fillfactor = 50);

-- An index row: consecutive slices of one partition.
CREATE TABLE slices (
    partition_id  bigint NOT NULL,
    start_offset  bigint NOT NULL,
    end_offset    bigint NOT NULL,
    bytes         bigint NOT NULL,
    max_timestamp bigint NOT NULL,
    first_stamp   bigint NOT NULL,
    committed_at  bigint NOT NULL, -- Of its first slice, in milliseconds.
    writer        bigint NOT NULL, -- With the number, the segment of a merged row. Otherwise 0.
    number        bigint NOT NULL,
    shard         smallint NOT NULL,
    tier          smallint NOT NULL, -- 0 until it is merged.
    packed        bytea NOT NULL,
    PRIMARY KEY (partition_id, end_offset)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX slices_unmerged ON slices (committed_at) WHERE tier = 0;
CREATE INDEX slices_merged ON slices (writer, number) WHERE tier > 0;

CREATE TABLE producers (
    shard        smallint NOT NULL,
    partition_id bigint NOT NULL,
    producer_id  bigint NOT NULL,
    written_at   bigint NOT NULL, -- Milliseconds. It has no index, which keeps a fold's updates cheap.
    packed       bytea NOT NULL,
    PRIMARY KEY (shard, partition_id, producer_id)
) WITH (fillfactor = 50);
