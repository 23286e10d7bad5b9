//go:build compat

package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/groupadmin"
	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

// shareWorkers are the programs that tests/clients/franz-go-worker describes.
var shareWorkers = map[string]func(*cluster) driver{
	"franz-go":        func(c *cluster) driver { return c.goDriver("franz-go-worker") },
	"java":            func(c *cluster) driver { return c.javaProgram(kafkatest.Current, "Worker") },
	"confluent-kafka": func(c *cluster) driver { return c.pythonScript("confluent-kafka-2.16.2", "confluent-kafka-worker.py") },
}

func TestShareConsumersAcceptReleaseAndReject(t *testing.T) {
	c := newCluster(t)
	brokers := addresses(c.startAll(3))
	var libraries sync.WaitGroup
	for name, build := range shareWorkers {
		libraries.Go(func() {
			t.Run(name, func(t *testing.T) {
				c := c.within(t)
				c.workOffQueue(brokers, build(c))
			})
		})
	}
	libraries.Wait()
}

// workOffQueue has two members share one partition. The topic and the group have the driver's name.
func (c *cluster) workOffQueue(brokers []string, d driver) {
	t, client, deadLetters := c.t, c.dial(brokers, kgo.DefaultProduceTopic(d.name)), "dlq."+d.name
	admin := kadm.NewClient(client)
	c.createTopics(client, 1, d.name)
	_, err := admin.CreateTopic(c.ctx, 1, -1, map[string]*string{"errors.deadletterqueue.group.enable": new("true")}, deadLetters)
	must(t, err)
	must(t, groupadmin.Configure(c.ctx, client, d.name, map[string]string{
		"share.auto.offset.reset": "earliest", "share.delivery.count.limit": "2", "share.isolation.level": "read_committed",
		"share.heartbeat.interval.ms":       "500",
		"errors.deadletterqueue.topic.name": deadLetters, "errors.deadletterqueue.copy.record.enable": "true",
	}))
	var workers []*child.Process
	for range 2 {
		workers = append(workers, c.background("worker", d.command(strings.Join(brokers, ","), d.name, d.name)))
	}
	await := func(what string, happened func() bool) {
		c.eventually(what, func() bool {
			if slices.ContainsFunc(workers, (*child.Process).Ended) {
				t.Fatal("a worker has ended")
			}
			return happened()
		})
	}
	await("both members to have the partition", func() bool {
		counts, _ := groupadmin.ShareAssignments(c.ctx, admin, d.name)
		return slices.Equal(counts, []int{1, 1})
	})

	sent := c.sendInTransactions(brokers, d.name)
	for n := 2; n < 8; n++ {
		must(t, client.ProduceSync(c.ctx, jobsOf(n)...).FirstErr())
		sent.expect(jobsOf(n))
	}
	await("the queue to be empty", func() bool { return groupadmin.CheckDrained(c.ctx, admin, d.name, d.name) == nil })
	var printed []string
	for _, worker := range workers {
		must(t, worker.Stop(waitTimeout))
		printed = append(printed, regexp.MustCompile(`(?m)^\w+-\d+\t\d+$`).FindAllString(worker.Log(), -1)...)
	}
	wantSame(t, sorted(strings.Fields(valueLines(c.readFrom(brokers, deadLetters, kgo.ReadCommitted()).toEnd()))), sorted(sent.givenUp))
	wantSame(t, sorted(printed), sorted(sent.deliveries))
	counts, err := groupadmin.ShareAssignments(c.ctx, admin, d.name)
	if err != nil || len(counts) > 0 {
		t.Errorf("%d members have not left (%v)", len(counts), err)
	}
}

// jobs is what must come of the jobs that have been sent.
type jobs struct {
	deliveries []string // The lines that the workers print.
	givenUp    []string
}

// jobsOf returns one job of each kind, with a number.
func jobsOf(n int) (records []*kgo.Record) {
	for _, order := range []string{"accept", "retry", "reject", "release"} {
		records = append(records, kgo.StringRecord(fmt.Sprint(order, "-", n)))
	}
	return records
}

func (j *jobs) expect(records []*kgo.Record) {
	for _, r := range records {
		job := string(r.Value)
		order, _, _ := strings.Cut(job, "-")
		j.deliveries = append(j.deliveries, job+"\t1")
		if order == "retry" || order == "release" {
			j.deliveries = append(j.deliveries, job+"\t2")
		}
		if order == "reject" || order == "release" {
			j.givenUp = append(j.givenUp, job)
		}
	}
}

// sendInTransactions aborts one round of jobs, and commits another.
func (c *cluster) sendInTransactions(brokers []string, topic string) (sent jobs) {
	producer := c.dial(brokers, kgo.TransactionalID(topic), kgo.DefaultProduceTopic(topic))
	for n, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(c.t, producer.BeginTransaction())
		must(c.t, producer.ProduceSync(c.ctx, jobsOf(n)...).FirstErr())
		must(c.t, producer.EndTransaction(c.ctx, end))
	}
	sent.expect(jobsOf(1))
	return sent
}
