-- +goose Up

-- The stored keys of the verifiers that --admin-password has made. A gateway does not apply a value that it finds here.
CREATE TABLE admin_passwords (
    stored_key bytea PRIMARY KEY
);
