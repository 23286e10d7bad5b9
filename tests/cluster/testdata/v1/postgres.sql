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
    packed bytea NOT NULL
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
INSERT INTO public.chunks VALUES
	(5132211817714072551, 1, true),
	(5132211817714072551, 2, true),
	(5132211817714072551, 3, true),
	(8133943560850534241, 1, true),
	(8133943560850534241, 2, true),
	(8133943560850534241, 3, true),
	(8133943560850534241, 4, true);
INSERT INTO public.cluster VALUES
	(true, '80253d0d-af2d-4dba-937a-02f74de19c16', '2026-12-29 11:05:17.658395+00', true, '{}', '\x8fc7322098cd349261b6dfcf7a0761567cae8832baa37dd350c73f4bd90b7f6b', 1, false, '2026-12-29 11:05:02.859053+00', 5, 4, 4);
INSERT INTO public.compactors VALUES
	(2730117466806285312, '2026-12-29 11:05:09.861265+00');
INSERT INTO public.coordinators VALUES
	(0, 5, '2026-12-29 11:05:15.137195+00', 0),
	(1, 5, '2026-12-29 11:05:15.137195+00', 0),
	(2, 5, '2026-12-29 11:05:15.137195+00', 0),
	(3, 5, '2026-12-29 11:05:15.137195+00', 0),
	(4, 5, '2026-12-29 11:05:15.137195+00', 0),
	(5, 5, '2026-12-29 11:05:15.137195+00', 0),
	(6, 5, '2026-12-29 11:05:15.137195+00', 0),
	(7, 5, '2026-12-29 11:05:15.137195+00', 0),
	(8, 5, '2026-12-29 11:05:15.137195+00', 0),
	(9, 5, '2026-12-29 11:05:15.137195+00', 0),
	(10, 5, '2026-12-29 11:05:15.137195+00', 0),
	(11, 5, '2026-12-29 11:05:15.137195+00', 0),
	(12, 5, '2026-12-29 11:05:15.137195+00', 0),
	(13, 5, '2026-12-29 11:05:15.137195+00', 0),
	(14, 5, '2026-12-29 11:05:15.137195+00', 0),
	(15, 5, '2026-12-29 11:05:15.137195+00', 0),
	(16, 5, '2026-12-29 11:05:15.137195+00', 0),
	(17, 5, '2026-12-29 11:05:15.137195+00', 0),
	(18, 5, '2026-12-29 11:05:15.137195+00', 0),
	(19, 5, '2026-12-29 11:05:15.137195+00', 0),
	(20, 5, '2026-12-29 11:05:15.137195+00', 0),
	(21, 5, '2026-12-29 11:05:15.137195+00', 0),
	(22, 5, '2026-12-29 11:05:15.137195+00', 0),
	(23, 5, '2026-12-29 11:05:15.137195+00', 0),
	(24, 5, '2026-12-29 11:05:15.137195+00', 0),
	(25, 5, '2026-12-29 11:05:15.137195+00', 0),
	(26, 5, '2026-12-29 11:05:15.137195+00', 0),
	(27, 5, '2026-12-29 11:05:15.137195+00', 0),
	(28, 5, '2026-12-29 11:05:15.137195+00', 0),
	(29, 5, '2026-12-29 11:05:15.137195+00', 0),
	(30, 5, '2026-12-29 11:05:15.137195+00', 0),
	(31, 5, '2026-12-29 11:05:15.137195+00', 0),
	(32, 5, '2026-12-29 11:05:15.137195+00', 0),
	(33, 5, '2026-12-29 11:05:15.137195+00', 0),
	(34, 5, '2026-12-29 11:05:15.137195+00', 0),
	(35, 5, '2026-12-29 11:05:15.137195+00', 0),
	(36, 5, '2026-12-29 11:05:15.137195+00', 0),
	(37, 5, '2026-12-29 11:05:15.137195+00', 0),
	(38, 5, '2026-12-29 11:05:15.137195+00', 0),
	(39, 5, '2026-12-29 11:05:15.137195+00', 0),
	(40, 5, '2026-12-29 11:05:15.137195+00', 0),
	(41, 5, '2026-12-29 11:05:15.137195+00', 0),
	(42, 5, '2026-12-29 11:05:15.137195+00', 1),
	(43, 5, '2026-12-29 11:05:15.137195+00', 0),
	(44, 5, '2026-12-29 11:05:15.137195+00', 0),
	(45, 5, '2026-12-29 11:05:15.137195+00', 0),
	(46, 5, '2026-12-29 11:05:15.137195+00', 0),
	(47, 5, '2026-12-29 11:05:15.137195+00', 0),
	(48, 5, '2026-12-29 11:05:15.137195+00', 0),
	(49, 5, '2026-12-29 11:05:15.137195+00', 0),
	(50, 5, '2026-12-29 11:05:15.137195+00', 0),
	(51, 5, '2026-12-29 11:05:15.137195+00', 0),
	(52, 5, '2026-12-29 11:05:15.137195+00', 0),
	(53, 5, '2026-12-29 11:05:15.137195+00', 0),
	(54, 5, '2026-12-29 11:05:15.137195+00', 0),
	(55, 5, '2026-12-29 11:05:15.137195+00', 0),
	(56, 5, '2026-12-29 11:05:15.137195+00', 0),
	(57, 5, '2026-12-29 11:05:15.137195+00', 0),
	(58, 5, '2026-12-29 11:05:15.137195+00', 0),
	(59, 5, '2026-12-29 11:05:15.137195+00', 0),
	(60, 5, '2026-12-29 11:05:15.137195+00', 0),
	(61, 5, '2026-12-29 11:05:15.137195+00', 0),
	(62, 5, '2026-12-29 11:05:15.137195+00', 0),
	(63, 5, '2026-12-29 11:05:15.137195+00', 0);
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
	(1, 8699722931535622638, 8133943560850534241, '{127.0.0.1:46569}', '127.0.0.1:34075', '', 0, false, '2026-12-29 11:05:15.125929+00');
