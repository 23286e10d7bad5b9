-- +goose Up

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
