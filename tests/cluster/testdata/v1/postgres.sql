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
INSERT INTO public.chunks VALUES
	(6472631040069012736, 1, true),
	(6472631040069012736, 2, true),
	(6472631040069012736, 3, true),
	(6472631040069012736, 4, true),
	(6472631040069012736, 5, true),
	(6472631040069012736, 6, true);
INSERT INTO public.cluster VALUES
	(true, '8ba3e520-b0c1-4f10-b6cb-cf0935916353', '2026-12-29 06:00:53.118378+00', true, '{}', '\xe4bdf8c235075c1924f352b75b9b79f48d1e181a5c86214f4400f05d56c7e83c', 1, false, '2026-12-29 06:00:38.600328+00', 3, 3, 3);
INSERT INTO public.compactors VALUES
	(188864336856174154, '2026-12-29 06:00:45.602243+00');
INSERT INTO public.coordinators VALUES
	(0, 3, '2026-12-29 06:00:50.426887+00', 0),
	(1, 3, '2026-12-29 06:00:50.426887+00', 0),
	(2, 3, '2026-12-29 06:00:50.426887+00', 0),
	(3, 3, '2026-12-29 06:00:50.426887+00', 0),
	(4, 3, '2026-12-29 06:00:50.426887+00', 0),
	(5, 3, '2026-12-29 06:00:50.426887+00', 0),
	(6, 3, '2026-12-29 06:00:50.426887+00', 0),
	(7, 3, '2026-12-29 06:00:50.426887+00', 0),
	(8, 3, '2026-12-29 06:00:50.426887+00', 0),
	(9, 3, '2026-12-29 06:00:50.426887+00', 0),
	(10, 3, '2026-12-29 06:00:50.426887+00', 0),
	(11, 3, '2026-12-29 06:00:50.426887+00', 0),
	(12, 3, '2026-12-29 06:00:50.426887+00', 0),
	(13, 3, '2026-12-29 06:00:50.426887+00', 0),
	(14, 3, '2026-12-29 06:00:50.426887+00', 0),
	(15, 3, '2026-12-29 06:00:50.426887+00', 0),
	(16, 3, '2026-12-29 06:00:50.426887+00', 0),
	(17, 3, '2026-12-29 06:00:50.426887+00', 0),
	(18, 3, '2026-12-29 06:00:50.426887+00', 0),
	(19, 3, '2026-12-29 06:00:50.426887+00', 0),
	(20, 3, '2026-12-29 06:00:50.426887+00', 0),
	(21, 3, '2026-12-29 06:00:50.426887+00', 0),
	(22, 3, '2026-12-29 06:00:50.426887+00', 0),
	(23, 3, '2026-12-29 06:00:50.426887+00', 0),
	(24, 3, '2026-12-29 06:00:50.426887+00', 0),
	(25, 3, '2026-12-29 06:00:50.426887+00', 0),
	(26, 3, '2026-12-29 06:00:50.426887+00', 0),
	(27, 3, '2026-12-29 06:00:50.426887+00', 0),
	(28, 3, '2026-12-29 06:00:50.426887+00', 0),
	(29, 3, '2026-12-29 06:00:50.426887+00', 0),
	(30, 3, '2026-12-29 06:00:50.426887+00', 0),
	(31, 3, '2026-12-29 06:00:50.426887+00', 0),
	(32, 3, '2026-12-29 06:00:50.426887+00', 0),
	(33, 3, '2026-12-29 06:00:50.426887+00', 0),
	(34, 3, '2026-12-29 06:00:50.426887+00', 0),
	(35, 3, '2026-12-29 06:00:50.426887+00', 0),
	(36, 3, '2026-12-29 06:00:50.426887+00', 0),
	(37, 3, '2026-12-29 06:00:50.426887+00', 0),
	(38, 3, '2026-12-29 06:00:50.426887+00', 0),
	(39, 3, '2026-12-29 06:00:50.426887+00', 0),
	(40, 3, '2026-12-29 06:00:50.426887+00', 0),
	(41, 3, '2026-12-29 06:00:50.426887+00', 0),
	(42, 3, '2026-12-29 06:00:50.426887+00', 0),
	(43, 3, '2026-12-29 06:00:50.426887+00', 0),
	(44, 3, '2026-12-29 06:00:50.426887+00', 0),
	(45, 3, '2026-12-29 06:00:50.426887+00', 0),
	(46, 3, '2026-12-29 06:00:50.426887+00', 0),
	(47, 3, '2026-12-29 06:00:50.426887+00', 0),
	(48, 3, '2026-12-29 06:00:50.426887+00', 0),
	(49, 3, '2026-12-29 06:00:50.426887+00', 0),
	(50, 3, '2026-12-29 06:00:50.426887+00', 0),
	(51, 3, '2026-12-29 06:00:50.426887+00', 0),
	(52, 3, '2026-12-29 06:00:50.426887+00', 0),
	(53, 3, '2026-12-29 06:00:50.426887+00', 0),
	(54, 3, '2026-12-29 06:00:50.426887+00', 0),
	(55, 3, '2026-12-29 06:00:50.426887+00', 0),
	(56, 3, '2026-12-29 06:00:50.426887+00', 0),
	(57, 3, '2026-12-29 06:00:50.426887+00', 0),
	(58, 3, '2026-12-29 06:00:50.426887+00', 0),
	(59, 3, '2026-12-29 06:00:50.426887+00', 0),
	(60, 3, '2026-12-29 06:00:50.426887+00', 0),
	(61, 3, '2026-12-29 06:00:50.426887+00', 0),
	(62, 3, '2026-12-29 06:00:50.426887+00', 0),
	(63, 3, '2026-12-29 06:00:50.426887+00', 0);
