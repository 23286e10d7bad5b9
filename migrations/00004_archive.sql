-- +goose NO TRANSACTION
-- +goose Up

-- Making a trigger locks its table against writes. One transaction that locked every table could deadlock with running gateways, so
-- each statement here is a transaction of its own, and may be run again after a failure.

-- Every process can read the formats of this storage version, and one that cannot is refused. The archive came with version 2.
CREATE TABLE IF NOT EXISTS version_gate (
    one     boolean PRIMARY KEY DEFAULT true CONSTRAINT version_gate_has_one_row CHECK (one),
    version smallint NOT NULL
);

-- How far the archive has got, and who writes it.
CREATE TABLE IF NOT EXISTS archive (
    one              boolean PRIMARY KEY DEFAULT true CONSTRAINT archive_has_one_row CHECK (one),
    holder           bigint NOT NULL DEFAULT 0,                -- A random number, new each time that the lease is taken.
    incarnation      bigint NOT NULL DEFAULT 0,                -- The lease ends with the incarnation in which it was taken.
    expires_at       timestamptz NOT NULL DEFAULT '-infinity',
    started          bigint NOT NULL DEFAULT 0,                -- Counts the rounds that have begun.
    finished         bigint NOT NULL DEFAULT 0,                -- The last round whose snapshot the archive has.
    finished_as_of   timestamptz NOT NULL DEFAULT now(),       -- When that round began.
    wanted           bigint NOT NULL DEFAULT 0,                -- Until this round has finished, a round writes even if nothing changed.
    freeing          bigint NOT NULL DEFAULT 0,                -- Until this round has finished, a deletion waits for the archive.
    number           bigint NOT NULL DEFAULT 0,                -- With the id, the newest increment. 0 if there is none.
    id               bigint NOT NULL DEFAULT 0,
    attempts         bigint[] NOT NULL DEFAULT '{}',           -- The ids under which the next increment may have been written.
    journal_through  bigint[] NOT NULL DEFAULT '{}',           -- For each shard, the newest entry that no increment need take.
    broken           boolean NOT NULL DEFAULT true,            -- Some changes were not noted, so the next increment needs a checkpoint.
    supersedes       bigint NOT NULL DEFAULT 0                 -- An incarnation whose increments do not make this database behind.
) WITH (fillfactor = 50);
COMMENT ON TABLE archive IS 'Not archived: it describes the archive itself.';
INSERT INTO archive DEFAULT VALUES ON CONFLICT DO NOTHING;

