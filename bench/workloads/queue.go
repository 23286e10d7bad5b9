package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/groupadmin"
	"github.com/silt/silt/internal/load"
)

const (
	queueTopic      = "queue"
	queuePartitions = 4
	// queueFetchWait is short because a member's last acknowledgements queue behind a fetch that finds nothing, and are timed.
	queueFetchWait = 50 * time.Millisecond
)

// queue is the workload of a share group that works off a backlog, with as many members as partitions.
type queue struct {
	backlog stream
	groups  []shareMembers // One for each round that is still to come.
}

func queueContest(f Flags) contest {
	backlog := stream{partitions: queuePartitions, records: f.records(gib)}
	mostRounds := *cmp.Or(f.Warmups, new(jvmWarmups)) + f.Rounds
	working := func(e entrant) entrant { return e.doing("", &queue{backlog, make([]shareMembers, mostRounds)}) }
	return versus(&queue{backlog: backlog}, 2, working(oneGateway), working(oneBroker))
}

func (w *queue) String() string {
	return fmt.Sprintf("%d members of a share group take and accept a backlog of %s records of %s from %[1]d partitions",
		queuePartitions, humanize.Comma(w.backlog.records.Count), humanize.IBytes(uint64(w.backlog.records.ValueBytes)))
}

func (*queue) layout() report.Layout {
	return report.Layout{
		Columns: []report.Column{{Title: "records/s", Decimals: 0}, {Title: "CPU s per million records", Decimals: 2}},
		Notes:   "Each record must come once, and the group must have no lag afterwards. CPU is the servers' alone.",
	}
}

// prepare forms the groups of all rounds at once, because each takes a heartbeat or two to spread its partitions.
func (w *queue) prepare(ctx context.Context, sys rig.System) error {
	if err := createTopic(ctx, sys.Addr(), queueTopic, queuePartitions); err != nil {
		return err
	}
	if err := w.backlog.transfer(ctx, sys.Addr(), queueTopic, false); err != nil {
		return err
	}
	var joining errgroup.Group
	for i := range w.groups {
		joining.Go(func() error {
			return w.groups[i].join(ctx, sys.Addr(), fmt.Sprint("workers-", i), queuePartitions, kgo.FetchMaxWait(queueFetchWait))
		})
	}
	return joining.Wait()
}

func (w *queue) finish() {
	for _, members := range w.groups {
		members.leave()
	}
}

func (w *queue) run(ctx context.Context, sys rig.System, _ string) (report.Round, error) {
	members := w.groups[0]
	w.groups = w.groups[1:]
	defer members.leave()
	var elapsed time.Duration
	count := float64(w.backlog.records.Count)
	r, err := metered(sys, func() error {
		defer func(began time.Time) { elapsed = time.Since(began) }(time.Now())
		return w.drain(ctx, members.clients)
	}, func(c rig.Cost) []float64 { return []float64{c.CPUSeconds / count * 1e6} })
	if err != nil {
		return r, err
	}
	r.Figures = append([]float64{count / elapsed.Seconds()}, r.Figures...)
	admin := kadm.NewClient(members.clients[0])
	return r, rig.Await(ctx, func() error { return groupadmin.CheckDrained(ctx, admin, members.group, queueTopic) })
}

// drain returns once every record has come, and every acknowledgement has been answered.
func (w *queue) drain(ctx context.Context, members []*kgo.Client) error {
	g, ctx := errgroup.WithContext(ctx)
	taking, allTaken := context.WithCancel(ctx)
	defer allTaken()
	var mu sync.Mutex
	checker := load.NewChecker(w.backlog.records) // A partition has one member, which releases nothing, so its records come in order.
	check := func(fetches kgo.Fetches) (err error) {
		mu.Lock()
		defer mu.Unlock()
		fetches.EachRecord(func(r *kgo.Record) { err = cmp.Or(err, checker.Check(r)) })
		if checker.Read == w.backlog.records.Count {
			allTaken()
		}
		return err
	}
	for _, member := range members {
		g.Go(func() error {
			member.ResumeFetchTopics(queueTopic)
			for {
				fetches := member.PollFetches(taking)
				if errors.Is(fetches.Err0(), context.Canceled) {
					return member.FlushAcks(ctx)
				}
				if err := cmp.Or(fetches.Err(), check(fetches)); err != nil {
					return err
				}
				member.MarkAcks(kgo.AckAccept)
			}
		})
	}
	return cmp.Or(g.Wait(), checker.Finish(w.backlog.records.Count))
}

// shareMembers are the clients of one share group.
type shareMembers struct {
	group   string
	clients []*kgo.Client
}

// join starts members whose fetches are paused, and returns once the partitions are spread over all of them.
func (ms *shareMembers) join(ctx context.Context, addr, group string, count int, options ...kgo.Opt) error {
	ms.group = group
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := groupadmin.Configure(ctx, client, group, map[string]string{"share.auto.offset.reset": "earliest"}); err != nil {
		return err
	}
	for range count {
		member, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.ShareGroup(group))...)
		if err != nil {
			return err
		}
		ms.clients = append(ms.clients, member)
		member.PauseFetchTopics(queueTopic)
		member.AddConsumeTopics(queueTopic)
	}
	return rig.Await(ctx, func() error {
		counts, err := groupadmin.ShareAssignments(ctx, kadm.NewClient(client), group)
		if err == nil && !slices.Equal(counts, slices.Repeat([]int{1}, count)) {
			err = fmt.Errorf("the members have %v partitions", counts)
		}
		return err
	})
}

func (ms *shareMembers) leave() {
	var leaving sync.WaitGroup
	for _, member := range ms.clients {
		leaving.Go(member.Close)
	}
	leaving.Wait()
}
