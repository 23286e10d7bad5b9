package groups_test

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
)

// newPresumingRig returns a rig that has committed offset 1 to two blocks, and so will presume in its next commit. Nothing but the
// test's calls goes through the proxy.
func newPresumingRig(t *testing.T) (*rig, *netfault.Proxy) {
	db := dbtest.New(t)
	store, proxy := storetest.StartBehindProxy(db)
	r := newRigOn(t, db, store)
	store.Stop()
	r.commit(r.span(0, 40, at(1)))
	return r, proxy
}

func (r *rig) try(o offsets) ([]ledger.Shard, error) {
	return r.store.Groups.Write(r.Context(), []groups.Claim{r.fence.Claim}, []groups.Write{{ID: r.fence.Group, Generation: &r.fence.Generation, Offsets: o}})
}

func TestACommitToBlocksThatTheProcessWroteLastIsOneRoundTrip(t *testing.T) {
	r, proxy := newPresumingRig(t)
	var sends atomic.Int64
	proxy.Intercept(func(toServer bool, _ []byte) netfault.Action {
		if toServer {
			sends.Add(1)
		}
		return netfault.Forward
	})
	// A connection's first use of a statement prepares it, and one that has been idle is pinged.
	dbtest.Eventually(t, "a commit is sent at once", func() bool {
		before := sends.Load()
		r.commit(r.span(30, 34, at(2)))
		return sends.Load()-before == 1
	})
	r.want(r.span(0, 40, at(1)), r.span(30, 34, at(2)))
}

func TestAPresumedCommitOfACoordinatorThatWasReplacedIsRefused(t *testing.T) {
	for name, replace := range map[string]string{
		"epoch":      `UPDATE coordinators SET epoch = epoch + 1`,
		"generation": `UPDATE groups SET generation = generation + 1`,
		"deletion":   `DELETE FROM groups`,
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := newPresumingRig(t)
			r.Exec(replace)
			fenced, err := r.try(r.span(0, 40, at(2)))
			dbtest.Check(t, err)
			dbtest.WantEqual(t, "refused slots", fenced, []ledger.Shard{r.fence.Claim.Slot})
			r.want(r.span(0, 40, at(1)))
		})
	}
}

func TestAPresumedCommitKeepsWhatOthersHaveWrittenToItsBlocks(t *testing.T) {
	r, _ := newPresumingRig(t)
	other := *r
	other.store = storetest.Start(r.Database)
	other.commit(r.span(0, 1, at(2)))
	r.commit(r.span(1, 40, at(3)))
	r.want(r.span(0, 1, at(2)), r.span(1, 40, at(3)))

	other.hold(r.span(0, 2, at(4)))
	r.commit(r.span(1, 40, at(5)))
	other.end(true)
	r.want(r.span(0, 1, at(4)), r.span(1, 40, at(5)))
}

// This is also what stops the late first copy of a repeated commit, once later commits have put the old offsets back.
func TestAPresumedCommitNoticesACommitThatChangedNoOffset(t *testing.T) {
	r, _ := newPresumingRig(t)
	other := *r
	other.store = storetest.Start(r.Database)
	other.commit(r.span(0, 1, at(1)))
	const ordinal = `SELECT o.ordinal FROM offset_blocks AS b, offsets_in(b) AS o WHERE o.partition = 0`
	want := r.Number(ordinal)
	r.commit(r.span(1, 40, at(2)))
	dbtest.WantEqual(t, "the ordinal of the other commit", r.Number(ordinal), want)
	r.want(r.span(0, 1, at(1)), r.span(1, 40, at(2)))
}

func TestAPresumedCommitWaitsForItsGroupAndItsClaim(t *testing.T) {
	for name, lock := range map[string]string{"group": `SELECT FROM groups FOR NO KEY UPDATE`, "claim": `SELECT FROM coordinators FOR UPDATE`} {
		t.Run(name, func(t *testing.T) {
			r, _ := newPresumingRig(t)
			holder := r.Connect()
			_, err := holder.Exec(t.Context(), `BEGIN; `+lock)
			dbtest.Check(t, err)
			done := make(chan error, 1)
			go func() {
				_, err := r.try(r.span(0, 40, at(2)))
				done <- err
			}()
			r.AwaitBackend(`wait_event_type = 'Lock'`)
			_, err = holder.Exec(t.Context(), `COMMIT`)
			dbtest.Check(t, err)
			dbtest.Check(t, <-done)
			r.want(r.span(0, 40, at(2)))
		})
	}
}

func TestAPresumedCommitWhoseReplyIsLostCanBeRepeated(t *testing.T) {
	r, proxy := newPresumingRig(t)
	var lose atomic.Bool
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		if !toServer && bytes.Contains(data, []byte("COMMIT")) && lose.Swap(false) {
			return netfault.DropAndCut
		}
		return netfault.Forward
	})
	// A commit that is held up for a second is decided again, and so is no longer a presumed one.
	dbtest.Eventually(t, "a lost reply allows a repeat", func() bool {
		r.commit(r.span(0, 40, at(1)))
		lose.Store(true)
		_, err := r.try(r.span(0, 20, at(2)))
		dbtest.WantError(t, "a commit without a reply", err, metadata.ErrUnknown)
		return errors.Is(err, metadata.ErrUnavailable)
	})
	r.commit(r.span(0, 20, at(2)))
	r.want(r.span(0, 20, at(2)), r.span(20, 40, at(1)))
}