-- One row for each statement that has changed an archived table, until the archive has that change.
CREATE TABLE IF NOT EXISTS archive_changes (
    name  text COLLATE "C" NOT NULL,
    id    bigint GENERATED ALWAYS AS IDENTITY,
    count integer NOT NULL, -- Of the rows that were changed.
    keys  text[] NOT NULL,  -- For each column of the table's key, an array of those rows' values, as text.
    PRIMARY KEY (name, id)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE archive_changes ALTER COLUMN keys SET STORAGE EXTERNAL;
COMMENT ON TABLE archive_changes IS 'Not archived: it lists what is yet to be archived.';

CREATE TABLE IF NOT EXISTS archived_tables (
    name    text PRIMARY KEY,
    key     text[] NOT NULL,
    hashed  text NOT NULL DEFAULT '',
    secret  text[] NOT NULL DEFAULT '{}',
    ignored text[],
    unless  text NOT NULL DEFAULT 'false',
    urgent  boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE archived_tables IS 'Not archived: migrations fill it.';

COMMENT ON TABLE silt_migrations IS 'Not archived: migrations fill it.';
COMMENT ON TABLE shards IS 'Not archived: its rows never change.';
COMMENT ON TABLE compactors IS 'Not archived: nothing rests on a compactor''s lease.';

-- archive_table has a table archived. Every other table needs a comment that begins with "Not archived:" and gives the reason.
--
--   key      the columns of its unique index, in order
--   hashed   a column of the key that the index holds as its sha256
--   secret   columns that are left out of the archive
--   ignored  columns that do not matter after a restore. If this is given, even empty, an update that changes no other column is not
--            noted, and a migration that adds a column to the table must repeat the call.
--   unless   a condition on the updated row, n, under which it is noted all the same
--   urgent   whether a change is archived at once
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION archive_table(name text, key text[], hashed text DEFAULT '', secret text[] DEFAULT '{}',
    ignored text[] DEFAULT NULL, unless text DEFAULT 'false', urgent boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '1500ms' AS $make$
DECLARE
    keys     text := (SELECT string_agg(quote_ident(k), ', ') FROM unnest(key) AS k);
    compared text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                      WHERE attrelid = name::regclass AND attnum > 0 AND NOT attisdropped AND attname <> ALL (ignored || secret));
    note     text := format('INSERT INTO archive_changes (name, count, keys) SELECT %L, count(*), ARRAY[%s]', name,
                           (SELECT string_agg(format('array_agg(%I)::text', k), ', ') FROM unnest(key) AS k));
    -- This is a set operation and not a join, because Silt's transactions leave the planner only nested loops.
    updated  text := CASE WHEN ignored IS NULL THEN 'new_rows'
        ELSE format('(SELECT %1$s FROM (SELECT %2$s FROM new_rows EXCEPT SELECT %2$s FROM old_rows) AS changed
                      UNION ALL SELECT %1$s FROM new_rows AS n WHERE %3$s) AS updated', keys, compared, unless) END;
    fn       text := quote_ident('note_' || name);
BEGIN
    -- The function runs as its owner, so that a role which may write the table needs no other right.
    EXECUTE format($fn$
        CREATE OR REPLACE FUNCTION %1$s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = %2$I, pg_temp AS $$
        BEGIN
            IF current_setting('silt.capture', true) = 'off' THEN
                RETURN NULL;
            END IF;
            IF (SELECT version < 2 FROM version_gate WHERE one) THEN
                -- The first checkpoint takes this lock, and so waits for every change that was not noted.
                PERFORM pg_advisory_xact_lock_shared(hashtext('silt capture'));
                IF (SELECT version < 2 FROM version_gate WHERE one) THEN
                    RETURN NULL;
                END IF;
            END IF;
            IF TG_LEVEL = 'ROW' THEN
                %3$s FROM (SELECT OLD.*) AS moved;
            ELSIF TG_OP = 'INSERT' THEN
                %3$s FROM new_rows HAVING count(*) > 0;
            ELSIF TG_OP = 'UPDATE' THEN
                %3$s FROM %4$s HAVING count(*) > 0;
            ELSE
                %3$s FROM old_rows HAVING count(*) > 0;
            END IF;
            RETURN NULL;
        END $$;
        CREATE OR REPLACE TRIGGER note_inserts AFTER INSERT ON %5$I REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION %1$s();
        CREATE OR REPLACE TRIGGER note_updates AFTER UPDATE ON %5$I REFERENCING %7$s NEW TABLE AS new_rows EXECUTE FUNCTION %1$s();
        CREATE OR REPLACE TRIGGER note_old_keys AFTER UPDATE OF %6$s ON %5$I FOR EACH ROW EXECUTE FUNCTION %1$s();
        CREATE OR REPLACE TRIGGER note_deletes AFTER DELETE ON %5$I REFERENCING OLD TABLE AS old_rows EXECUTE FUNCTION %1$s()
        $fn$, fn, current_schema(), note, updated, name, keys, CASE WHEN ignored IS NOT NULL THEN 'OLD TABLE AS old_rows' END);

    DELETE FROM archived_tables AS t WHERE t.name = archive_table.name;
    INSERT INTO archived_tables VALUES (name, key, hashed, secret, ignored, unless, urgent);
    -- The rows that the table already has need a checkpoint. Ending the lease voids any round or checkpoint that is under way.
    UPDATE archive SET broken = true, holder = 0, expires_at = '-infinity';
END $make$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION refuse_old_process() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    needed smallint;
    own    smallint;
BEGIN
    IF TG_TABLE_NAME = 'writers' THEN
        own := NEW.ledger_version;
        -- The lock makes whoever raises the gate wait for this writer, and then see it.
        SELECT version INTO needed FROM version_gate WHERE one FOR SHARE;
    ELSE
        SELECT ledger_version INTO own FROM writers WHERE id = NEW.writer;
        SELECT version INTO needed FROM version_gate WHERE one;
    END IF;
    IF own < needed AND current_setting('silt.capture', true) IS DISTINCT FROM 'off' THEN
        RAISE EXCEPTION 'this silt is too old for the cluster: it knows storage version %, and the cluster has moved to version %; '
            'run a newer release', own, needed;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd

-- A database that no process has ever used starts at the newest version. A process that is refused cannot start, and one that was
-- only paused cannot renew its lease.
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    CREATE OR REPLACE TRIGGER refuse_old_process BEFORE INSERT ON writers FOR EACH ROW EXECUTE FUNCTION refuse_old_process();
    INSERT INTO version_gate (version) SELECT CASE WHEN bound OR EXISTS (SELECT FROM writers) THEN 1 ELSE 2 END FROM cluster
    ON CONFLICT DO NOTHING;
END $$;
-- +goose StatementEnd
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    CREATE OR REPLACE TRIGGER refuse_old_process BEFORE INSERT ON gateways FOR EACH ROW EXECUTE FUNCTION refuse_old_process();
END $$;
-- +goose StatementEnd

-- The journal has no triggers. Its entries never change, so an increment simply takes the new ones.
INSERT INTO archived_tables (name, key) VALUES ('journal', '{shard, seq}') ON CONFLICT DO NOTHING;

SELECT archive_table('version_gate', '{one}');
SELECT archive_table('cluster', '{one}', secret => '{peer_secret}', ignored => '{swept_at, binding_until}');
SELECT archive_table('producer_ids', '{one}', ignored => '{}');
SELECT archive_table('topics', '{id}', urgent => true);
SELECT archive_table('gateways', '{node_id}', ignored => '{expires_at}');
SELECT archive_table('writers', '{id}', ignored => '{seen_at}');
SELECT archive_table('chunks', '{writer, number}');
SELECT archive_table('segments', '{writer, number}');
SELECT archive_table('spooled', '{writer, number}');
SELECT archive_table('folds', '{shard}');
SELECT archive_table('logs', '{shard, partition_id}');
SELECT archive_table('slices', '{partition_id, end_offset}');
SELECT archive_table('producers', '{shard, partition_id, producer_id}');
SELECT archive_table('coordinators', '{slot}', ignored => '{expires_at}');
SELECT archive_table('groups', '{slot, group_id}');
SELECT archive_table('group_members', '{slot, group_id, member_id}', hashed => 'member_id');
-- A restore starts each offset's retention afresh. An offset's ordinal matters only while a transaction holds one for the same group.
SELECT archive_table('group_offsets', '{slot, group_id, topic_id, partition}', ignored => '{retained_from, ordinal}',
    unless => 'EXISTS (SELECT FROM pending_offsets WHERE slot = n.slot AND group_id = n.group_id OFFSET 0)');
SELECT archive_table('group_configs', '{slot, group_id}');
SELECT archive_table('transactions', '{id}');
SELECT archive_table('aborted', '{partition_id, marker_offset}');
SELECT archive_table('pending_offsets', '{slot, group_id, transaction_id, topic_id, partition}');
SELECT archive_table('cleanings', '{partition_id}');
SELECT archive_table('security', '{one}', urgent => true);
SELECT archive_table('acls', '{resource_type, pattern_type, name, principal, host, operation, permission}');
SELECT archive_table('verifiers', '{name, mechanism}');
SELECT archive_table('quotas', '{user_scope, user_name, client_scope, client_id, rate}');
SELECT archive_table('admin_passwords', '{stored_key}');
