-- +goose Up

-- When a merged row's batches were committed. It is null in other rows, and in those that were merged before it existed.
ALTER TABLE slices ADD COLUMN arrivals bytea;
