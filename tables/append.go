package tables

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
	"github.com/silt/silt/tables/rows"
)

// append commits the next records of an extent, as many as one turn may. behind says that it had to leave some for the next turn.
// The first commit creates the table, even if there are no records, and begins at the oldest that the topic has.
func (t *turn) append(ctx context.Context, e extent) (behind bool, _ error) {
	before := t.current.progress
	if t.current.Location == "" {
		before.Next = e.starts
	}
	after := before.over(len(e.partitions))
	builder, err := rows.NewBuilder(rows.Mode(t.folder.table.Mode), t.current.meta.CurrentSchema(), t.lookUp)
	if err != nil {
		return false, err
	}
	in := newIntake(builder, t.sizes)
	s := &source{reader: t.reader, extent: e, progress: &after, intake: in}
	if err := s.read(ctx, time.Now().Add(turnTime)); err != nil {
		return false, err
	}
	if t.current.Location != "" && slices.Equal(after.Next, before.over(len(e.partitions)).Next) {
		return len(s.pending) > 0, s.stalled
	}

	after.Undecodable += in.undecodable
	added, err := t.upload(ctx, in.files)
	if err == nil {
		err = t.commit(ctx, change{kind: appendKind, schema: builder.Schema(), added: added, progress: after})
	}
	if err != nil {
		return false, err
	}
	if lost := after.Expired - before.Expired; lost > 0 {
		t.log.Error("records left a topic before they were written to its table; raise its retention, or run more of silt-tables",
			"table", t.folder.table.Name, "offsets", lost)
	}
	return len(s.pending) > 0, s.stalled
}

// lookUp is a [rows.Lookup]. Only what the registry says of a schema makes a record undecodable. If Postgres fails, so does the turn.
func (p *process) lookUp(ctx context.Context, name serde.Name) (parsed schema.Schema, id int32, err error) {
	registry := p.store.Schemas.Sources()
	var source schema.Source
	if id = name.ID; id == 0 {
		id, err = registry.IDOf(ctx, name.GUID)
	}
	if err == nil {
		source, err = registry.ByID(ctx, id)
	}
	if err == nil {
		parsed, _, err = serde.Parse(ctx, registry, source)
	}
	if _, unusable := errors.AsType[serde.Unusable](err); unusable {
		return nil, id, fmt.Errorf("%w: %w", rows.ErrNoSchema, err)
	}
	if err != nil {
		return nil, id, fmt.Errorf("read schema %s: %w", name, err)
	}
	return parsed, id, nil
}
