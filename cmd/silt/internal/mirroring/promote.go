package mirroring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/mirrors"
)

const (
	pollInterval = 200 * time.Millisecond
	// archiveWait is how long a promotion that is stored waits for the archive.
	archiveWait = time.Minute
	// mirrorWait is how long a mirror gets to be restarted, and to answer a check.
	mirrorWait = 15 * time.Second
)

type promoteCommand struct {
	Topics []string `arg:"" name:"topic" help:"The mirrored topics. Name all of an application's topics together."`
	cli.PostgresFlag
	Force   bool          `env:"-" help:"Do not wait for the source, as when it is gone. Records and offsets that were not copied stay missing."`
	Timeout time.Duration `env:"-" default:"10m" help:"Give up, and change nothing, if the topics are not ready by then."`
	cli.ConsentFlag
}

func (c *promoteCommand) Run(ctx context.Context) error {
	store, err := metadata.OpenForOperator(ctx, c.Database())
	if err != nil {
		return err
	}
	defer store.Close()
	topics, err := c.find(ctx, store.Mirrors)
	if err != nil || len(topics) == 0 {
		return err
	}
	if err := c.checkPossible(ctx, store.Mirrors, topics); err != nil {
		return err
	}
	c.printPlan(topics)
	if err := c.Confirm(ctx, "promote "+cli.Count(int64(len(topics)), "topic")); err != nil {
		return fmt.Errorf("nothing was promoted: %w", err)
	}
	if !c.Force {
		if err := c.await(ctx, store.Mirrors); err != nil {
			return fmt.Errorf("nothing was promoted: %w", err)
		}
	}
	return c.promote(ctx, store.Mirrors)
}

// find returns the named topics that are not yet promoted. It drops the others from c.Topics.
func (c *promoteCommand) find(ctx context.Context, store *mirrors.Store) ([]mirrors.TopicStatus, error) {
	all, err := store.Topics(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the mirrored topics: %w", err)
	}
	names := strings.Fields(strings.ReplaceAll(show.Trim(strings.Join(c.Topics, " ")), ",", " "))
	if len(names) == 0 {
		return nil, errors.New("name the topics to promote; silt mirror status lists them")
	}
	slices.Sort(names)
	var found []*journal.Topic
	var left []string
	for _, name := range slices.Compact(names) {
		i, exists := slices.BinarySearchFunc(all, name, func(t *journal.Topic, name string) int { return strings.Compare(t.Name, name) })
		switch {
		case !exists:
			return nil, fmt.Errorf("there is no mirrored topic %q; silt mirror status lists them", name)
		case all[i].Mirrored():
			found, left = append(found, all[i]), append(left, name)
		default:
			fmt.Printf("Topic %s is already promoted.\n", name)
		}
	}
	c.Topics = left
	return store.StatusOf(ctx, found...)
}

var errNoMirror = errors.New("no mirror is running, and only a mirror can look at the source; start silt mirror, " +
	"or pass --force to promote what has been copied")

// checkPossible refuses a promotion that would wait in vain.
func (c *promoteCommand) checkPossible(ctx context.Context, store *mirrors.Store, topics []mirrors.TopicStatus) error {
	if c.Force {
		return nil
	}
	for _, t := range topics {
		if t.Mirror.State == journal.Stopped {
			return fmt.Errorf("topic %s has stopped: %s; pass --force to promote what has been copied", t.Name, t.Mirror.Reason)
		}
	}
	live, err := store.Live(ctx)
	if err == nil && live == 0 && len(following(topics)) > 0 {
		return errNoMirror
	}
	return err
}

