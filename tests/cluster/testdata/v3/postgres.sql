SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.aborted (
    partition_id bigint NOT NULL,
    marker_offset bigint NOT NULL,
    producer_id bigint NOT NULL,
    first_offset bigint NOT NULL,
    stable_offset bigint NOT NULL
);
CREATE TABLE public.acls (
    resource_type smallint NOT NULL,
    pattern_type smallint NOT NULL,
    name bytea NOT NULL,
    principal bytea NOT NULL,
    host bytea NOT NULL,
    operation smallint NOT NULL,
    permission smallint NOT NULL
);
CREATE TABLE public.admin_passwords (
    stored_key bytea NOT NULL
);
CREATE TABLE public.chunks (
    writer bigint NOT NULL,
    number bigint NOT NULL,
    committed boolean NOT NULL
);
CREATE TABLE public.cleanings (
    partition_id bigint NOT NULL,
    clean_to bigint NOT NULL,
    examined_to bigint NOT NULL,
    ripening_to bigint NOT NULL,
    ripening_since bigint NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.cluster (
    one boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    binding_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    bound boolean DEFAULT false NOT NULL,
    buckets text[] DEFAULT '{}'::text[] NOT NULL,
    peer_secret bytea DEFAULT sha256((uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))) NOT NULL,
    deletion_counter bigint DEFAULT 0 NOT NULL,
    deletion_stopped boolean DEFAULT false NOT NULL,
    swept_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    topics_version bigint DEFAULT 0 NOT NULL,
    next_partition_id bigint DEFAULT 0 NOT NULL,
    live_partitions bigint DEFAULT 0 NOT NULL,
    CONSTRAINT cluster_has_one_row CHECK (one)
)
WITH (fillfactor='50');
CREATE TABLE public.compactors (
    holder bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.coordinators (
    slot smallint NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    expires_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    configs_version bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.folds (
    shard smallint NOT NULL,
    mark bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.gateways (
    node_id integer NOT NULL,
    holder bigint NOT NULL,
    writer bigint NOT NULL,
    addresses text[] NOT NULL,
    peer text NOT NULL,
    zone text NOT NULL,
    spool bigint NOT NULL,
    draining boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.group_configs (
    slot smallint NOT NULL,
    group_id bytea NOT NULL,
    configs jsonb NOT NULL
);
CREATE TABLE public.group_members (
    slot smallint NOT NULL,
    group_id bytea NOT NULL,
    member_id bytea NOT NULL,
    packed bytea NOT NULL
)
WITH (fillfactor='50');
CREATE SEQUENCE public.offset_order
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public.group_offsets (
    slot smallint NOT NULL,
    group_id bytea NOT NULL,
    topic_id uuid NOT NULL,
    partition integer NOT NULL,
    next_offset bigint NOT NULL,
    metadata bytea NOT NULL,
    retained_from timestamp with time zone NOT NULL,
    ordinal bigint DEFAULT nextval('public.offset_order'::regclass) NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.groups (
    slot smallint NOT NULL,
    group_id bytea NOT NULL,
    generation integer NOT NULL,
    packed bytea NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.journal (
    shard smallint NOT NULL,
    seq bigint NOT NULL,
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    entry bytea NOT NULL
)
WITH (toast_tuple_target='8160', vacuum_truncate='false');
ALTER TABLE ONLY public.journal ALTER COLUMN entry SET STORAGE EXTERNAL;
CREATE TABLE public.logs (
    shard smallint NOT NULL,
    partition_id bigint NOT NULL,
    start_offset bigint DEFAULT 0 NOT NULL,
    head bigint NOT NULL,
    deleted boolean NOT NULL,
    bytes bigint NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.pending_offsets (
    slot smallint NOT NULL,
    group_id bytea NOT NULL,
    topic_id uuid NOT NULL,
    partition integer NOT NULL,
    transaction_id bytea NOT NULL,
    next_offset bigint NOT NULL,
    metadata bytea NOT NULL,
    ordinal bigint DEFAULT nextval('public.offset_order'::regclass) NOT NULL
);
CREATE TABLE public.producer_ids (
    one boolean DEFAULT true NOT NULL,
    issued_through bigint DEFAULT '-1'::integer NOT NULL,
    forgotten_through bigint DEFAULT '-1'::integer NOT NULL,
    CONSTRAINT producer_ids_has_one_row CHECK (one)
)
WITH (fillfactor='50');
CREATE TABLE public.producers (
    shard smallint NOT NULL,
    partition_id bigint NOT NULL,
    producer_id bigint NOT NULL,
    written_at bigint NOT NULL,
    packed bytea NOT NULL,
    open_since bigint
)
WITH (fillfactor='50');
CREATE TABLE public.quotas (
    user_scope smallint NOT NULL,
    user_name bytea NOT NULL,
    client_scope smallint NOT NULL,
    client_id bytea NOT NULL,
    rate text NOT NULL,
    bytes double precision NOT NULL
);
CREATE TABLE public.security (
    one boolean DEFAULT true NOT NULL,
    version bigint DEFAULT 1 NOT NULL,
    enforced boolean DEFAULT false NOT NULL,
    guarded boolean DEFAULT false NOT NULL,
    CONSTRAINT security_has_one_row CHECK (one)
);
CREATE TABLE public.segments (
    writer bigint NOT NULL,
    number bigint NOT NULL,
    state text DEFAULT 'stored'::text NOT NULL,
    bytes bigint NOT NULL,
    live_bytes bigint NOT NULL,
    dead boolean GENERATED ALWAYS AS (((live_bytes = 0) AND (state = ANY (ARRAY['stored'::text, 'abandoned'::text])))) STORED NOT NULL,
    merged boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    rewrite_at timestamp with time zone,
    dead_since timestamp with time zone,
    CONSTRAINT segments_live_bytes CHECK ((live_bytes >= 0)),
    CONSTRAINT segments_state CHECK ((state = ANY (ARRAY['open'::text, 'sealed'::text, 'stored'::text, 'abandoned'::text])))
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE public.shards (
    shard smallint NOT NULL
);
CREATE TABLE public.silt_migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.silt_migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.silt_migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.slices (
    partition_id bigint NOT NULL,
    start_offset bigint NOT NULL,
    end_offset bigint NOT NULL,
    bytes bigint NOT NULL,
    max_timestamp bigint NOT NULL,
    first_stamp bigint NOT NULL,
    committed_at bigint NOT NULL,
    writer bigint NOT NULL,
    number bigint NOT NULL,
    shard smallint NOT NULL,
    tier smallint NOT NULL,
    packed bytea NOT NULL,
    arrivals bytea
)
WITH (toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE public.spooled (
    writer bigint NOT NULL,
    number bigint NOT NULL,
    copies smallint NOT NULL,
    holders bigint[] NOT NULL
);
CREATE TABLE public.topics (
    id uuid NOT NULL,
    name text NOT NULL,
    version bigint NOT NULL,
    replication_factor smallint NOT NULL,
    configs jsonb NOT NULL,
    partition_ids bigint[] NOT NULL,
    shards smallint[] NOT NULL,
    deleted_at timestamp with time zone
);
CREATE TABLE public.transactions (
    id bytea NOT NULL,
    slot smallint NOT NULL,
    serial bigint DEFAULT 0 NOT NULL,
    deadline bigint,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    packed bytea NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.verifiers (
    name bytea NOT NULL,
    mechanism smallint NOT NULL,
    iterations integer NOT NULL,
    salt bytea NOT NULL,
    stored_key bytea NOT NULL,
    server_key bytea NOT NULL
);
CREATE TABLE public.writers (
    id bigint NOT NULL,
    floor bigint DEFAULT 0 NOT NULL,
    ledger_version smallint NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='50');
INSERT INTO public.aborted VALUES
	(3, 1, 0, 0, 2);
INSERT INTO public.acls VALUES
	(2, 3, '\x6f7264657273', '\x557365723a414e4f4e594d4f5553', '\x2a', 3, 3);
INSERT INTO public.admin_passwords VALUES
	('\x22870829e4d47296073eb8f5355c8d72b7325209cb37baa848723cfc6dae61d6'),
	('\xfffdb2180ea4537ade357f492b6461281654f1fdb209777e5dae1149438d4bcc7592784c1d07aa0eb8745b669fdf4fae7717b3daf657b22a548cf54d49260b20');
INSERT INTO public.chunks VALUES
	(7140935412042150615, 1, true),
	(7140935412042150615, 2, true),
	(7140935412042150615, 3, true),
	(2444764139843760671, 1, true),
	(2444764139843760671, 2, true),
	(2444764139843760671, 3, true),
	(2444764139843760671, 4, true);
INSERT INTO public.cluster VALUES
	(true, '5a3e4397-8a1c-4aa2-9f60-f2423389009c', '2026-12-30 06:06:53.619872+00', true, '{}', '\xb762a3c80b4b6d6d8bea730eec58548622b3b7ea41de4126ea9c7f95400e60ce', 1, false, '2026-12-30 06:06:39.351748+00', 5, 4, 4);
INSERT INTO public.compactors VALUES
	(6196507710979328385, '2026-12-30 06:06:46.332979+00');
INSERT INTO public.coordinators VALUES
	(0, 5, '2026-12-30 06:06:51.861451+00', 0),
	(1, 5, '2026-12-30 06:06:51.861451+00', 0),
	(2, 5, '2026-12-30 06:06:51.861451+00', 0),
	(3, 5, '2026-12-30 06:06:51.861451+00', 0),
	(4, 5, '2026-12-30 06:06:51.861451+00', 0),
	(5, 5, '2026-12-30 06:06:51.861451+00', 0),
	(6, 5, '2026-12-30 06:06:51.861451+00', 0),
	(7, 5, '2026-12-30 06:06:51.861451+00', 0),
	(8, 5, '2026-12-30 06:06:51.861451+00', 0),
	(9, 5, '2026-12-30 06:06:51.861451+00', 0),
	(10, 5, '2026-12-30 06:06:51.861451+00', 0),
	(11, 5, '2026-12-30 06:06:51.861451+00', 0),
	(12, 5, '2026-12-30 06:06:51.861451+00', 0),
	(13, 5, '2026-12-30 06:06:51.861451+00', 0),
	(14, 5, '2026-12-30 06:06:51.861451+00', 0),
	(15, 5, '2026-12-30 06:06:51.861451+00', 0),
	(16, 5, '2026-12-30 06:06:51.861451+00', 0),
	(17, 5, '2026-12-30 06:06:51.861451+00', 0),
	(18, 5, '2026-12-30 06:06:51.861451+00', 0),
	(19, 5, '2026-12-30 06:06:51.861451+00', 0),
	(20, 5, '2026-12-30 06:06:51.861451+00', 0),
	(21, 5, '2026-12-30 06:06:51.861451+00', 0),
	(22, 5, '2026-12-30 06:06:51.861451+00', 0),
	(23, 5, '2026-12-30 06:06:51.861451+00', 0),
	(24, 5, '2026-12-30 06:06:51.861451+00', 0),
	(25, 5, '2026-12-30 06:06:51.861451+00', 0),
	(26, 5, '2026-12-30 06:06:51.861451+00', 0),
	(27, 5, '2026-12-30 06:06:51.861451+00', 0),
	(28, 5, '2026-12-30 06:06:51.861451+00', 0),
	(29, 5, '2026-12-30 06:06:51.861451+00', 0),
	(30, 5, '2026-12-30 06:06:51.861451+00', 0),
	(31, 5, '2026-12-30 06:06:51.861451+00', 0),
	(32, 5, '2026-12-30 06:06:51.861451+00', 0),
	(33, 5, '2026-12-30 06:06:51.861451+00', 0),
	(34, 5, '2026-12-30 06:06:51.861451+00', 0),
	(35, 5, '2026-12-30 06:06:51.861451+00', 0),
	(36, 5, '2026-12-30 06:06:51.861451+00', 0),
	(37, 5, '2026-12-30 06:06:51.861451+00', 0),
	(38, 5, '2026-12-30 06:06:51.861451+00', 0),
	(39, 5, '2026-12-30 06:06:51.861451+00', 0),
	(40, 5, '2026-12-30 06:06:51.861451+00', 0),
	(41, 5, '2026-12-30 06:06:51.861451+00', 0),
	(42, 5, '2026-12-30 06:06:51.861451+00', 1),
	(43, 5, '2026-12-30 06:06:51.861451+00', 0),
	(44, 5, '2026-12-30 06:06:51.861451+00', 0),
	(45, 5, '2026-12-30 06:06:51.861451+00', 0),
	(46, 5, '2026-12-30 06:06:51.861451+00', 0),
	(47, 5, '2026-12-30 06:06:51.861451+00', 0),
	(48, 5, '2026-12-30 06:06:51.861451+00', 0),
	(49, 5, '2026-12-30 06:06:51.861451+00', 0),
	(50, 5, '2026-12-30 06:06:51.861451+00', 0),
	(51, 5, '2026-12-30 06:06:51.861451+00', 0),
	(52, 5, '2026-12-30 06:06:51.861451+00', 0),
	(53, 5, '2026-12-30 06:06:51.861451+00', 0),
	(54, 5, '2026-12-30 06:06:51.861451+00', 0),
	(55, 5, '2026-12-30 06:06:51.861451+00', 0),
	(56, 5, '2026-12-30 06:06:51.861451+00', 0),
	(57, 5, '2026-12-30 06:06:51.861451+00', 0),
	(58, 5, '2026-12-30 06:06:51.861451+00', 0),
	(59, 5, '2026-12-30 06:06:51.861451+00', 0),
	(60, 5, '2026-12-30 06:06:51.861451+00', 0),
	(61, 5, '2026-12-30 06:06:51.861451+00', 0),
	(62, 5, '2026-12-30 06:06:51.861451+00', 0),
	(63, 5, '2026-12-30 06:06:51.861451+00', 0);
INSERT INTO public.folds VALUES
	(4, 0),
	(5, 0),
	(6, 0),
	(7, 0),
	(8, 0),
	(9, 0),
	(10, 0),
	(11, 0),
	(12, 0),
	(13, 0),
	(14, 0),
	(15, 0),
	(16, 0),
	(17, 0),
	(18, 0),
	(19, 0),
	(20, 0),
	(21, 0),
	(22, 0),
	(23, 0),
	(24, 0),
	(25, 0),
	(26, 0),
	(27, 0),
	(28, 0),
	(29, 0),
	(30, 0),
	(31, 0),
	(32, 0),
	(33, 0),
	(34, 0),
	(35, 0),
	(36, 0),
	(37, 0),
	(38, 0),
	(39, 0),
	(40, 0),
	(41, 0),
	(42, 0),
	(43, 0),
	(44, 0),
	(45, 0),
	(46, 0),
	(47, 0),
	(48, 0),
	(49, 0),
	(50, 0),
	(51, 0),
	(52, 0),
	(53, 0),
	(54, 0),
	(55, 0),
	(56, 0),
	(57, 0),
	(58, 0),
	(59, 0),
	(60, 0),
	(61, 0),
	(62, 0),
	(63, 0),
	(0, 1),
	(3, 3),
	(1, 3),
	(2, 5);
INSERT INTO public.gateways VALUES
	(1, 6479307154376989510, 2444764139843760671, '{127.0.0.1:38767}', '127.0.0.1:34893', '', 0, false, '2026-12-30 06:06:51.788751+00');
INSERT INTO public.group_configs VALUES
	(42, '\x62696c6c696e67', '{"consumer.session.timeout.ms": "50000"}');
INSERT INTO public.group_offsets VALUES
	(42, '\x62696c6c696e67', '5ecd4f59-3d5d-4606-af59-0ce7a9099770', 1, 2, '\x', '2026-12-30 06:06:41.894133+00', 1);
INSERT INTO public.groups VALUES
	(42, '\x62696c6c696e67', 0, '\x010200cad3f6d8d868000000000000');
INSERT INTO public.journal VALUES
	(0, 0, 112111644946848768, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(2, 6, 3112502665566272313, '2026-12-30 06:06:47.317897+00', '\x01000204080200bec881b08882c6ed4308840258a40180a0abfef962aca8f7d8d86800000000'),
	(3, 0, 397735304365753344, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(4, 0, 3758606951055025152, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(5, 0, 3702477064176392192, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(6, 0, 3782604968694855680, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(7, 0, 3518277432833917952, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(8, 0, 3706871973482456064, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(9, 0, 6035946755998720, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(10, 0, 4117131410938547200, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(11, 0, 1954661797722362880, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(12, 0, 2122621148299925504, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(13, 0, 515801354088160256, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(14, 0, 160356711513373696, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(15, 0, 2871501979948661760, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(16, 0, 10075987238707200, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(17, 0, 4339922054012083200, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(18, 0, 1441573505481834496, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(19, 0, 1529863404703529984, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(20, 0, 2957742315076902912, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(21, 0, 2633262589876439040, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(22, 0, 2967479625727094784, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(23, 0, 3405965946735216640, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(24, 0, 2470087853915642880, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(25, 0, 2413944217299595264, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(26, 0, 2816818657502105600, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(27, 0, 2951374364799930368, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(28, 0, 2092076631293495296, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(29, 0, 1943737553645801472, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(30, 0, 1348668084809987072, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(31, 0, 402459333686554624, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(32, 0, 2438894774521420800, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(33, 0, 4079771309617057792, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(34, 0, 1788386712431292416, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(35, 0, 2725432031462130688, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(36, 0, 2246114308967615488, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(37, 0, 3814680833291586560, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(38, 0, 1710906975703076864, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(39, 0, 9471992332805120, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(40, 0, 1880959775487503360, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(41, 0, 4585117533960937472, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(42, 0, 2077978751924692992, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(43, 0, 267160587854906368, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(44, 0, 2092643313879706624, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(45, 0, 102395820255719424, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(46, 0, 618585231977144320, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(47, 0, 1804411238156761088, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(48, 0, 4092656214497824768, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(49, 0, 1079642539225048064, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(50, 0, 3753433256743838720, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(51, 0, 1612195004349127680, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(52, 0, 4438841051141816320, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(53, 0, 3809586026744627200, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(54, 0, 1346827549056761856, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(55, 0, 2938750613376648192, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(56, 0, 2260723927281004544, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(57, 0, 268118444217527296, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(58, 0, 639506083453437952, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(59, 0, 2744722131254142976, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(60, 0, 4030963750514190336, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(61, 0, 1226473071116573696, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(62, 0, 482832377196863488, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(63, 0, 687272184109206528, '2026-12-30 06:06:38.077682+00', '\x01000000000000'),
	(0, 1, 6779162163344391850, '2026-12-30 06:06:38.680717+00', '\x0102000000000000');
INSERT INTO public.journal VALUES
	(1, 1, 7987984124107677987, '2026-12-30 06:06:39.054663+00', '\x0102020000000000'),
	(2, 4, 155343470659389321, '2026-12-30 06:06:39.142418+00', '\x01000204040200aecbbdec88bbd999c60106f20158920180a0abfef962cca8f6d8d86800000000'),
	(3, 1, 6286971926032557824, '2026-12-30 06:06:41.855062+00', '\x0102060000000000'),
	(1, 2, 2012996243062793013, '2026-12-30 06:06:41.923901+00', '\x01000202000200bec881b08882c6ed4302880258a80180a0abfef96288d4f6d8d868020200000288d4f6d8d86800020080a0abfef96200000000'),
	(1, 3, 7653368665948744553, '2026-12-30 06:06:41.93033+00', '\x01000202020004000294d4f6d8d868020200020094d4f6d8d8680300000000'),
	(3, 2, 2735418357205114580, '2026-12-30 06:06:41.940835+00', '\x01000206000200bec881b08882c6ed4304880258a80180a0abfef962aad4f6d8d8680206000402aad4f6d8d86800020080a0abfef96200000000'),
	(3, 3, 725927321986448147, '2026-12-30 06:06:41.944023+00', '\x010002060200060006b2d4f6d8d8680206000600b2d4f6d8d86803000206000002040000'),
	(2, 5, 5021782419636001079, '2026-12-30 06:06:41.95394+00', '\x01000204060200bec881b08882c6ed4306f40158940180a0abfef962c4d4f6d8d86800000000');
INSERT INTO public.logs VALUES
	(0, 0, 0, 0, false, 0),
	(3, 3, 0, 2, false, 162),
	(1, 1, 0, 2, false, 162),
	(2, 2, 0, 4, false, 294);
INSERT INTO public.producer_ids VALUES
	(true, 0, -1);
INSERT INTO public.producers VALUES
	(3, 3, 0, 1798610801945, '\x010600b2d4f6d8d8680300', NULL),
	(1, 1, 0, 1798610801930, '\x01020094d4f6d8d8680300', NULL);
INSERT INTO public.quotas VALUES
	(1, '\x', 2, '\x7265706f727473', 'consumer_byte_rate', 1000000);
INSERT INTO public.security VALUES
	(true, 6, true, true);
INSERT INTO public.segments VALUES
	(2398213588161497883, 1, 'stored', 312, 220, DEFAULT, true, '2026-12-30 06:06:39.425793+00', NULL, NULL),
	(2444764139843760671, 1, 'stored', 132, 84, DEFAULT, false, '2026-12-30 06:06:41.923901+00', NULL, NULL),
	(2444764139843760671, 2, 'stored', 132, 84, DEFAULT, false, '2026-12-30 06:06:41.940835+00', NULL, NULL),
	(2444764139843760671, 3, 'stored', 122, 74, DEFAULT, false, '2026-12-30 06:06:41.95394+00', NULL, NULL),
	(2444764139843760671, 4, 'stored', 130, 82, DEFAULT, false, '2026-12-30 06:06:47.317897+00', NULL, NULL);
INSERT INTO public.shards VALUES
	(0),
	(1),
	(2),
	(3),
	(4),
	(5),
	(6),
	(7),
	(8),
	(9),
	(10),
	(11),
	(12),
	(13),
	(14),
	(15),
	(16),
	(17),
	(18),
	(19),
	(20),
	(21),
	(22),
	(23),
	(24),
	(25),
	(26),
	(27),
	(28),
	(29),
	(30),
	(31),
	(32),
	(33),
	(34),
	(35),
	(36),
	(37),
	(38),
	(39),
	(40),
	(41),
	(42),
	(43),
	(44),
	(45),
	(46),
	(47),
	(48),
	(49),
	(50),
	(51),
	(52),
	(53),
	(54),
	(55),
	(56),
	(57),
	(58),
	(59),
	(60),
	(61),
	(62),
	(63);
INSERT INTO public.silt_migrations VALUES
	(1, 0, true, '2026-12-30 06:06:38.048191'),
	(2, 1, true, '2026-12-30 06:06:38.077682'),
	(3, 2, true, '2026-12-30 06:06:38.537169'),
	(4, 3, true, '2026-12-30 06:06:38.540875');
INSERT INTO public.slices VALUES
	(2, 0, 3, 220, 1700000000000, 1700000000000, 1798610799142, 2398213588161497883, 1, 2, 1, '\x01020005ecf3afb0140000b6ac8c9eaba395c842020040b80380a0abfef962cca8f6d8d868', '\x01020688a8f6d8d86844cc88cbdade05'),
	(3, 0, 2, 162, 1798610801945, 1700000000000, 1798610801941, 0, 0, 3, 0, '\x0104000200bec881b08882c6ed4304880258a80180a0abfef962aad4f6d8d868000006000608', NULL),
	(1, 0, 2, 162, 1798610801930, 1700000000000, 1798610801924, 0, 0, 1, 0, '\x0104000200bec881b08882c6ed4302880258a80180a0abfef96288d4f6d8d86800000400020c', NULL),
	(2, 3, 4, 74, 1700000000000, 1700000000000, 1798610801954, 0, 0, 2, 0, '\x0102060200bec881b08882c6ed4306f40158940180a0abfef962c4d4f6d8d868', NULL);
INSERT INTO public.topics VALUES
	('94ddcf90-79ab-4958-93f1-b26bce4e9e91', '__consumer_offsets', 1, 1, '{"cleanup.policy": "compact"}', '{0}', '{0}', NULL),
	('5ecd4f59-3d5d-4606-af59-0ce7a9099770', 'orders', 3, 1, '{"retention.ms": "-1"}', '{1,2}', '{1,2}', NULL),
	('61e81cc1-37f3-4032-92d2-40d2944b98c3', 'refunds', 5, 1, '{"retention.ms": "-1"}', '{3}', '{3}', NULL);
INSERT INTO public.transactions VALUES
	('\x7061796d656e7473', 50, 2, NULL, '2026-12-30 06:06:41.944023+00', '\x010006010101000004a0fe0a000000');
INSERT INTO public.verifiers VALUES
	('\x61646d696e', 1, 4096, '\x2a0dadeaa0b9f2cd92a1220ddaf706b638d8ce78e801da8f', '\x22870829e4d47296073eb8f5355c8d72b7325209cb37baa848723cfc6dae61d6', '\x8a213394e446cf18aab376f2c07f40d6d770b3f61a82306f777e65a9ed39be9f'),
	('\x61646d696e', 2, 4096, '\x2a0dadeaa0b9f2cd92a1220ddaf706b638d8ce78e801da8f', '\xfffdb2180ea4537ade357f492b6461281654f1fdb209777e5dae1149438d4bcc7592784c1d07aa0eb8745b669fdf4fae7717b3daf657b22a548cf54d49260b20', '\xd40148331f5edb9f3c7703895cc6dccdc3254423c3679b2fa2a08a430af56df04e6ec6bce5ae23cf0a6d459b60b61cad622f7bf1561025ecff9499ea430a425f'),
	('\x616e6e', 1, 4096, '\xbd4df2f86cfc972e6e802eadf8a1c2116527f552256d798b', '\xa162f67bc02b619c615d0a2cab176293bf1869441837acade60fd9ee40baea88', '\x1fb0245f8c8b6f6c6acd8afb40166c9f88b7d70b0ac9458d95a407baf5b02f55');
INSERT INTO public.writers VALUES
	(5383158889228193156, 0, 1, '2026-12-30 06:06:38.605855+00'),
	(7140935412042150615, 0, 1, '2026-12-30 06:06:38.996423+00'),
	(2398213588161497883, 0, 1, '2026-12-30 06:06:39.306234+00'),
	(2444764139843760671, 0, 1, '2026-12-30 06:06:41.718597+00');
SELECT pg_catalog.setval('public.offset_order', 1, true);
SELECT pg_catalog.setval('public.silt_migrations_id_seq', 4, true);
ALTER TABLE ONLY public.aborted
    ADD CONSTRAINT aborted_pkey PRIMARY KEY (partition_id, marker_offset);
ALTER TABLE ONLY public.acls
    ADD CONSTRAINT acls_pkey PRIMARY KEY (resource_type, pattern_type, name, principal, host, operation, permission);
ALTER TABLE ONLY public.admin_passwords
    ADD CONSTRAINT admin_passwords_pkey PRIMARY KEY (stored_key);
ALTER TABLE ONLY public.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (writer, number);
ALTER TABLE ONLY public.cleanings
    ADD CONSTRAINT cleanings_pkey PRIMARY KEY (partition_id);
ALTER TABLE ONLY public.cluster
    ADD CONSTRAINT cluster_pkey PRIMARY KEY (one);
ALTER TABLE ONLY public.compactors
    ADD CONSTRAINT compactors_pkey PRIMARY KEY (holder);
ALTER TABLE ONLY public.coordinators
    ADD CONSTRAINT coordinators_epoch UNIQUE (slot, epoch);
ALTER TABLE ONLY public.coordinators
    ADD CONSTRAINT coordinators_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY public.folds
    ADD CONSTRAINT folds_pkey PRIMARY KEY (shard);
ALTER TABLE ONLY public.gateways
    ADD CONSTRAINT gateways_pkey PRIMARY KEY (node_id);
ALTER TABLE ONLY public.group_configs
    ADD CONSTRAINT group_configs_pkey PRIMARY KEY (slot, group_id);
ALTER TABLE ONLY public.group_offsets
    ADD CONSTRAINT group_offsets_pkey PRIMARY KEY (slot, group_id, topic_id, partition);
ALTER TABLE ONLY public.groups
    ADD CONSTRAINT groups_pkey PRIMARY KEY (slot, group_id);
ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (shard, seq);
ALTER TABLE ONLY public.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (shard, partition_id);
ALTER TABLE ONLY public.pending_offsets
    ADD CONSTRAINT pending_offsets_pkey PRIMARY KEY (slot, group_id, transaction_id, topic_id, partition);
ALTER TABLE ONLY public.producer_ids
    ADD CONSTRAINT producer_ids_pkey PRIMARY KEY (one);
ALTER TABLE ONLY public.producers
    ADD CONSTRAINT producers_pkey PRIMARY KEY (shard, partition_id, producer_id);
ALTER TABLE ONLY public.quotas
    ADD CONSTRAINT quotas_pkey PRIMARY KEY (user_scope, user_name, client_scope, client_id, rate);
ALTER TABLE ONLY public.security
    ADD CONSTRAINT security_pkey PRIMARY KEY (one);
ALTER TABLE ONLY public.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (writer, number);
ALTER TABLE ONLY public.shards
    ADD CONSTRAINT shards_pkey PRIMARY KEY (shard);
ALTER TABLE ONLY public.silt_migrations
    ADD CONSTRAINT silt_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.slices
    ADD CONSTRAINT slices_pkey PRIMARY KEY (partition_id, end_offset);
ALTER TABLE ONLY public.spooled
    ADD CONSTRAINT spooled_pkey PRIMARY KEY (writer, number);
ALTER TABLE ONLY public.topics
    ADD CONSTRAINT topics_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.topics
    ADD CONSTRAINT topics_version UNIQUE (version);
ALTER TABLE ONLY public.transactions
    ADD CONSTRAINT transactions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.verifiers
    ADD CONSTRAINT verifiers_pkey PRIMARY KEY (name, mechanism);
ALTER TABLE ONLY public.writers
    ADD CONSTRAINT writers_pkey PRIMARY KEY (id);
CREATE UNIQUE INDEX group_members_key ON public.group_members USING btree (slot, group_id, sha256(member_id));
CREATE INDEX producers_open ON public.producers USING btree (shard) WHERE (open_since IS NOT NULL);
CREATE INDEX segments_dead ON public.segments USING btree (dead_since) WHERE dead;
CREATE INDEX segments_to_rewrite ON public.segments USING btree (rewrite_at) WHERE (rewrite_at IS NOT NULL);
CREATE INDEX slices_merged ON public.slices USING btree (writer, number) WHERE (tier > 0);
CREATE INDEX slices_unmerged ON public.slices USING btree (committed_at) WHERE (tier = 0);
CREATE UNIQUE INDEX topics_name ON public.topics USING btree (replace(name, '.'::text, '_'::text)) WHERE (deleted_at IS NULL);
CREATE INDEX transactions_open ON public.transactions USING btree (deadline) WHERE (deadline IS NOT NULL);
