package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/testkit/wire"
)

const (
	groupTopic = "groups"

	// Both are far below the defaults, so that the servers' own time is not lost in the waiting.
	initialDelay      = 500 * time.Millisecond
	heartbeatInterval = 600 * time.Millisecond // No divisor of assignmentInterval, or a heartbeat would race its end.

	assignmentInterval = time.Second // Both systems' default.
	sessionTimeout     = 45 * time.Second
	rebalanceTimeout   = time.Minute
)

// groups is the workload of a large group that forms and then loses a member, under each protocol.
type groups struct{ members int }

func (w groups) String() string {
	return fmt.Sprintf("A group of %d members on as many partitions: a heartbeat every %v, an initial delay of %v",
		w.members, heartbeatInterval, initialDelay)
}

func (groups) layout() layout {
	return layout{
		columns: []column{{"classic forms, ms", 0}, {"settles, ms", 0}, {"KIP-848 forms, ms", 0}, {"settles, ms", 0}},
		notes: "Members join, and send heartbeats, evenly spread over the interval. " +
			"A group has formed, or settled after one left, when all share an epoch and each partition has one owner.",
	}
}

func (w groups) prepare(ctx context.Context, sys system) error {
	return createTopic(ctx, sys.addr(), groupTopic, int32(w.members))
}

func (w groups) run(ctx context.Context, sys system, name string) (round, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(sys.addr()))
	if err != nil {
		return round{}, err
	}
	defer client.Close()
	topic, err := topicID(ctx, kadm.NewClient(client), groupTopic)
	if err != nil {
		return round{}, err
	}

	var r round
	for _, p := range []struct {
		group string
		speak func(*member) protocol
	}{
		{name + "-classic", func(m *member) protocol { return &classic{member: m, partitions: int32(w.members)} }},
		{name + "-848", func(m *member) protocol { return &kip848{member: m, topic: topic} }},
	} {
		if err := prepareGroup(ctx, client, p.group); err != nil {
			return round{}, fmt.Errorf("prepare group %s: %w", p.group, err)
		}
		figures, err := w.runGroup(ctx, sys.addr(), p.group, p.speak)
		if err != nil {
			return round{}, fmt.Errorf("group %s: %w", p.group, err)
		}
		r.figures = append(r.figures, figures...)
	}
	return r, nil
}

// runGroup returns the milliseconds that a group took to form, and to settle after a member left.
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
		context.AfterFunc(ctx, func() { conn.Close() }) // Only this interrupts a request.
		members[i] = &member{conn: conn, group: group, roster: roster, quit: make(chan struct{})}
	}

	began := time.Now()
	for i, m := range members {
		phase := heartbeatInterval * time.Duration(i) / time.Duration(len(members))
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
	// Any sooner, and the next assignment would be held back by the last.
	if err := sleep(ctx, assignmentInterval); err != nil {
		return nil, err
	}
	left := time.Now()
	close(members[0].quit)
	settled, err := roster.awaitStable(ctx, len(members)-1)
	if err != nil {
		return nil, fmt.Errorf("settle: %w", err)
	}
	// Members that merely vanished would expire during a later round.
	for _, m := range members[1:] {
		close(m.quit)
	}
	return []float64{float64(formed.Sub(began).Milliseconds()), float64(settled.Sub(left).Milliseconds())}, nil
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
