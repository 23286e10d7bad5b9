-- +goose Up

-- Names the server's line of history: a restart keeps it, and a promotion or a restore to a point in time changes it. The timeline
-- is taken from the name of the current WAL file, because the control file shows a promotion only after the next checkpoint.
-- A managed service may withhold these functions. The result is then null, and every restart counts as a replacement.
-- +goose StatementBegin
CREATE FUNCTION server_lineage() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT system_identifier FROM pg_control_system()) || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8);
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- An incarnation is one unbroken life of the database.
CREATE TABLE incarnation (
    one          boolean PRIMARY KEY DEFAULT true CONSTRAINT incarnation_has_one_row CHECK (one),
    recovered_at bigint NOT NULL DEFAULT 0, -- When the latest healing or restore ended, in milliseconds.
    state        text NOT NULL DEFAULT 'open'
                 CONSTRAINT incarnation_state CHECK (state IN ('open', 'calling', 'collecting', 'healing', 'restoring', 'behind')),
    pass         bigint NOT NULL,           -- Random, and new whenever the database changes hands. While it is open, the incarnation's id.
    last_pass    bigint NOT NULL DEFAULT 0, -- The pass under which the database was last open before this.
    roll         bigint NOT NULL DEFAULT 0, -- The id of the latest roll call.
    replaced     boolean NOT NULL DEFAULT false,           -- What closed it was more than a restart.
    closed_at    timestamptz NOT NULL DEFAULT '-infinity',
    held_until   timestamptz NOT NULL DEFAULT '-infinity', -- The lease of the process that heals or restores.
    -- Where this row was written. If the row is found anywhere else, the database was restarted, copied or put back.
    started_at   timestamptz NOT NULL,
    lineage      text,
    database_oid oid NOT NULL,
    written_by   xid NOT NULL -- A dump that is loaded keeps this value, but gives the row another xmin.
) WITH (fillfactor = 50);
INSERT INTO incarnation (pass, started_at, lineage, database_oid, written_by)
SELECT 1 + (random() * 2 ^ 62)::bigint, pg_postmaster_start_time(), server_lineage(), oid, pg_current_xact_id()::xid
FROM pg_database WHERE datname = current_database();
COMMENT ON TABLE incarnation IS 'Not archived: it describes this copy of the database.';

-- The gateways and compactors of the latest roll call.
CREATE TABLE roll_call (
    holder       bigint PRIMARY KEY,
    leased_until timestamptz,      -- As the database had it when it was closed.
    expected     boolean NOT NULL, -- It held a lease then, or another gateway remembers that it did.
    compactor    boolean NOT NULL DEFAULT false, -- It has no say, but deposits what it remembers.
    answered     boolean NOT NULL DEFAULT false,
    synchronous  boolean NOT NULL DEFAULT false, -- When it last renewed its lease, commits waited for a standby.
    deposited    boolean NOT NULL DEFAULT false,
    peer         text NOT NULL DEFAULT '',
    zone         text NOT NULL DEFAULT '',
    spool        bigint NOT NULL DEFAULT 0,
    -- pg_restore adds foreign keys last. So while this one is missing, a dump is still being loaded.
    one          boolean NOT NULL DEFAULT true CONSTRAINT roll_call_incarnation REFERENCES incarnation
);
COMMENT ON TABLE roll_call IS 'Not archived: it describes this copy of the database.';

-- Every transaction of a gateway or a compactor begins with this. The shared lock lets whoever changes the pass wait for the
-- transactions that showed the old one. An operator's command shows 0, and needs only that the database is not closed.
-- +goose StatementBegin
CREATE FUNCTION check_pass(shown bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock_shared(hashtext('silt pass')) THEN
        PERFORM FROM incarnation
        WHERE one AND (shown = 0 AND state = 'open'
                       OR pass = shown AND started_at = pg_postmaster_start_time() AND written_by = xmin
                          AND database_oid = (SELECT oid FROM pg_database WHERE datname = current_database()));
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    RAISE 'the database is closed until Silt has made sure that it lost nothing' USING ERRCODE = 'SI001';
END $$;
-- +goose StatementEnd
