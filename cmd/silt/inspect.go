package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/silt/silt/cluster/audit"
)

type inspectCommand struct {
	Segment string `arg:"" help:"A file, or with --bucket an object's key."`
	// SILT_BUCKET, set for the other commands, would turn every file's name into a key.
	Bucket  string `env:"-" placeholder:"URL" help:"Read the segment from this bucket."`
	Records bool   `help:"Also print each record's key."`
}

func (c *inspectCommand) Run(ctx context.Context) error {
	data, err := c.load(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	if err := audit.Inspect(out, data, c.Records); err != nil {
		return cmp.Or(out.Flush(), fmt.Errorf("%q: %w", c.Segment, err))
	}
	return out.Flush()
}

func (c *inspectCommand) load(ctx context.Context) ([]byte, error) {
	if c.Bucket == "" {
		return audit.LoadFile(c.Segment)
	}
	b, err := audit.OpenBucket(ctx, c.Bucket)
	if err != nil {
		return nil, err
	}
	return audit.LoadObject(ctx, b, c.Segment)
}
