-- +goose Up

-- The ACLs that mirrors have copied from a source. They are the ones to remove when the source no longer has them.
CREATE TABLE mirror_acls (
    cluster text NOT NULL,
    digest  bytea NOT NULL,
    PRIMARY KEY (cluster, digest)
);

SELECT archive_table('mirror_acls', '{cluster, digest}');
