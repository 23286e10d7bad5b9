//go:build chaos && linux

package chaos

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

// A javaLog turns what Workload.java prints into history.
type javaLog struct {
	done    map[string]*atomic.Int64
	tenures map[javaClaim]*history.Tenure
	counted map[*history.Tenure]int
	epoch   time.Duration // When the run began, by the clock of System.nanoTime.
}

type javaClaim struct {
	member string
	history.Partition
}

// hireJava starts a JVM that has some workers of a crew.
func (w *workload) hireJava(c *crew, role string, names ...string) {
	var now unix.Timespec
	must(w.t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	log := javaLog{
		done: map[string]*atomic.Int64{}, tenures: map[javaClaim]*history.Tenure{}, counted: map[*history.Tenure]int{},
		epoch: time.Duration(now.Nano()) - w.now(),
	}
	for _, name := range names {
		hired := &worker{name: name}
		w.workers, log.done[name] = append(w.workers, hired), &hired.done
	}

	cmd := kafkatest.Tool(c.lasting, "Workload.java", append([]string{strings.Join(w.seeds, ","), role}, names...)...)
	cmd.Env = append(os.Environ(), "JDK_JAVA_OPTIONS=-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1")
	input, err := cmd.StdinPipe()
	must(w.t, err)
	events, output, err := os.Pipe()
	must(w.t, err)
	cmd.Stdout = output
	jvm, err := child.Start(cmd)
	must(w.t, err)
	must(w.t, output.Close())
	context.AfterFunc(c.working, func() { _ = input.Close() }) // It is closed already if the JVM has ended.

	c.running.Go(func() {
		defer events.Close()
		// A line that a kill has cut short is left out.
		for lines := bufio.NewReader(events); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				break
			}
			if fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); fields[0] == "ended" {
				w.excuse(fields[1], errors.New(fields[2]))
			} else {
				w.record(func(h *history.History) { log.apply(h, w.anomalies, fields) })
			}
		}
		jvm.Kill()
		if c.working.Err() == nil {
			w.anomaly(history.ClientError, "the JVM that is to %s has ended:\n%s", role, jvm.Log())
		}
		if err := os.WriteFile(filepath.Join(w.logs, "java-"+role+".log"), []byte(jvm.Log()), 0o600); err != nil {
			w.t.Error(err)
		}
	})
}

func (l *javaLog) apply(h *history.History, found history.Anomalies, fields []string) {
	event, name, args := fields[0], fields[1], fields[2:]
	number := func(i int) int {
		n, err := strconv.Atoi(args[i])
		if err != nil {
			panic(err) // The two programs disagree.
		}
		return n
	}
	partition := func(i int) history.Partition { return history.Partition{Topic: args[i], Index: int32(number(i + 1))} }
	moment := func(i int) time.Duration { return time.Duration(number(i)) - l.epoch }
	switch event {
	case "sent":
		h.Writes[history.ID{Producer: name, Number: number(0)}] = &history.Write{
			Place: history.Place{Partition: partition(1)}, Key: args[3], Idempotent: true, Transaction: number(4), Sent: moment(5),
		}
	case "acknowledged":
		write := h.Writes[history.ID{Producer: name, Number: number(0)}]
		write.Offset, write.Acknowledged, write.Answered = int64(number(1)), true, moment(2)
		if write.Transaction == 0 {
			l.done[name].Add(1)
		}
	case "aborted":
		h.Transactions[number(0)], h.Timelines[number(0)] = history.Aborted, &history.Transaction{Began: moment(1)}
	case "committing":
		h.Transactions[number(0)] = history.Unknown
		h.Timelines[number(0)].Identity = history.Identity{Producer: int64(number(1)), Epoch: int16(number(2))}
	case "committed":
		h.Transactions[number(0)], h.Timelines[number(0)].Confirmed = history.Committed, moment(2)
		l.done[name].Add(int64(number(1)))
	case "assigned":
		tenure := &history.Tenure{Group: args[0], Member: name, Partition: partition(1)}
		h.Tenures, l.tenures[javaClaim{name, partition(1)}] = append(h.Tenures, tenure), tenure
	case "read":
		tenure := l.tenures[javaClaim{name, partition(0)}]
		tenure.Reads = append(tenure.Reads, entryOf(&kgo.Record{Offset: int64(number(2)), Value: []byte(args[3])}))
	case "kept":
		tenure := l.tenures[javaClaim{name, partition(0)}]
		tenure.Commits = append(tenure.Commits, history.Exchange{Offset: int64(number(2)), Began: moment(3), Ended: moment(4)})
		l.done[name].Add(int64(len(tenure.Reads) - l.counted[tenure]))
		l.counted[tenure] = len(tenure.Reads)
	default:
		found.Add(history.ClientError, "%s %s: %s", name, event, args)
	}
}
