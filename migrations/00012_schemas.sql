-- +goose Up

-- Every change to the schema registry locks this row, and raises its version.
CREATE TABLE schema_registry (
    one         boolean PRIMARY KEY DEFAULT true CONSTRAINT schema_registry_has_one_row CHECK (one),
    version     bigint NOT NULL DEFAULT 0,
    purges      bigint NOT NULL DEFAULT 0, -- Counts permanent deletions, each of which empties the gateways' caches.
    next_id     bigint NOT NULL DEFAULT 1,
    archived_id bigint NOT NULL DEFAULT 1, -- The archive is known to have a next_id of at least this.
    entries     bigint NOT NULL DEFAULT 0, -- The rows of schemas, subject_versions and subject_settings together.
    bytes       bigint NOT NULL DEFAULT 0  -- Of schemas.packed.
) WITH (fillfactor = 50);
INSERT INTO schema_registry DEFAULT VALUES;

-- These rows are never deleted, so that an id cannot be given to another schema. An import can give one schema several ids.
CREATE TABLE schemas (
    id     integer PRIMARY KEY,
    guid   uuid NOT NULL,
    digest bytea NOT NULL, -- The SHA-256 of packed.
    normal bytea NOT NULL, -- What digest would be if the schema had been normalized.
    packed bytea           -- Null once no version has the schema.
);
CREATE INDEX schemas_by_digest ON schemas (digest);
CREATE INDEX schemas_by_guid ON schemas (guid);

CREATE TABLE subject_versions (
    subject   text COLLATE "C" NOT NULL,
    version   integer NOT NULL,
    schema_id integer NOT NULL,
    deleted   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (subject, version)
);
CREATE INDEX subject_versions_by_schema ON subject_versions (schema_id, subject, version);

-- The versions that each schema refers to. The schema's packed column has them too; this table finds them in the other direction.
CREATE TABLE schema_references (
    subject   text COLLATE "C" NOT NULL,
    version   integer NOT NULL,
    schema_id integer NOT NULL,
    PRIMARY KEY (subject, version, schema_id)
);
CREATE INDEX schema_references_by_schema ON schema_references (schema_id);

-- The row of the empty subject has the settings of the whole registry. What is not set is empty or null.
CREATE TABLE subject_settings (
    subject    text COLLATE "C" PRIMARY KEY,
    level      text NOT NULL,
    normalizes boolean,
    mode       text NOT NULL,
    next_mode  text NOT NULL -- The mode that an import has replaced, and is to put back.
);

SELECT archive_table('schema_registry', '{one}', urgent => true);
SELECT archive_table('schemas', '{id}');
SELECT archive_table('subject_versions', '{subject, version}');
SELECT archive_table('schema_references', '{subject, version, schema_id}');
SELECT archive_table('subject_settings', '{subject}');
