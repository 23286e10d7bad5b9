package console

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/serde"
)

// lookupTimeout is short, because a page has one of the browser's turns while a schema is looked up.
const lookupTimeout = 2 * time.Second

// storedRegistry is the cluster's own registry, with a time limit on each lookup.
type storedRegistry struct{ sources serde.Registry }

func (c *console) registry() storedRegistry { return storedRegistry{c.Store.Schemas.Sources()} }

func (s storedRegistry) ByID(ctx context.Context, id int32) (schema.Source, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return s.sources.ByID(ctx, id)
}

func (s storedRegistry) ByVersion(ctx context.Context, name string, version int) (schema.Source, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return s.sources.ByVersion(ctx, name, version)
}

func (s storedRegistry) IDOf(ctx context.Context, guid uuid.UUID) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	return s.sources.IDOf(ctx, guid)
}

func (c *console) newDecoding() *records.Decoding {
	return records.NewDecoding(c.registry(), pageTimeout)
}
