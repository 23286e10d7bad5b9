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
    open_since   bigint,          -- Where its open transaction begins. A view loads all that have one.
    PRIMARY KEY (shard, partition_id, producer_id)
) WITH (fillfactor = 50);
CREATE INDEX producers_open ON producers (shard) WHERE open_since IS NOT NULL;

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

-- Of two offsets for a partition the one that was sent later wins, even if the other's transaction commits after it.
CREATE SEQUENCE offset_order;

CREATE TABLE group_offsets (
    slot          smallint NOT NULL,
    group_id      bytea NOT NULL,
    topic_id      uuid NOT NULL,
    partition     integer NOT NULL,
    next_offset   bigint NOT NULL,
    metadata      bytea NOT NULL,
    retained_from timestamptz NOT NULL, -- When it was committed, or later if the client asked to have it kept longer.
    ordinal       bigint NOT NULL DEFAULT nextval('offset_order'),
    PRIMARY KEY (slot, group_id, topic_id, partition)
) WITH (fillfactor = 50);

-- As on Kafka, a group's configs can be set before it exists and outlive it.
CREATE TABLE group_configs (
    slot     smallint NOT NULL,
    group_id bytea NOT NULL,
    configs  jsonb NOT NULL,
    PRIMARY KEY (slot, group_id)
);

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

CREATE TABLE aborted (
    partition_id  bigint NOT NULL,
    marker_offset bigint NOT NULL,
    producer_id   bigint NOT NULL,
    first_offset  bigint NOT NULL,
    stable_offset bigint NOT NULL, -- Just after the marker.
    PRIMARY KEY (partition_id, marker_offset)
);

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

-- Every change to the tables below locks this row and raises its version, which is how processes learn of it.
CREATE TABLE security (
    one      boolean PRIMARY KEY DEFAULT true CONSTRAINT security_has_one_row CHECK (one),
    version  bigint NOT NULL DEFAULT 1,
    enforced boolean NOT NULL DEFAULT false, -- A gateway was started with --acls.
    guarded  boolean NOT NULL DEFAULT false  -- A gateway had a listener that needs a login or a certificate.
);
INSERT INTO security DEFAULT VALUES;

-- The numbers are those of the Kafka protocol. Names are bytes, because a client may send any.
CREATE TABLE acls (
    resource_type smallint NOT NULL,
    pattern_type  smallint NOT NULL,
    name          bytea NOT NULL,
    principal     bytea NOT NULL,
    host          bytea NOT NULL,
    operation     smallint NOT NULL,
    permission    smallint NOT NULL,
    PRIMARY KEY (resource_type, pattern_type, name, principal, host, operation, permission)
);

CREATE TABLE verifiers (
    name       bytea NOT NULL,
    mechanism  smallint NOT NULL,
    iterations integer NOT NULL,
    salt       bytea NOT NULL,
    stored_key bytea NOT NULL,
    server_key bytea NOT NULL,
    PRIMARY KEY (name, mechanism)
);

-- A scope is 0 if the quota does not depend on that part, 1 for the default, and 2 for the name beside it.
CREATE TABLE quotas (
    user_scope   smallint NOT NULL,
    user_name    bytea NOT NULL,
    client_scope smallint NOT NULL,
    client_id    bytea NOT NULL,
    rate         text NOT NULL,
    bytes        double precision NOT NULL,
    PRIMARY KEY (user_scope, user_name, client_scope, client_id, rate)
);
