-- +goose Up

-- silt mirror promote asks here whether topics are ready, and a running mirror answers.
CREATE TABLE mirror_checks (
    id       bigint NOT NULL,
    topic_id uuid NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT now(),
    obstacle text, -- Null until it is answered, and then empty if the topic is ready.
    remarks  text[],
    PRIMARY KEY (id, topic_id)
);
COMMENT ON TABLE mirror_checks IS 'Not archived: a check that is lost is asked again.';
