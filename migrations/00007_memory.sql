-- +goose NO TRANSACTION
-- +goose Up

-- Each statement is a transaction of its own, so that no two busy tables are locked together, and may be run again after a failure.

-- A transaction that a process remembers, and that adds no journal entry, writes a rising number in one of that process's rows.
CREATE TABLE IF NOT EXISTS receipts (
    process    bigint NOT NULL,
    lane       smallint NOT NULL,
    number     bigint NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (process, lane)
) WITH (fillfactor = 50);
COMMENT ON TABLE receipts IS 'Not archived: it only shows a running process whether this database has lost its commits.';

-- What the survivors of a loss remember, cut into parts.
CREATE TABLE IF NOT EXISTS deposits (
    roll       bigint NOT NULL, -- The roll call that it was made for.
    life       bigint NOT NULL, -- Random. A process draws a new one whenever it has forgotten everything.
    part       integer NOT NULL,
    packed     bytea NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (roll, life, part)
);
ALTER TABLE deposits ALTER COLUMN packed SET STORAGE EXTERNAL;
COMMENT ON TABLE deposits IS 'Not archived: it must stay while the archive is loaded.';

-- What came of a replay that was not complete. A recovery that is begun again reads it, because the tables have moved on by then.
CREATE TABLE IF NOT EXISTS replays (
    lives      bigint[] NOT NULL,
    healer     bigint NOT NULL, -- The writer that was registered for the recovery.
    outcome    jsonb NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE replays IS 'Not archived: it matters only during a recovery.';

-- A row's stamp rises with each change to it. A remembered change is replayed only onto the stamp that it found.
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    ALTER TABLE transactions ADD COLUMN IF NOT EXISTS stamp bigint NOT NULL DEFAULT 0;
END $$;
-- +goose StatementEnd
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    ALTER TABLE groups ADD COLUMN IF NOT EXISTS stamp bigint NOT NULL DEFAULT 0;
END $$;
-- +goose StatementEnd