func following(topics []mirrors.TopicStatus) (ids [][16]byte) {
	for _, t := range topics {
		if t.Mirror.State == journal.Following {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

func (c *promoteCommand) printPlan(topics []mirrors.TopicStatus) {
	for _, t := range topics {
		fmt.Printf("Topic %s %s.\n", t.Name, standing(t))
		if n := openTransactions(t); n > 0 {
			fmt.Printf("  It has %s, counted in each partition. Any that is still open at the promotion is aborted.\n", cli.Count(n, "open transaction"))
		}
	}
	if c.Force {
		fmt.Println("With --force, the source is not asked. Those offsets may be missing, and so may any record that was written to the source since.")
		fmt.Println("Groups may read again what they read after their offsets were last copied. A transaction may be committed in some partitions and aborted in others.")
	} else {
		fmt.Println("The promotion waits until the source has stopped growing and all of it is copied, with the groups' offsets.")
	}
	fmt.Println("It cannot be undone. What is written to the source afterwards is never copied.")
}

// standing completes a sentence that begins with the topic's name.
func standing(t mirrors.TopicStatus) string {
	text := "has not been compared with the source, so its lag is unknown"
	if !t.SeenAt().IsZero() {
		text = fmt.Sprintf("lacks %s of what the source had at %s, which is %s ago",
			cli.Count(t.Lag(), "offset"), t.SeenAt().UTC().Format(time.RFC3339), t.Now.Sub(t.SeenAt()).Round(time.Second))
	}
	if t.Mirror.State == journal.Stopped {
		text += ". It has stopped: " + show.Line(t.Mirror.Reason)
	}
	return text
}

func openTransactions(t mirrors.TopicStatus) (n int64) {
	for _, p := range t.Progress {
		n += int64(p.Open)
	}
	return n
}

// await has the mirrors check the topics again and again, until one check finds them all ready.
func (c *promoteCommand) await(ctx context.Context, store *mirrors.Store) error {
	waiting, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("the topics were not ready within %s", c.Timeout))
	defer cancel()
	obstacle, toldAt := "no mirror of these topics has answered", time.Time{}
	for {
		answer, err := c.check(waiting, store)
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case waiting.Err() != nil:
			return fmt.Errorf("%w: %s. If the source is gone, pass --force", context.Cause(waiting), obstacle)
		case err != nil:
			return err
		case answer.Obstacle == "":
			for _, remark := range answer.Remarks {
				fmt.Println(show.Line(remark))
			}
			return nil
		}
		if answer.Obstacle != obstacle && time.Since(toldAt) > time.Second || time.Since(toldAt) > mirrorWait {
			fmt.Fprintf(os.Stderr, "Waiting: %s.\n", show.Line(answer.Obstacle))
			toldAt = time.Now()
		}
		obstacle = answer.Obstacle
	}
}

// check has the mirrors look at the source once, and waits for what they find.
func (c *promoteCommand) check(ctx context.Context, store *mirrors.Store) (mirrors.Answer, error) {
	if len(c.Topics) == 0 {
		return mirrors.Answer{}, nil
	}
	topics, err := c.find(ctx, store)
	if err != nil {
		return mirrors.Answer{}, err
	}
	if err := c.checkPossible(ctx, store, topics); err != nil && !errors.Is(err, errNoMirror) {
		return mirrors.Answer{}, err
	}
	id, err := store.AskCheck(ctx, following(topics))
	if err != nil {
		return mirrors.Answer{}, err
	}
	for asked, lastLive := time.Now(), time.Now(); pause.For(ctx, pollInterval); {
		answer, answered, err := store.CheckAnswer(ctx, id, len(following(topics)))
		if answered || err != nil {
			return answer, err
		}
		if live, err := store.Live(ctx); err != nil || live > 0 {
			lastLive = time.Now()
		}
		if time.Since(lastLive) > mirrorWait {
			return mirrors.Answer{}, errNoMirror
		}
		if time.Since(asked) > mirrors.CheckLifetime {
			break
		}
	}
	return mirrors.Answer{Obstacle: "no mirror of these topics has answered"}, nil
}

func (c *promoteCommand) promote(ctx context.Context, store *mirrors.Store) error {
	if len(c.Topics) == 0 {
		return nil
	}
	topics, err := c.find(ctx, store)
	if err != nil {
		return err
	}
	if err := c.checkPossible(ctx, store, topics); err != nil && !errors.Is(err, errNoMirror) {
		return fmt.Errorf("nothing was promoted: %w", err)
	}
	var ids [][16]byte
	for _, t := range topics {
		ids = append(ids, t.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, archiveWait)
	defer cancel()
	if err := store.Promote(ctx, ids...); err != nil {
		return fmt.Errorf("the promotion has not finished, and needs the bucket and a running gateway; it is safe to run the command again: %w", err)
	}
	for _, t := range topics {
		fmt.Printf("Promoted topic %s. Producers can write to it now.\n", t.Name)
		if n := openTransactions(t); n > 0 {
			fmt.Printf("  Aborted %s.\n", cli.Count(n, "open transaction"))
		}
	}
	return nil
}
