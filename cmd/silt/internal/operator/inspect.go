package operator

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/silt/silt/cluster/audit"
)

// InspectCommand is silt inspect.
type InspectCommand struct {
	Object string `arg:"" help:"A file, or with --bucket an object's key."`
	// Bucket has no variable. SILT_BUCKET is often set for the other commands, and would turn every file's name into a key.
	Bucket  string `env:"-" placeholder:"URL" help:"Read the object from this bucket."`
	Records bool   `help:"Also print each record's key, or each archived row's."`
	JSON    bool   `name:"json" help:"Print a JSON object in place of each line."`
}

// Run prints what the segment or the archive object holds.
func (c *InspectCommand) Run(ctx context.Context) error {
	data, err := c.load(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	if err := audit.Inspect(out, data, audit.InspectOptions{Records: c.Records, JSON: c.JSON}); err != nil {
		return cmp.Or(out.Flush(), fmt.Errorf("%q: %w", c.Object, err))
	}
	return out.Flush()
}

func (c *InspectCommand) load(ctx context.Context) ([]byte, error) {
	if c.Bucket == "" {
		return audit.LoadFile(c.Object)
	}
	b, err := audit.OpenBucket(ctx, c.Bucket)
	if err != nil {
		return nil, err
	}
	return audit.LoadObject(ctx, b, c.Object)
}
