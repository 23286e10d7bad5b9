package spool

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/leases"
	"github.com/silt/silt/metadata/segments"
)

// slowPeer takes a minute over any transfer, and its bytes move all the while.
type slowPeer struct{ Peer }

func (slowPeer) Silent() bool { return false }

func (slowPeer) Append(ctx context.Context, _ segment.Range, _ io.Reader) error {
	for start := time.Now(); time.Since(start) < time.Minute && pause.For(ctx, timeoutFor(0)/2); {
		progress.Report(ctx)
	}
	return ctx.Err()
}

func (p slowPeer) Read(ctx context.Context, r segment.Range) ([]byte, error) {
	return make([]byte, r.Length), p.Append(ctx, r, nil)
}

// quorumOf returns a Quorum that sees gateways at these peer addresses. Their spools are numbered from 1.
func quorumOf(addresses ...string) *Quorum {
	var gateways []leases.Lease
	for i, address := range addresses {
		gateways = append(gateways, leases.Lease{Process: int64(i + 1), Spool: segment.SpoolID(i + 1), Peer: address})
	}
	q := New(Config{
		Gateways: func() []leases.Lease { return gateways }, PeerAt: func(leases.Lease) Peer { return slowPeer{} },
		Logger: slog.New(slog.DiscardHandler),
	})
	q.review()
	return q
}

func TestSpoolsOfOneMachineCountOnce(t *testing.T) {
	for _, c := range []struct {
		addresses []string
		copies    int
	}{
		{[]string{"10.0.1.7:9091", "10.0.1.7:9092"}, 1},
		{[]string{"10.0.1.7:9091", "[::ffff:10.0.1.7]:9092", "10.0.1.8:9091"}, 2},
		{[]string{"[fd00::1]:9091", "[FD00:0::1]:9092"}, 1},
		{[]string{"box.example:9091", "Box.Example.:9092"}, 1},
		{[]string{"gateway-1:9091", "gateway-2:9091", "gateway-3:9091"}, 3},
		{[]string{"127.0.0.1:9091", "127.0.0.1:9092", "localhost:9093", "localhost:9094", "[::1]:9095", "[::1]:9096"}, 6},
	} {
		q := quorumOf(c.addresses...)
		if copies, chosen := q.Copies(), q.choose(nil, len(c.addresses)); copies != c.copies || len(chosen) != c.copies {
			t.Errorf("%v count as %d and give %d holders, want %d", c.addresses, copies, len(chosen), c.copies)
		}
	}
}

func TestHoldersThatShareAMachineAreReplaced(t *testing.T) {
	q := quorumOf("10.0.1.7:9091", "10.0.1.7:9092", "10.0.1.8:9091")
	together := segments.Segment{Holders: []segment.SpoolID{1, 2}, Copies: 2}
	apart := segments.Segment{Holders: idsOf(q.choose(q.staying(together.Holders), 2)), Copies: 2}
	if !q.lacksHolders(together) || q.lacksHolders(apart) || !slices.Equal(apart.Holders, []segment.SpoolID{1, 3}) {
		t.Errorf("lacking: %t; the new holders are %v, and lacking: %t", q.lacksHolders(together), apart.Holders, q.lacksHolders(apart))
	}
}

func TestAReadFromASlowHolderFinishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := read(t.Context(), quorumOf("gateway-1:9091").reach([]segment.SpoolID{1})[0], segment.Range{Length: 1 << 20})
		check(t, err)
	})
}

func TestASlowHolderIsWaitedForOnlyIfNothingElseCouldTakeTheWrite(t *testing.T) {
	two, three := []string{"a:9091", "b:9091"}, []string{"a:9091", "b:9091", "c:9091"}
	for name, c := range map[string]struct {
		addresses            []string
		bucketBehind, waited bool
	}{
		"the bucket keeps up": {two, false, false},
		"a spool is spare":    {three, true, false},
		"neither":             {two, true, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := quorumOf(c.addresses...)
			q.keeper.behind.Store(c.bucketBehind)
			if err := q.appendToAll(t.Context(), &open{holders: q.choose(nil, 2)}, []byte("chunk")); (err == nil) != c.waited {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}
