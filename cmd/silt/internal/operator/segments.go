package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

// SegmentsCommand is silt segments.
type SegmentsCommand struct {
	cli.PostgresFlag
	Bucket string `placeholder:"URL" help:"The cluster's bucket. Only abandon needs it, to keep a segment that turns out to be there."`

	List    listSegmentsCommand `cmd:"" default:"withargs" help:"List the segments that only the spools have, oldest first."`
	Abandon abandonCommand      `cmd:"" help:"Give up a segment whose copies are all lost. Readers skip its records."`
}

// Validate checks that abandon has a bucket. It hides the embedded PostgresFlag's Validate, so it calls that too.
func (c *SegmentsCommand) Validate(parsed *kong.Context) error {
	if command := parsed.Selected(); command != nil && command.Name == "abandon" && strings.TrimSpace(c.Bucket) == "" {
		return errors.New("abandon needs --bucket, to see whether a holder has uploaded the segment")
	}
	return c.PostgresFlag.Validate()
}

type listSegmentsCommand struct{ cli.JSONFlag }

func (c *listSegmentsCommand) Run(ctx context.Context, parent *SegmentsCommand) error {
	store, err := metadata.OpenForOperator(ctx, parent.Database())
	if err != nil {
		return err
	}
	defer store.Close()
	spooled, err := store.Segments.Spooled(ctx, 0)
	if err != nil {
		return err
	}
	// Leave out the empty segments. There usually are some, since a writer opens its next segment before it needs it.
	spooled = slices.DeleteFunc(spooled, func(s segments.Segment) bool { return s.LiveBytes == 0 || s.Growing() })
	switch {
	case c.JSON:
		listed, err := describeSegments(ctx, store, spooled)
		if err != nil {
			return err
		}
		return c.Print(listed)
	case len(spooled) == 0:
		fmt.Println("Every record is in the bucket.")
		return nil
	}
	return printSegments(ctx, store, spooled...)
}

type listedSegment struct {
	Segment    string   `json:"segment"`
	State      string   `json:"state"`
	Bytes      int64    `json:"bytes"`
	AgeSeconds int64    `json:"age_seconds"`
	Holders    []holder `json:"holders"`
}

// A holder is a spool, and the live gateway that has it.
type holder struct {
	Spool string `json:"spool"`
	Node  *int32 `json:"node"` // Nil if the holder is down.
}

func (h holder) String() string {
	if h.Node == nil {
		return h.Spool + " (down)"
	}
	return fmt.Sprintf("%s (node %d)", h.Spool, *h.Node)
}

func describeSegments(ctx context.Context, store *metadata.Store, spooled []segments.Segment) ([]listedSegment, error) {
	all, err := store.Leases.List(ctx)
	if err != nil {
		return nil, err
	}
	listed := []listedSegment{}
	for _, s := range spooled {
		holders := []holder{}
		for _, id := range s.Holders {
			holders = append(holders, holder{id.String(), nodeOf(id, all)})
		}
		listed = append(listed, listedSegment{s.ID.String(), fmt.Sprint(s.State), s.Bytes, int64(s.Age.Round(time.Second).Seconds()), holders})
	}
	return listed, nil
}

func printSegments(ctx context.Context, store *metadata.Store, spooled ...segments.Segment) error {
	listed, err := describeSegments(ctx, store, spooled)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SEGMENT\tSTATE\tSIZE\tAGE\tHOLDERS")
	for _, s := range listed {
		var holders []string
		for _, h := range s.Holders {
			holders = append(holders, h.String())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n",
			s.Segment, s.State, humanize.IBytes(uint64(s.Bytes)), time.Duration(s.AgeSeconds)*time.Second, strings.Join(holders, ", "))
	}
	return table.Flush()
}

// nodeOf returns the id of the live gateway that has the given spool, or nil if there is none.
func nodeOf(spool segment.SpoolID, all []leases.Lease) *int32 {
	if i := slices.IndexFunc(all, func(l leases.Lease) bool { return l.Spool == spool && !l.Expired }); i >= 0 {
		return &all[i].NodeID
	}
	return nil
}

type abandonCommand struct {
	ID string `arg:"" help:"The segment, as listed."`
	cli.ConsentFlag
}

const abandonWarning = `Its records were acknowledged, and will be lost for good: readers skip their offsets, and a
transaction that had some of them is seen in part. If any holder's disk can be had, start a gateway on it instead.
`

func (c *abandonCommand) Run(ctx context.Context, parent *SegmentsCommand) error {
	id, ok := segment.ParseID(path.Base(strings.ToLower(strings.TrimSpace(c.ID))))
	if !ok {
		return fmt.Errorf("%q is not a segment's id; silt segments lists them", c.ID)
	}
	cl, err := audit.Open(ctx, parent.Database(), parent.Bucket)
	if err != nil {
		return err
	}
	defer cl.Store.Close()
	known, err := cl.Store.Segments.Describe(ctx, id)
	switch state := known[id].State; {
	case err != nil:
		return err
	case state == segments.Forgotten:
		return fmt.Errorf("there is no segment %s", id)
	case known[id].Growing():
		return fmt.Errorf("segment %s is already %s", id, segments.Stored)
	case !state.Spooled():
		return fmt.Errorf("segment %s is already %s", id, state)
	}
	if err := printSegments(ctx, cl.Store, known[id]); err != nil {
		return err
	}
	if err := checkHoldersAreDown(ctx, cl.Store, known[id]); err != nil {
		return err
	}
	fmt.Print(abandonWarning)
	if err := c.Confirm(ctx, "abandon it"); err != nil {
		return fmt.Errorf("the segment is kept: %w", err)
	}
	return abandon(ctx, cl, id)
}

func checkHoldersAreDown(ctx context.Context, store *metadata.Store, s segments.Segment) error {
	all, err := store.Leases.List(ctx)
	if err != nil {
		return err
	}
	var running []string
	for _, spool := range s.Holders {
		if node := nodeOf(spool, all); node != nil {
			running = append(running, fmt.Sprint("node ", *node))
		}
	}
	if len(running) == 0 {
		return nil
	}
	slices.Sort(running)
	return fmt.Errorf("the segment is kept: %s may still upload it. A holder's log says why it has not; if its copy is damaged or gone, stop that gateway first",
		english.WordSeries(running, "and"))
}

// abandon gives up a segment, unless a holder has uploaded it or is running again.
func abandon(ctx context.Context, cl audit.Cluster, id segment.ID) error {
	sealed, err := cl.Store.Segments.Seal(ctx, id)
	if err != nil {
		return err
	}
	state, told := segments.Abandoned, "The segment is abandoned."
	data, err := cl.Bucket.GetRange(ctx, id.Key(), 0, sealed.Bytes)
	switch {
	case err == nil && segment.Verify(id, data) == nil:
		state, told = segments.Stored, "A holder had uploaded the segment. It is now recorded as stored, and nothing is lost."
	case err != nil && !errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, bucket.ErrTruncated):
		return err
	default:
		// Check the holders again, since one may have returned while the user was being asked. Wait for a lease's term first: after
		// an outage of Postgres, a live gateway looks down until it has renewed its lease.
		pause.For(ctx, metadata.LeaseTerm)
		if err := checkHoldersAreDown(ctx, cl.Store, sealed); err != nil {
			return err
		}
	}
	if err := cl.Store.Segments.Finish(ctx, sealed, state); errors.Is(err, metadata.ErrConflict) {
		told = "A holder has finished with the segment in the meantime, so it was not abandoned."
	} else if err != nil {
		return err
	}
	fmt.Println(told)
	return nil
}
