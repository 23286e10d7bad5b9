// Package heal decides whether a database that was restarted or replaced may be used, and has it rolled forward if it has lost
// commits.
//
// Such a database refuses every transaction (see package incarnation). The first process that notices begins a roll call, in which
// each running gateway looks for its own newest commits. If all are there, the database opens. If not, the gateways deposit what
// they remember, and one of them recovers the database. Any process may take any step, and each step is one conditional update,
// so a process can die at any point.
//
// Its API may change.
package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/cluster/archiver"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
)

const (
	// pollInterval is how often a process reads the state of a closed database.
	pollInterval = 25 * time.Millisecond
	// retryInterval is the pause after a step that failed, or that needs an operator.
	retryInterval = 500 * time.Millisecond
	// compareTimeout bounds the wait for the bucket when no gateway has vouched for the database. Otherwise it is reconnectTime.
	compareTimeout = 10 * time.Second
	// PeerTimeout is how long a gateway has to say at its peer address whether it is serving.
	PeerTimeout = time.Second
	// maxLogged bounds how many messages are remembered so as not to repeat them.
	maxLogged = 32
)

// ErrNeedsRestore matches every Refusal.
var ErrNeedsRestore = errors.New("the database must be restored")

var errNoBucket = errors.New("this database was copied or put back, and the bucket is needed to check that it is up to date")

// A Refusal says why the database cannot be used until `silt restore` has run.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Is makes a Refusal match ErrNeedsRestore.
func (Refusal) Is(target error) bool { return target == ErrNeedsRestore }

const (
	errCopy = Refusal("this database is a copy: the cluster's gateways are running on another one; check --postgres. " +
		"To use the copy instead, stop those gateways and run `silt restore`")
	errStale = Refusal("the bucket's archive is ahead of this database, which is an old backup or a copy of the cluster's database; " +
		"check --postgres and --bucket, or stop the cluster and run `silt restore`")
	errUnvouched = Refusal("this database was copied or put back while gateways were using it, and none of them is left to say " +
		"what it lacks; check --postgres, or run `silt restore`")
	errUnfinished = Refusal("this database has lost commits, and its recovery has not finished; run `silt restore`")
)

// Config says how to reach a cluster. Explain and Logger may be left out.
type Config struct {
	Store *metadata.Store
	// Compare is archiver.Compare with the cluster's bucket.
	Compare func(context.Context, *metadata.Store) (archiver.Standing, error)
	// Explain is told what the process is waiting for, and is given an empty text once the wait is over.
	Explain func(string)
	Logger  *slog.Logger
}

// A clerk takes the steps of a roll call that need no memory of commits, and so are open to any process.
type clerk struct {
	cfg       Config
	unchecked *metadata.Store
	logged    map[string]bool // What has been said during this wait.

	// The archive does not change while the database is closed, unless this is a copy. So it is compared once in each roll call.
	compared int64
	archive  standing
}

func newClerk(cfg Config) *clerk {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return &clerk{cfg: cfg, unchecked: cfg.Store.ForRecovery(), logged: map[string]bool{}}
}

// explain logs what the process is waiting for, unless it has done so already. An empty text ends the wait.
func (c *clerk) explain(ctx context.Context, level slog.Level, text string) {
	if text == "" || len(c.logged) >= maxLogged {
		clear(c.logged)
	}
	if text != "" && !c.logged[text] {
		c.logged[text] = true
		c.cfg.Logger.Log(ctx, level, text)
	}
	if c.cfg.Explain != nil {
		c.cfg.Explain(text)
	}
}

var explanations = map[incarnation.State]string{
	incarnation.Calling:    "postgres was restarted or replaced; nothing commits until the gateways have found their newest commits in it",
	incarnation.Collecting: "postgres may have lost commits; collecting what the gateways remember",
	incarnation.Healing:    "postgres has lost commits; a gateway is rolling it forward",
	incarnation.Restoring:  "waiting for `silt restore` to finish",
}

// needsRollCall reports whether Postgres was restarted or replaced since the database was opened, or since its roll call began.
func needsRollCall(st incarnation.Status) bool {
	return !st.Fits && st.State != incarnation.Restoring && st.State != incarnation.Behind
}

// advance takes the next step of a roll call in which nothing is missing so far. It may fail with a Refusal.
func (c *clerk) advance(ctx context.Context, st incarnation.Status) error {
	f := facts{Status: st}
	progress, err := c.unchecked.Snapshots.Progress(ctx)
	if err != nil {
		return err
	}
	f.archiving = progress.Begun
	if c.compared == st.Roll {
		f.archive = c.archive
	}
	for {
		// Gateways may answer while the bucket or the peers are being asked, so the list is read anew for each decision.
		if f.gateways, err = c.unchecked.Incarnation.Attendees(ctx); err != nil {
			return err
		}
		answered, silent := f.count()
		switch v := decide(f); v {
		case askArchive:
			f.archive = c.compare(ctx, answered > 0)
			c.compared, c.archive = st.Roll, f.archive
		case callPeers:
			if f.peers, err = c.callPeers(ctx, st, f.gateways); err != nil {
				return err
			}
		case openIntact, openAfresh:
			err := c.unchecked.Reopen(ctx, st, metadata.Reopening{Intact: v == openIntact, Vouched: answered > 0})
			if err == nil {
				c.cfg.Logger.Info("opened the database, which has lost nothing", "answered", answered, "silent", silent, "replaced", st.Replaced)
			}
			return err
		case collect:
			return c.unchecked.Incarnation.Collect(ctx, st)
		case awaitBucket:
			c.compared = 0
			return errNoBucket
		default:
			return refusals[v]
		}
	}
}

var refusals = map[verdict]error{refuseCopy: errCopy, refuseStale: errStale, refuseUnvouched: errUnvouched, wait: nil}

func (c *clerk) compare(ctx context.Context, vouched bool) standing {
	timeout := compareTimeout
	if vouched {
		timeout = reconnectTime
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch found, err := c.cfg.Compare(ctx, c.unchecked); {
	case err != nil:
		c.cfg.Logger.Warn("cannot compare the database with the archive", "err", err)
		return unreachable
	case found == archiver.Behind:
		return behind
	}
	return level
}

// callPeers asks the expected gateways whether they are serving. A copy of a database has the original's peer secret and leases.
func (c *clerk) callPeers(ctx context.Context, st incarnation.Status, gateways []incarnation.Attendee) (sign, error) {
	secret, err := c.unchecked.Binding.PeerSecret(ctx)
	if err != nil {
		return 0, err
	}
	encryption, err := peer.NewTLS(secret)
	if err != nil {
		return 0, err
	}
	client := peer.NewClient(encryption, "", nil)
	defer client.Close()

	calling, cancel := context.WithTimeout(ctx, PeerTimeout)
	defer cancel()
	signs := slices.Repeat([]sign{noReply}, len(gateways))
	var calls sync.WaitGroup
	for i, g := range gateways {
		if !g.Expected {
			continue
		}
		calls.Go(func() {
			if serving, err := client.At(g.Peer, g.Zone, g.Spool).Serving(calling); err == nil && serving {
				signs[i] = elsewhere
			} else if err == nil && !depositedFrom(g.Peer, gateways) {
				signs[i] = stillWaiting
			}
		})
	}
	calls.Wait()
	// A gateway may be serving because this very database has been opened meanwhile.
	now, err := c.unchecked.Incarnation.Read(ctx)
	if err == nil && !now.Is(st) {
		err = fmt.Errorf("%w: the roll call is over", metadata.ErrConflict)
	}
	return slices.Max(signs), err
}
