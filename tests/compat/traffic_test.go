//go:build compat

package compat

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	// Each of the two producers has this many partitions to itself.
	producerPartitions = 4
	roundPace          = 100 * time.Millisecond
)

// maxRoundsAhead is how far each producer may be fed beyond what the consumer has read. The idempotent one gets enough
// to have several requests in flight. The transactional one takes one round at a time anyway.
var maxRoundsAhead = [2]int64{8, 2}

// Traffic is one library's idempotent producer, transactional producer and group consumer, on a topic of their own.
// A round is one record to each of a producer's partitions, and holds its own number, so a loss, a repeat or a swap
// shows at once. An error that reaches the application ends its process, and so fails the test.
type traffic struct {
	*cluster
	topic     string
	producers [2]*child.Process
	consumer  *child.Process

	fed      [2]atomic.Int64 // Rounds, by producer.
	read     [2 * producerPartitions]atomic.Int64
	goal     [2]int64
	fault    atomic.Pointer[string]
	stopFeed func()
}

func (c *cluster) startTraffic(d driver, gateways []*silttest.Gateway) *traffic {
	c.t.Helper()
	tr := &traffic{cluster: c, topic: d.name}
	c.createTopics(c.connect(gateways), int32(len(tr.read)), tr.topic)
	where := []string{"--brokers", strings.Join(addresses(gateways), ","), "--topic", tr.topic}

	feeding, cancel := context.WithCancel(c.ctx)
	var feeders sync.WaitGroup
	tr.stopFeed = func() {
		cancel()
		feeders.Wait()
	}
	for i, args := range [][]string{{"produce"}, {"produce", "--transactional-id", tr.topic}} {
		cmd := d.command(append(args, where...)...)
		input, err := cmd.StdinPipe()
		must(c.t, err)
		tr.producers[i] = c.background(fmt.Sprint(d.name, " ", args), cmd)
		feeders.Go(func() { tr.feed(feeding, i, input) })
	}
	c.t.Cleanup(func() {
		tr.stopFeed()
		c.t.Logf("%s read %s", tr.topic, tr)
	})

	cmd := d.command(append([]string{"consume", "--group", tr.topic}, where...)...)
	output, printed, err := os.Pipe()
	must(c.t, err)
	defer printed.Close()
	cmd.Stdout = printed
	tr.consumer = c.background(d.name+" consumer", cmd)
	go tr.check(output) // It ends with the consumer.
	return tr
}

func (tr *traffic) feed(ctx context.Context, producer int, input io.WriteCloser) {
	defer input.Close()
	for ; ctx.Err() == nil; time.Sleep(roundPace) {
		round := tr.fed[producer].Load()
		if round >= tr.roundsRead(producer)+maxRoundsAhead[producer] {
			continue
		}
		var lines strings.Builder
		for i := range producerPartitions {
			fmt.Fprintf(&lines, "%d\t%d\n", producer*producerPartitions+i, round)
		}
		if _, err := fmt.Fprintln(input, lines.String()); err != nil {
			return
		}
		tr.fed[producer].Add(1)
	}
}

func (tr *traffic) check(output io.ReadCloser) {
	defer output.Close()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var partition uint
		var round int64
		_, err := fmt.Sscan(lines.Text(), &partition, &round)
		if err != nil || partition >= uint(len(tr.read)) || !tr.read[partition].CompareAndSwap(round, round+1) {
			tr.fault.CompareAndSwap(nil, new(fmt.Sprintf("the consumer printed %q after %s", lines.Text(), tr)))
		}
	}
}

func (tr *traffic) String() string {
	return fmt.Sprintf("%d of %d plain and %d of %d transactional rounds", tr.roundsRead(0), tr.fed[0].Load(), tr.roundsRead(1), tr.fed[1].Load())
}

func (tr *traffic) roundsRead(producer int) int64 {
	least := tr.read[producer*producerPartitions].Load()
	for i := range producerPartitions {
		least = min(least, tr.read[producer*producerPartitions+i].Load())
	}
	return least
}

// setGoal sets each producer's goal to the rounds that it has been fed so far, plus more.
func (tr *traffic) setGoal(more int64) {
	tr.goal = [2]int64{tr.fed[0].Load() + more, tr.fed[1].Load() + more}
}

// awaitGoal waits until the consumer has reached the goal, and fails if one of the processes ends.
func (tr *traffic) awaitGoal(what string, running ...*child.Process) {
	tr.t.Helper()
	tr.eventually(tr.topic+" "+what, func() bool {
		if fault := tr.fault.Load(); fault != nil {
			tr.t.Fatalf("%s: %s", tr.topic, *fault)
		}
		for _, process := range running {
			if process.Ended() {
				tr.t.Fatalf("a process of %s ended after %s", tr.topic, tr)
			}
		}
		return tr.roundsRead(0) >= tr.goal[0] && tr.roundsRead(1) >= tr.goal[1]
	})
}

// finish ends the producers, and checks that the topic has nothing after what the consumer has read.
func (tr *traffic) finish(gateways []*silttest.Gateway) {
	tr.t.Helper()
	tr.stopFeed()
	for _, producer := range tr.producers {
		must(tr.t, producer.StopWith(0, waitTimeout)) // No signal: the end of its input stops it.
	}
	tr.setGoal(0)
	tr.awaitGoal("to end", tr.consumer)
	ends, err := kadm.NewClient(tr.connect(gateways)).ListEndOffsets(tr.ctx, tr.topic)
	must(tr.t, err)
	must(tr.t, ends.Error())
	// A transactional round takes two offsets, with its marker.
	want := [2]int64{tr.fed[0].Load(), 2 * tr.fed[1].Load()}
	for partition := range int32(len(tr.read)) {
		if got, want := ends[tr.topic][partition].Offset, want[partition/producerPartitions]; got != want {
			tr.t.Errorf("partition %d of %s ends at %d, want %d", partition, tr.topic, got, want)
		}
	}
}
