package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/silt/silt/cmd/silt/internal/client/pipe"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/internal/show"
)

// ConsumeCommand is silt consume.
type ConsumeCommand struct {
	topicArgument

	From       *show.Place `placeholder:"PLACE" help:"Where to begin in each partition: start, end, an offset, a time such as 2026-01-31T09:30:00Z, or a time ago such as 15m (start)."`
	Until      *show.Place `placeholder:"PLACE" help:"Stop before this place in each partition (end)."`
	Last       *int64      `placeholder:"N" help:"Begin with the last N records of each partition."`
	Partition  *int32      `placeholder:"N" help:"Read only this partition."`
	Group      *string     `placeholder:"NAME" help:"Read as a member of this group: go on from its offsets, and commit what is printed."`
	ShareGroup *string     `placeholder:"NAME" help:"Take records from a queue, as a member of this share group, and accept those that are printed."`
	Follow     bool        `short:"f" help:"Wait for new records, and do not stop at the end."`
	Count      *int64      `short:"n" placeholder:"N" help:"Stop after N records."`
	Isolation  string      `default:"read_committed" enum:"read_committed,read_uncommitted" placeholder:"LEVEL" help:"Leave out aborted and open transactions (${default}), or print them too with read_uncommitted."`
	Decode     bool        `help:"Print keys and values that have a schema in the registry as JSON. --key and --grep then look at that JSON."`
	searchFlags
	formatFlags

	schemaClientFlags
}

// Validate checks the flags. Kong calls it before Run.
func (c *ConsumeCommand) Validate() error {
	switch {
	case c.Last != nil && *c.Last < 1, c.Count != nil && *c.Count < 1:
		return errors.New("--last and --count must be at least 1")
	case c.From != nil && c.Last != nil:
		return errors.New("give --from or --last, not both")
	case c.Group != nil && *c.Group == "":
		return errors.New("--group needs a name")
	case c.Group != nil && (c.From != nil || c.Last != nil || c.Partition != nil):
		return errors.New("a group reads its share of the partitions from its own offsets, so --group excludes --from, --last and --partition; silt groups reset moves the offsets")
	case c.ShareGroup != nil && *c.ShareGroup == "":
		return errors.New("--share-group needs a name")
	case c.ShareGroup != nil && (c.Group != nil || c.From != nil || c.Last != nil || c.Partition != nil):
		return errors.New("a share group hands out the records that it has not finished, so --share-group excludes --group, --from, --last and --partition; silt groups reset moves its start")
	case c.From != nil && c.From.IsEnd() && !c.Follow:
		return errors.New("there is nothing after the end yet; add --follow to wait for it")
	}
	return c.validateSearch()
}

func (c *ConsumeCommand) validateSearch() error {
	switch {
	case c.searches() && (c.Group != nil || c.ShareGroup != nil):
		return errors.New("a group would lose the records that do not match, so --key and --grep exclude --group and --share-group")
	case c.Until != nil && c.Follow:
		return errors.New("give --until or --follow, not both")
	case c.Until != nil && c.ShareGroup != nil:
		return errors.New("a share group chooses the records that it hands out, so --share-group excludes --until")
	case c.Until != nil && c.From != nil && c.From.After(*c.Until):
		return errors.New("--from is later than --until; the older place comes first, as in --from 2h --until 1h")
	}
	return nil
}

// Run prints the topic's records.
func (c *ConsumeCommand) Run(ctx context.Context, k *kafka) error {
	// SIGPIPE comes when a reader such as head exits. If it killed the process, the process could not leave its group first.
	signal.Ignore(syscall.SIGPIPE)
	err := c.print(ctx, k)
	switch unread := errors.Is(err, syscall.EPIPE) || errors.Is(err, pipe.ErrUnread); {
	case unread && c.ShareGroup != nil:
		fmt.Fprintf(os.Stderr, "The output may not all have been read, so the last records are released to group %s, which uses up one of their deliveries. "+
			"To take only a few, use --count.\n", show.Name(*c.ShareGroup))
	case unread && c.Group != nil:
		fmt.Fprintf(os.Stderr, "The output may not all have been read, so nothing more is committed, and group %s will get the last records again. "+
			"To take only a few, use --count.\n", show.Name(*c.Group))
	}
	if errors.Is(err, pipe.ErrUnread) {
		err = topic.ErrInterrupted
	}
	if errors.Is(err, syscall.EPIPE) || c.Follow && errors.Is(err, topic.ErrInterrupted) {
		return nil
	}
	return err
}

func (c *ConsumeCommand) print(ctx context.Context, k *kafka) (err error) {
	out, err := pipe.NewWriter(os.Stdout)
	if err != nil {
		return err
	}
	read, err := c.plan(ctx, k)
	if err != nil {
		return err
	}
	decoder, err := c.newDecoder(ctx, k)
	if err != nil {
		return err
	}
	if c.searches() {
		search := c.newSearch(decoder)
		defer func() { search.finish(err == nil) }()
		read.Search = search
	}
	if err := c.setRange(ctx, k, &read); err != nil {
		return err
	}
	read.AwaitRead = out.AwaitRead
	printer := decoder.before(c.format().NewPrinter(out, term.IsTerminal(int(os.Stdout.Fd()))))
	if c.ShareGroup != nil {
		return read.Take(ctx, printer, func(err error) { fmt.Fprintln(os.Stderr, show.Line(err.Error())) })
	}
	return read.Run(ctx, printer)
}

func (c *ConsumeCommand) plan(ctx context.Context, k *kafka) (read topic.Read, err error) {
	read = topic.Read{Options: k.options, Group: *cmp.Or(c.Group, c.ShareGroup, new("")), Count: *cmp.Or(c.Count, new(int64))}
	if read.Log, err = topic.Describe(ctx, k.admin, c.Topic); err != nil {
		return read, err
	}
	if read.Log, err = read.Log.Only(c.Partition); err != nil {
		return read, err
	}
	isolation := c.Isolation
	if c.ShareGroup != nil {
		if isolation, err = c.prepareShareGroup(ctx, k); err != nil {
			return read, err
		}
	}
	read.Committed = isolation == "read_committed"
	return read, nil
}

// setRange decides where the read begins and ends.
func (c *ConsumeCommand) setRange(ctx context.Context, k *kafka, read *topic.Read) error {
	end, err := c.end(ctx, k, *read)
	if err != nil {
		return err
	}
	if !c.Follow {
		read.Until = end
	}
	switch from := cmp.Or(c.From, new(show.Place)); {
	case c.Last != nil:
		read.From, err = read.Last(ctx, end, *c.Last)
	case from.IsEnd():
		read.From = end
	default:
		read.From, err = read.Log.Find(ctx, k.admin, *from)
	}
	return err
}

// end returns where the records that can be read now end: at --until, at an open transaction, or at the end of the log.
func (c *ConsumeCommand) end(ctx context.Context, k *kafka, read topic.Read) (end topic.Offsets, err error) {
	end = read.Log.End
	if c.Until != nil {
		if end, err = read.Log.FindEnd(ctx, k.admin, *c.Until); err != nil {
			return nil, err
		}
	}
	if !read.Committed {
		return end, nil
	}
	readable, err := read.Log.Stable(ctx, k.admin)
	if err != nil {
		return nil, err
	}
	for p := range readable {
		readable[p] = min(readable[p], end[p])
	}
	if !c.Follow && !maps.Equal(readable, end) {
		fmt.Fprintln(os.Stderr, "An open transaction holds back the newest records. --follow waits for it, and --isolation read_uncommitted shows them.")
	}
	return readable, nil
}