INSERT INTO public.group_configs VALUES
	(42, '\x62696c6c696e67', '{"consumer.session.timeout.ms": "50000"}');
INSERT INTO public.group_offsets VALUES
	(42, '\x62696c6c696e67', '6742fd4c-e182-4de9-a91e-cf99a562c9c3', 1, 2, '\x', '2026-12-29 11:05:05.16146+00', 1);
INSERT INTO public.groups VALUES
	(42, '\x62696c6c696e67', 0, '\x010200909ecd97d868000000000000');
INSERT INTO public.journal VALUES
	(0, 0, 2327154167902811136, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(2, 6, 4984205458000534829, '2026-12-29 11:05:10.63151+00', '\x01000204080200c2bd93f9d6a4c9e1e10108840258a40180a0abfef962d0f3cd97d86800000000'),
	(3, 0, 666051896176076800, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(4, 0, 4225387090872144896, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(5, 0, 4266260662218066944, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(6, 0, 4514421461042629632, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(7, 0, 3769372258497814528, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(8, 0, 139077949489946624, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(9, 0, 4488829537275740160, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(10, 0, 4104882254192330752, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(11, 0, 1946045269323062272, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(12, 0, 4292678658375169024, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(13, 0, 3099853291291855872, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(14, 0, 2725824651381726208, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(15, 0, 1326326030349918208, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(16, 0, 634439705640214528, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(17, 0, 2016164635171692544, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(18, 0, 4580466421778533376, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(19, 0, 4155136141773715456, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(20, 0, 4185830127240297472, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(21, 0, 2645300096338255872, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(22, 0, 4538746289525490688, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(23, 0, 327819595647785984, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(24, 0, 3550974087937212416, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(25, 0, 1229130287341212672, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(26, 0, 3825817501778884608, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(27, 0, 4070418622783705088, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(28, 0, 2480055298262722560, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(29, 0, 3269350591355604992, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(30, 0, 4565946465390824448, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(31, 0, 636665011380197376, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(32, 0, 265795177963479040, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(33, 0, 3250403313387778048, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(34, 0, 210674042059156480, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(35, 0, 4428392954331805696, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(36, 0, 3588116110021471232, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(37, 0, 1196206395291992064, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(38, 0, 2678856199765150720, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(39, 0, 2380639004477306880, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(40, 0, 1822170049425022976, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(41, 0, 1562670488795243520, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(42, 0, 4409691125784828928, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(43, 0, 645030779600238592, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(44, 0, 2295113062491376640, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(45, 0, 3067900379409889280, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(46, 0, 1642135780206579712, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(47, 0, 101665299673517056, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(48, 0, 1613508756438736896, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(49, 0, 2806593570063911936, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(50, 0, 2650171675222882304, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(51, 0, 3685614970988307456, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(52, 0, 1841529786173110272, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(53, 0, 2024976294743180288, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(54, 0, 2162899017141266432, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(55, 0, 3553662898954401792, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(56, 0, 3966130039958452224, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(57, 0, 1990068011850483712, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(58, 0, 2528905547476460544, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(59, 0, 758201286048996352, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(60, 0, 1478509809731180544, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(61, 0, 1186737135603451904, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(62, 0, 1779781994689553408, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(63, 0, 610585459599920128, '2026-12-29 11:05:02.558815+00', '\x01000000000000'),
	(0, 1, 5710221829565943692, '2026-12-29 11:05:02.671148+00', '\x0102000000000000');
INSERT INTO public.journal VALUES
	(1, 1, 1721824890067200751, '2026-12-29 11:05:02.768109+00', '\x0102020000000000'),
	(2, 4, 5648314795519202551, '2026-12-29 11:05:02.801848+00', '\x01000204040200ceefc5ae9cdda3b98e0106f20158920180a0abfef962a4f9cc97d86800000000'),
	(3, 1, 5682248825401971877, '2026-12-29 11:05:05.137895+00', '\x0102060000000000'),
	(1, 2, 910569470272371859, '2026-12-29 11:05:05.174931+00', '\x01000202000200c2bd93f9d6a4c9e1e10102880258a80180a0abfef962b09ecd97d8680202000002b09ecd97d86800020080a0abfef96200000000'),
	(1, 3, 6008596632251832587, '2026-12-29 11:05:05.178064+00', '\x010002020200040002b69ecd97d8680202000200b69ecd97d8680300000000'),
	(3, 2, 3279548233552292068, '2026-12-29 11:05:05.181631+00', '\x01000206000200c2bd93f9d6a4c9e1e10104880258a80180a0abfef962bc9ecd97d8680206000402bc9ecd97d86800020080a0abfef96200000000'),
	(3, 3, 7777717932698369296, '2026-12-29 11:05:05.182523+00', '\x010002060200060006be9ecd97d8680206000600be9ecd97d86803000206000002040000'),
	(2, 5, 1362370361529297828, '2026-12-29 11:05:05.18413+00', '\x01000204060200c2bd93f9d6a4c9e1e10106f40158940180a0abfef962c09ecd97d86800000000');
INSERT INTO public.logs VALUES
	(0, 0, 0, 0, false, 0),
	(3, 3, 0, 2, false, 162),
	(1, 1, 0, 2, false, 162),
	(2, 2, 0, 4, false, 294);
INSERT INTO public.producer_ids VALUES
	(true, 0, -1);
INSERT INTO public.producers VALUES
	(3, 3, 0, 1798542305183, '\x010600be9ecd97d8680300', NULL),
	(1, 1, 0, 1798542305179, '\x010200b69ecd97d8680300', NULL);
INSERT INTO public.quotas VALUES
	(1, '\x', 2, '\x7265706f727473', 'consumer_byte_rate', 1000000);
INSERT INTO public.security VALUES
	(true, 6, true, true);
INSERT INTO public.segments VALUES
	(9211832331793827889, 1, 'stored', 312, 220, DEFAULT, true, '2026-12-29 11:05:03.003343+00', NULL, NULL),
	(8133943560850534241, 1, 'stored', 132, 84, DEFAULT, false, '2026-12-29 11:05:05.174931+00', NULL, NULL),
	(8133943560850534241, 2, 'stored', 132, 84, DEFAULT, false, '2026-12-29 11:05:05.181631+00', NULL, NULL),
	(8133943560850534241, 3, 'stored', 122, 74, DEFAULT, false, '2026-12-29 11:05:05.18413+00', NULL, NULL),
	(8133943560850534241, 4, 'stored', 130, 82, DEFAULT, false, '2026-12-29 11:05:10.63151+00', NULL, NULL);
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
	(1, 0, true, '2026-12-29 11:05:02.555182'),
	(2, 1, true, '2026-12-29 11:05:02.558815');
INSERT INTO public.slices VALUES
	(2, 0, 3, 220, 1700000000000, 1700000000000, 1798542302802, 9211832331793827889, 1, 2, 1, '\x01020005ecf3afb0140000e2a0bcb0e1ac80d7ff01020040b80380a0abfef962a4f9cc97d868'),
	(3, 0, 2, 162, 1798542305183, 1700000000000, 1798542305182, 0, 0, 3, 0, '\x0104000200c2bd93f9d6a4c9e1e10104880258a80180a0abfef962bc9ecd97d868000006000602'),
	(1, 0, 2, 162, 1798542305179, 1700000000000, 1798542305176, 0, 0, 1, 0, '\x0104000200c2bd93f9d6a4c9e1e10102880258a80180a0abfef962b09ecd97d868000004000206'),
	(2, 3, 4, 74, 1700000000000, 1700000000000, 1798542305184, 0, 0, 2, 0, '\x0102060200c2bd93f9d6a4c9e1e10106f40158940180a0abfef962c09ecd97d868');
INSERT INTO public.topics VALUES
	('3bdd8c32-93fd-4c80-9a39-6550f9e3160d', '__consumer_offsets', 1, 1, '{"cleanup.policy": "compact"}', '{0}', '{0}', NULL),
	('6742fd4c-e182-4de9-a91e-cf99a562c9c3', 'orders', 3, 1, '{"retention.ms": "-1"}', '{1,2}', '{1,2}', NULL),
	('2bbdd4e3-ed0b-48fd-b96a-129da4014962', 'refunds', 5, 1, '{"retention.ms": "-1"}', '{3}', '{3}', NULL);
INSERT INTO public.transactions VALUES
	('\x7061796d656e7473', 50, 2, NULL, '2026-12-29 11:05:05.182523+00', '\x010006010101000004a0fe0a000000');
INSERT INTO public.verifiers VALUES
	('\x61646d696e', 1, 4096, '\xccdb9bcd97838dd068e8e851a80a15690025228d4fb21a5b', '\x0694afd0910bfa927c34b3b12079069db22f9e696783bd33dfc51fb05eef7c5a', '\x211a444933e0db5947b2f7cfc8bfc994a756ccedd987c08f8ba6b7678ad7209a'),
	('\x61646d696e', 2, 4096, '\xaa29dd6cb8b904403db5ada5f459d9229f7e5e47b12d9b5f', '\xa2358cd1e66655fdcce6cf68975bf7b95dd832dc9d9d273428851c5a5c9529dbf2113ed13dab9e9cf0c423fea325c3ccfb411107ab2f8e09a0d7f079819fd186', '\x47d3ea04cc13a32e0638cecdc376e204ef182753b4f9cad06761214dab26ef4505f1cfa242d77a4ae011dd577f5f22bcac677b050b9af02a07d692b651b221da'),
	('\x616e6e', 1, 4096, '\x7fb2f73fdd3b8b90c6ba1d67f630d3891aed75fdcc6ed49e', '\x0a60203f883c63997f301580e18e4b15287a7bb0971b34397162b38037895401', '\xddac900f17ccf169d6b8b4cfb55e99a774a34c3dd39583dfb4f3af00aeb81b3e');
INSERT INTO public.writers VALUES
	(8891066809078621753, 0, 1, '2026-12-29 11:05:02.653273+00'),
	(5132211817714072551, 0, 1, '2026-12-29 11:05:02.745417+00'),
	(9211832331793827889, 0, 1, '2026-12-29 11:05:02.851011+00'),
	(8133943560850534241, 0, 1, '2026-12-29 11:05:05.109388+00');
SELECT pg_catalog.setval('public.offset_order', 1, true);
SELECT pg_catalog.setval('public.silt_migrations_id_seq', 2, true);
ALTER TABLE ONLY public.aborted
    ADD CONSTRAINT aborted_pkey PRIMARY KEY (partition_id, marker_offset);
ALTER TABLE ONLY public.acls
    ADD CONSTRAINT acls_pkey PRIMARY KEY (resource_type, pattern_type, name, principal, host, operation, permission);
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
