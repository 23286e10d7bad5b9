-- +goose Up

SET LOCAL lock_timeout = '1500ms';

-- A transaction of one round trip is decided before it has read anything. It passes each fact that it relied on to this function,
-- which fails unless that fact is true, so that nothing after it runs.
-- +goose StatementBegin
CREATE FUNCTION presume(fact boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF fact IS NOT TRUE THEN
        RAISE 'another Silt transaction came first; this one will be decided again' USING ERRCODE = 'SI002';
    END IF;
END $$;
-- +goose StatementEnd

-- Such a transaction needs its stamp in advance too. So whoever draws a number also owns the 63 that follow it.
ALTER SEQUENCE offset_order INCREMENT BY 64;
