-- +goose Up

-- The catalog of Iceberg tables. A topic has at most one table for each mode, and a table outlives its topic.
CREATE TABLE iceberg_tables (
    id             uuid PRIMARY KEY,
    name           text COLLATE "C" NOT NULL,
    folder         text NOT NULL,              -- Where its files are in the bucket. It does not change with the name.
    topic_id       uuid NOT NULL,
    topic          text NOT NULL,              -- The topic's name when the table was last opened.
    mode           text NOT NULL,
    dropped        boolean NOT NULL DEFAULT false, -- The row stays until the files are deleted.
    location       text NOT NULL DEFAULT '',   -- The URL of its metadata file. Empty until the first commit.
    metadata_bytes bigint NOT NULL DEFAULT 0,
    committed_at   bigint NOT NULL DEFAULT 0,  -- In milliseconds.
    -- These repeat what the metadata file says, for the console.
    row_count      bigint NOT NULL DEFAULT 0,
    undecodable    bigint NOT NULL DEFAULT 0,
    expired        bigint NOT NULL DEFAULT 0,
    next_offsets   bigint[] NOT NULL DEFAULT '{}'
) WITH (fillfactor = 50);
-- Nulls differ from each other, so dropped tables conflict with none. With partial indexes, the planner would walk the wrong one.
CREATE UNIQUE INDEX iceberg_tables_name ON iceberg_tables (name, nullif(dropped, true));
CREATE UNIQUE INDEX iceberg_tables_topic ON iceberg_tables (topic_id, mode, nullif(dropped, true));

CREATE TABLE iceberg_leases (
    table_id    uuid PRIMARY KEY,
    token       bigint NOT NULL, -- Random, and new whenever the lease is taken.
    incarnation bigint NOT NULL,
    expires_at  timestamptz NOT NULL,
    problem     text NOT NULL DEFAULT '' -- What last kept a holder from writing the table.
) WITH (fillfactor = 50);
COMMENT ON TABLE iceberg_leases IS 'Not archived: a lease ends with the incarnation in which it was taken.';

-- When any silt-tables last said that it runs. A lease cannot show that, since it is held only while a table has work.
CREATE TABLE iceberg_attendance (
    one     boolean PRIMARY KEY DEFAULT true CONSTRAINT iceberg_attendance_has_one_row CHECK (one),
    seen_at timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 50);
INSERT INTO iceberg_attendance DEFAULT VALUES;
COMMENT ON TABLE iceberg_attendance IS 'Not archived: a running silt-tables writes it again within seconds.';

SELECT archive_table('iceberg_tables', '{id}');
