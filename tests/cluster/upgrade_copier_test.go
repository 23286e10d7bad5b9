//go:build chaos

package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	copiesTopic  = "copies"
	copiersGroup = "copiers"
)

// A copier is a group's member that copies a load to another topic in transactions, and aborts every fourth of them.
// It starts again if it cannot reach a gateway, as an application would. Any other failure stops the load, as its cause.
type copier struct {
	*load
	seed  string
	admin *kadm.Client
	halt  func()
}

func (g gateway) startCopier(l *load) *copier {
	g.t.Helper()
	g.connect().createTopic(copiesTopic, loadPartitions)
	ctx, cancel := context.WithCancel(l.running)
	var running sync.WaitGroup
	c := &copier{load: l, seed: g.Addr(), admin: kadm.NewClient(g.newFranz()), halt: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for ctx.Err() == nil {
			err := c.runSession(ctx)
			if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
				g.t.Log("the copier starts again:", err)
			} else if ctx.Err() == nil {
				l.stop(fmt.Errorf("copy: %w", err))
			}
		}
	})
	g.t.Cleanup(c.halt)
	c.awaitProgress()
	return c
}

func (c *copier) runSession(ctx context.Context) error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(c.seed), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.ConsumerGroup(copiersGroup), kgo.InstanceID("copier"), kgo.ConsumeTopics(loadTopic), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.TransactionalID("copier"), kgo.DefaultProduceTopic(copiesTopic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)
	if err != nil {
		return err
	}
	defer session.Close()
	// This aborts the last session's transaction, whose pending offsets would keep this one from consuming.
	_, _, err = session.Client().ProducerID(ctx)
	for n := 1; err == nil; n++ {
		err = copyOnce(ctx, session, n%4 != 0)
	}
	return err
}

func copyOnce(ctx context.Context, session *kgo.GroupTransactSession, commit bool) error {
	fetches := session.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return err
	}
	if err := session.Begin(); err != nil {
		return err
	}
	sent := kgo.AbortingFirstErrPromise(session.Client())
	for r := range fetches.RecordsAll() {
		session.Produce(ctx, &kgo.Record{Partition: r.Partition, Value: r.Value}, sent.Promise())
	}
	if err := sent.Err(); err != nil {
		return err
	}
	_, err := session.End(ctx, kgo.TransactionEndTry(commit))
	return err
}

// awaitProgress waits until records that were sent after this call have been consumed and copied.
func (c *copier) awaitProgress() {
	c.t.Helper()
	c.load.awaitProgress()
	c.awaitCopied(c.sent.Load())
}

func (c *copier) awaitCopied(n int64) {
	c.t.Helper()
	eventually(c.t, "the copier", func() bool {
		must(c.t, context.Cause(c.running))
		offsets, _ := c.admin.FetchOffsets(c.running, copiersGroup) // A failure counts as no progress.
		var copied int64
		offsets.Each(func(o kadm.OffsetResponse) { copied += o.At })
		return copied >= n
	})
}

// finish stops the copier once it has copied all of a finished load.
func (c *copier) finish() {
	c.t.Helper()
	c.awaitCopied(c.sent.Load())
	c.halt()
}

// wantCopiedOnce checks that the committed copies are exactly a finished load, and that the copier's offsets are at the load's end.
func (g gateway) wantCopiedOnce(l *load) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), waitTimeout)
	defer cancel()
	client := g.newFranz(kgo.ConsumeTopics(copiesTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	var next, unread [loadPartitions]int64
	for index := range int32(loadPartitions) {
		unread[index] = int64(g.connect().head(partition{copiesTopic, index}))
	}
	for heads := unread; unread != [loadPartitions]int64{}; {
		fetches := client.PollFetches(ctx)
		must(g.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			unread[r.Partition] = heads[r.Partition] - r.Offset - 1
			if !r.Attrs.IsControl() {
				want(g.t, "a copy", string(r.Value), strconv.FormatInt(next[r.Partition], 10))
				next[r.Partition]++
			}
		}
	}
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, copiersGroup)
	must(g.t, err)
	var copies int64
	for index, n := range next {
		want(g.t, "the copier's offset", offsets[loadTopic][int32(index)].At, n)
		copies += n
	}
	want(g.t, "copies", copies, l.sent.Load())
}