INSERT INTO public.folds VALUES
	(3, 0),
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
	(1, 3),
	(2, 5);
INSERT INTO public.gateways VALUES
	(1, 3054003626149309183, 6472631040069012736, '{127.0.0.1:44183}', '127.0.0.1:35677', '', 0, false, '2026-12-29 06:00:50.373231+00');
INSERT INTO public.group_offsets VALUES
	(42, '\x62696c6c696e67', 'c291421e-16e7-4d32-a1be-eeb80fc6f6aa', 1, 2, '\x', '2026-12-29 06:00:40.749226+00', 1);
INSERT INTO public.groups VALUES
	(42, '\x62696c6c696e67', 0, '\x010200d6d89786d868000000000000');
INSERT INTO public.journal VALUES
	(0, 0, 1498262476057191424, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(2, 6, 7508686627093139326, '2026-12-29 06:00:45.897519+00', '\x0100020408020080b4d897e6e8b3d3b3010c840258a40180a0abfef96294a99886d86800000000'),
	(3, 0, 3510965398361444352, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(4, 0, 618873744443606016, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(5, 0, 100308470956894208, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(6, 0, 1737341419916676096, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(7, 0, 3701907521438096384, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(8, 0, 3507801673205496832, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(9, 0, 2652051861074827264, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(10, 0, 428980762039542784, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(11, 0, 752485250779470848, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(12, 0, 2480085182725454848, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(13, 0, 74788366594085888, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(14, 0, 2101205616954345472, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(15, 0, 4527787235697080320, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(16, 0, 1774563299827349504, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(17, 0, 4495207495858087936, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(18, 0, 4447216744153935872, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(19, 0, 968542057175201792, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(20, 0, 4336383716689336320, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(21, 0, 4077777397960710144, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(22, 0, 852087092301155328, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(23, 0, 4591178552474924032, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(24, 0, 3355153269568318464, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(25, 0, 3794096402196543488, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(26, 0, 1464621693791940608, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(27, 0, 853510920105682944, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(28, 0, 2272861792082838528, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(29, 0, 4586254803774365696, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(30, 0, 196207675756996608, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(31, 0, 916859772696214528, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(32, 0, 2842434801345927168, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(33, 0, 2567718031331225600, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(34, 0, 2885296891943927808, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(35, 0, 1188989460412920832, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(36, 0, 4418455278084938752, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(37, 0, 3148312950049308672, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(38, 0, 134636392850182144, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(39, 0, 1738078080009758720, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(40, 0, 3737304234719923200, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(41, 0, 169935528863237120, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(42, 0, 2568249855382913024, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(43, 0, 1209518318672636928, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(44, 0, 711067848772286464, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(45, 0, 2362975530123823104, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(46, 0, 3891925218102459392, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(47, 0, 3150966663409458176, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(48, 0, 3575320312527032320, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(49, 0, 1630892312649917440, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(50, 0, 3884010440658674688, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(51, 0, 3523464041186604032, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(52, 0, 2829536245010720768, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(53, 0, 741222255057910784, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(54, 0, 1714659583920775168, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(55, 0, 884506888601362432, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(56, 0, 964838022166906880, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(57, 0, 4428731247739553792, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(58, 0, 3988611720107779072, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(59, 0, 2635089705717061632, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(60, 0, 1099958045966224384, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(61, 0, 1781358383534599168, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(62, 0, 3921221915400714240, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(63, 0, 56224747758704640, '2026-12-29 06:00:37.874215+00', '\x01000000000000'),
	(0, 1, 8078584293118896071, '2026-12-29 06:00:38.155213+00', '\x0102000000000000');
INSERT INTO public.journal VALUES
	(1, 1, 2487688884003540160, '2026-12-29 06:00:38.390418+00', '\x0102020000000000'),
	(2, 4, 5235378623965114282, '2026-12-29 06:00:38.4544+00', '\x0100020404020080b4d897e6e8b3d3b30106f20158920180a0abfef962eeb49786d86800000000'),
	(1, 2, 6083132016654070487, '2026-12-29 06:00:40.765993+00', '\x0100020200020080b4d897e6e8b3d3b30108880258a80180a0abfef962fcd89786d8680202000002fcd89786d86800020080a0abfef96200000000'),
	(1, 3, 5191161725026150680, '2026-12-29 06:00:40.768859+00', '\x01000202020004000288d99786d868020200020088d99786d8680300000000'),
	(2, 5, 5573081537959862917, '2026-12-29 06:00:40.776454+00', '\x0100020406020080b4d897e6e8b3d3b3010af40158940180a0abfef96292d99786d86800000000');
INSERT INTO public.logs VALUES
	(0, 0, 0, 0, false, 0),
	(1, 1, 0, 2, false, 162),
	(2, 2, 0, 4, false, 294);
INSERT INTO public.producer_ids VALUES
	(true, 0, -1);
INSERT INTO public.producers VALUES
	(1, 1, 0, 1798524040772, '\x01020088d99786d8680300', NULL);
INSERT INTO public.security VALUES
	(true, 3, false, true);
INSERT INTO public.segments VALUES
	(4495276368946639225, 1, 'stored', 312, 220, DEFAULT, true, '2026-12-29 06:00:38.673307+00', NULL, NULL),
	(6472631040069012736, 4, 'stored', 132, 84, DEFAULT, false, '2026-12-29 06:00:40.765993+00', NULL, NULL),
	(6472631040069012736, 5, 'stored', 122, 74, DEFAULT, false, '2026-12-29 06:00:40.776454+00', NULL, NULL),
	(6472631040069012736, 6, 'stored', 130, 82, DEFAULT, false, '2026-12-29 06:00:45.897519+00', NULL, NULL);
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
	(1, 0, true, '2026-12-29 06:00:37.861358'),
	(2, 1, true, '2026-12-29 06:00:37.874215');
INSERT INTO public.slices VALUES
	(2, 0, 3, 220, 1700000000000, 1700000000000, 1798524038455, 4495276368946639225, 1, 2, 1, '\x01020005ecf3afb0140000f2c5ada4cc82b7e27c020040b80380a0abfef962eeb49786d868'),
	(1, 0, 2, 162, 1798524040772, 1700000000000, 1798524040766, 0, 0, 1, 0, '\x010400020080b4d897e6e8b3d3b30108880258a80180a0abfef962fcd89786d86800000400020c'),
	(2, 3, 4, 74, 1700000000000, 1700000000000, 1798524040777, 0, 0, 2, 0, '\x010206020080b4d897e6e8b3d3b3010af40158940180a0abfef96292d99786d868');
INSERT INTO public.topics VALUES
	('1377d99c-2f25-43c3-88b7-b56d6b5ef4f3', '__consumer_offsets', 1, 1, '{"cleanup.policy": "compact"}', '{0}', '{0}', NULL),
	('c291421e-16e7-4d32-a1be-eeb80fc6f6aa', 'orders', 3, 1, '{"retention.ms": "-1"}', '{1,2}', '{1,2}', NULL);
INSERT INTO public.transactions VALUES
	('\x7061796d656e7473', 50, 1, NULL, '2026-12-29 06:00:40.768859+00', '\x010002000001040002a0fe0afcd89786d8680000');
INSERT INTO public.verifiers VALUES
	('\x61646d696e', 1, 4096, '\xf23916c790605ef53755e7e14a16d733dd037cae1246d811', '\x8807343b23c8787a0005d4a835106dcd540a506e4661dc9b9d9f5a775bcbecfa', '\x74c59c56ebfa2946be27d86b4c3de333beff0db860e3ece7b91873b396ff6991'),
	('\x61646d696e', 2, 4096, '\x64c09c38d81e15519f6849a3e34644b745f1dd52e59c049c', '\x5bf36a6ecc09c7fe5478f60f4b28676f5a87c9493a0fcb4292b225ba6da04fecfca1a4d4e7b56068b581e669c4a2d4e33ff71821d8d9ee338aac2f7845ca4e8b', '\x4ec9eb95fe7a7713ff6540e60b3fd823ca122549002634271c85c5b70d3dd5675fdc95bbaf3e0a2bd106041b2dd50c87bbff4d62e91a24253bde0e90a4f68c92'),
	('\x616e6e', 1, 4096, '\x25388b4f6b707d43cfd9dfc9f00144649c3294d309300262', '\x58d6ceafde259b767187fd991688a118e6f3a4a5a64c55700eeca10ebf698299', '\x9ee4f90c99372c8b932099ac5dc655d45606eb62e6bbd98236c0d6af9dae1d5b');
INSERT INTO public.writers VALUES
	(5091874408098126365, 0, 1, '2026-12-29 06:00:38.098654+00'),
	(6472631040069012736, 0, 1, '2026-12-29 06:00:38.343331+00'),
	(4495276368946639225, 0, 1, '2026-12-29 06:00:38.578106+00');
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
