package meter

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/internal/traffic"
	"github.com/silt/silt/metadata/leases"
)

const (
	// answerTimeout is how long a report waits for the other gateways.
	answerTimeout = time.Second
	// maxGathering is how many reports of the cluster a gateway makes at a time. Further ones wait.
	maxGathering = 4
)

// An AskFunc gets one gateway's report.
type AskFunc func(context.Context, leases.Lease, traffic.Query) (*traffic.Report, error)

// A Cluster adds up the traffic of all live gateways.
type Cluster struct {
	gateways func() []leases.Lease
	ask      AskFunc
	turns    *semaphore.Weighted
}

// NewCluster returns a Cluster that asks each of the gateways, its own included.
func NewCluster(gateways func() []leases.Lease, ask AskFunc) *Cluster {
	return &Cluster{gateways: gateways, ask: ask, turns: semaphore.NewWeighted(maxGathering)}
}

// Report answers a valid query. Topics that are not visible count among the others. It fails only if ctx ends.
func (c *Cluster) Report(ctx context.Context, q traffic.Query, visible func(topic string) bool) (*traffic.Report, error) {
	if err := c.turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turns.Release(1)
	// End slow calls by cancelling them. After a deadline, the peer client would avoid that gateway for reads and writes too.
	asking, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer time.AfterFunc(answerTimeout, cancel).Stop()

	// A row that leads in the cluster need not lead on each gateway, so ask for more than will be shown.
	wide, gateways := q, c.gateways()
	wide.Rows = traffic.MaxRows
	reports, errs := make([]*traffic.Report, len(gateways)), make([]error, len(gateways))
	var calls sync.WaitGroup
	for i, g := range gateways {
		calls.Go(func() { reports[i], errs[i] = c.ask(asking, g, wide) })
	}
	calls.Wait()

	sum := &traffic.Report{Missing: []traffic.Missing{}}
	for i, g := range gateways {
		switch {
		case errs[i] == nil:
			sum.Add(reports[i])
		case errors.Is(errs[i], peer.ErrRefused):
			sum.Missing = append(sum.Missing, traffic.Missing{Gateway: g.NodeID, Reason: "runs an older release"})
		default:
			sum.Missing = append(sum.Missing, traffic.Missing{Gateway: g.NodeID, Reason: "did not answer"})
		}
	}
	sum.Topics.Hide(func(row *traffic.Row) bool { return !visible(row.Topic) })
	sum.Top(q)
	return sum, nil
}
