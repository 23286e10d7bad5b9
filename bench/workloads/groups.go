package workloads

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/testkit/wire"
)

const (
	groupTopic = "groups"

	assignmentInterval = time.Second // The least time between two assignments, by default in both Silt and Kafka.
	sessionTimeout     = 45 * time.Second
	rebalanceTimeout   = time.Minute
)

// groups is the workload of a large group that forms and then loses a member, under each protocol.
type groups struct{ members int }

func (w groups) String() string {
	return fmt.Sprintf("A group of %d members on as many partitions: a heartbeat every %v, an initial delay of %v",
		w.members, rig.HeartbeatInterval, rig.InitialDelay)
}

func (groups) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "classic forms, ms", Decimals: 0}, {Title: "settles, ms", Decimals: 0}, {Title: "KIP-848 forms, ms", Decimals: 0}, {Title: "settles, ms", Decimals: 0}},
		Notes: "Members join, and send heartbeats, evenly spread over the interval. " +
			"A group has formed, or settled after one left, when all share an epoch and each partition has one owner.",
	}
}

func (w groups) prepare(ctx context.Context, sys rig.System) error {
	return createTopic(ctx, sys.Addr(), groupTopic, int32(w.members))
}

func (w groups) run(ctx context.Context, sys rig.System, name string) (report.Round, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(sys.Addr()))
	if err != nil {
		return report.Round{}, err
	}
	defer client.Close()
	topic, err := topicID(ctx, kadm.NewClient(client), groupTopic)
	if err != nil {
		return report.Round{}, err
	}

	var r report.Round
	for _, p := range []struct {
		group string
		speak func(*member) protocol
	}{
		{name + "-classic", func(m *member) protocol { return &classic{member: m, partitions: int32(w.members)} }},
		{name + "-848", func(m *member) protocol { return &kip848{member: m, topic: topic} }},
	} {
		if err := prepareGroup(ctx, client, p.group); err != nil {
			return report.Round{}, fmt.Errorf("prepare group %s: %w", p.group, err)
		}
		figures, err := w.runGroup(ctx, sys.Addr(), p.group, p.speak)
		if err != nil {
			return report.Round{}, fmt.Errorf("group %s: %w", p.group, err)
		}
		r.Figures = append(r.Figures, figures...)
	}
	return r, nil
}

// runGroup returns the milliseconds that a group took to form, and to become stable again after a member left.
func (w groups) runGroup(ctx context.Context, addr, group string, speak func(*member) protocol) ([]float64, error) {
	g, ctx := errgroup.WithContext(ctx)
	roster := newRoster(w.members)
	members := make([]*member, w.members)
	for i := range members {
		conn, err := wire.Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		context.AfterFunc(ctx, func() { conn.Close() }) // Only closing the connection interrupts a request.
		members[i] = &member{conn: conn, group: group, roster: roster, quit: make(chan struct{})}
	}

	began := time.Now()
	for i, m := range members {
		phase := rig.HeartbeatInterval * time.Duration(i) / time.Duration(len(members))
		g.Go(func() error { return m.run(ctx, speak(m), began.Add(phase)) })
	}
	var figures []float64
	g.Go(func() (err error) {
		figures, err = direct(ctx, members, roster, began)
		return err
	})
	err := g.Wait()
	return figures, err
}

// direct times the group, and tells its members when to leave.
func direct(ctx context.Context, members []*member, roster *roster, began time.Time) ([]float64, error) {
	formed, err := roster.awaitStable(ctx, len(members))
	if err != nil {
		return nil, fmt.Errorf("form: %w", err)
	}
	// If a member left any sooner, the server would hold the next assignment back until the interval had passed.
	if err := rig.Sleep(ctx, assignmentInterval); err != nil {
		return nil, err
	}
	left := time.Now()
	close(members[0].quit)
	stableAgain, err := roster.awaitStable(ctx, len(members)-1)
	if err != nil {
		return nil, fmt.Errorf("settle: %w", err)
	}
	// Have the others leave too. If they only disconnected, their sessions would expire during a later round and disturb it.
	for _, m := range members[1:] {
		close(m.quit)
	}
	return []float64{float64(formed.Sub(began).Milliseconds()), float64(stableAgain.Sub(left).Milliseconds())}, nil
}
