-- +goose NO TRANSACTION
-- +goose Up

-- Each statement is a transaction of its own, so that no two busy tables are locked together, and may be run again after a failure.

-- A block has a group's offsets for 32 consecutive partitions of a topic. While it exists, none of those partitions has a row in
-- group_offsets or in pending_offsets, unless it is damaged.
CREATE TABLE IF NOT EXISTS offset_blocks (
    slot            smallint NOT NULL,
    group_id        bytea NOT NULL,
    topic_id        uuid NOT NULL,
    first_partition integer NOT NULL,
    retained_from   timestamptz NOT NULL, -- The earliest of its offsets' times. An offset with an earlier one counts as having this.
    offsets         bytea NOT NULL,
    metadata        bytea NOT NULL,
    ages            bytea NOT NULL,       -- Each offset's retained_from and ordinal.
    PRIMARY KEY (slot, group_id, topic_id, first_partition)
) WITH (fillfactor = 50, toast_tuple_target = 8160);

-- is_sound reports whether a block can be read. It checks what the Go code checks.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION is_sound(b offset_blocks) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT CASE WHEN length(b.offsets) % 12 <> 1 OR length(b.ages) <> length(b.offsets) / 12 * 16 THEN false
ELSE get_byte(b.offsets, 0) = 1 AND length(b.offsets) / 12 = (
    SELECT count(DISTINCT get_byte(b.offsets, 1 + 12 * i)) FROM generate_series(0, length(b.offsets) / 12 - 1) AS i
    WHERE get_byte(b.offsets, 1 + 12 * i) < 32
      AND 256 * get_byte(b.offsets, 10 + 12 * i) + get_byte(b.offsets, 11 + 12 * i) + get_byte(b.offsets, 12 + 12 * i) <= length(b.metadata)
      AND get_byte(b.ages, 16 * i) + get_byte(b.ages, 1 + 16 * i) = 0) END
$$;
-- +goose StatementEnd

-- offsets_in returns a block's offsets as the rows that they stand for, and none if it is damaged.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION offsets_in(b offset_blocks) RETURNS SETOF group_offsets LANGUAGE sql STABLE AS $$
SELECT b.slot, b.group_id, b.topic_id, b.first_partition + get_byte(b.offsets, 1 + 12 * i),
       ('x' || encode(substr(b.offsets, 3 + 12 * i, 8), 'hex'))::bit(64)::bigint,
       substr(b.metadata, 1 + 256 * get_byte(b.offsets, 10 + 12 * i) + get_byte(b.offsets, 11 + 12 * i), get_byte(b.offsets, 12 + 12 * i)),
       greatest(b.retained_from,
                'epoch'::timestamptz + ('x' || encode(substr(b.ages, 1 + 16 * i, 8), 'hex'))::bit(64)::bigint * interval '1 millisecond'),
       ('x' || encode(substr(b.ages, 9 + 16 * i, 8), 'hex'))::bit(64)::bigint
FROM generate_series(0, CASE WHEN is_sound(b) THEN length(b.offsets) / 12 - 1 ELSE -1 END) AS i
$$;
-- +goose StatementEnd

-- A gateway of storage version 1 that was only paused would not see the blocks, so it gets no slot that has any.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION refuse_old_coordinator() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    IF current_setting('silt.reads_blocks', true) IS DISTINCT FROM 'on' AND EXISTS (SELECT FROM offset_blocks WHERE slot = NEW.slot) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
-- +goose StatementBegin
DO $$
BEGIN
    SET LOCAL lock_timeout = '1500ms';
    CREATE OR REPLACE TRIGGER refuse_old_coordinator BEFORE UPDATE OF epoch ON coordinators FOR EACH ROW
    WHEN (NEW.epoch > OLD.epoch AND NEW.expires_at > greatest(OLD.expires_at, now())) EXECUTE FUNCTION refuse_old_coordinator();
END $$;
-- +goose StatementEnd

SELECT archive_table('offset_blocks', '{slot, group_id, topic_id, first_partition}', ignored => '{retained_from, ages}');
