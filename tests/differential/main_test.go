//go:build compat

// Package differential sends the same seeded random requests to Silt and to Apache Kafka, and compares the answers
// field by field. `make compat` runs it. SILT_TEST_SEED chooses other requests, and -run replays one sequence of them:
//
//	SILT_TEST_SEED=7 go test -tags compat ./tests/differential -run TestSiltAnswersAsKafkaDoes/sequences/12$
package differential

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/kafkatest"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	defaultSeed = "1"
	sequences   = 64
	steps       = 200 // In each sequence. A step is one request, or the few that belong together.
	minRequests = 10_000
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestSiltAnswersAsKafkaDoes(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SILT_TEST_SEED"), defaultSeed), 10, 64)
	must(t, err)
	t.Logf("SILT_TEST_SEED=%d", seed)
	r := &run{seed: seed, kafka: startKafka(t), silt: startSilt(t), tallies: map[kmsg.Key]tally{}}
	r.meetBrokers(t)
	// A sequence stops before its members' sessions can end, so on a busy machine it takes fewer steps. Later rounds make up for that.
	for round := range 3 {
		t.Run("sequences", func(t *testing.T) {
			for number := round * sequences; number < (round+1)*sequences; number++ {
				t.Run(strconv.Itoa(number), func(t *testing.T) {
					if t.Parallel(); round == 0 || r.total().sent < minRequests {
						newSequence(t, r, number).play()
					}
				})
			}
		})
		if t.Failed() || r.total().sent >= minRequests {
			break
		}
	}
	if r.begun >= sequences { // Otherwise -run has chosen some.
		r.checkReach(t)
	}
}

func startKafka(t *testing.T) (addr string) {
	kafka, err := kafkatest.Start(t.Context(), kafkatest.Config{Dir: t.TempDir(), Properties: map[string]string{
		"offsets.topic.num.partitions":                 "1",
		"transaction.state.log.num.partitions":         "1",
		"share.coordinator.state.topic.num.partitions": "1",
		// No retention, as on a Silt without a compactor.
		"log.initial.task.delay.ms":           "86400000",
		"offsets.retention.check.interval.ms": "86400000",
		// Silt's fixed limits.
		"transaction.max.timeout.ms":               "86400000",
		"group.consumer.min.session.timeout.ms":    "6000",
		"group.consumer.min.heartbeat.interval.ms": "100",
		"group.share.min.session.timeout.ms":       "6000",
		"group.share.min.heartbeat.interval.ms":    "100",
		"group.share.min.record.lock.duration.ms":  "1000",
	}})
	must(t, err)
	t.Cleanup(kafka.Stop)
	return kafka.Addr()
}

func startSilt(t *testing.T) (addr string) {
	binary, err := silttest.Build(t.TempDir())
	must(t, err)
	bucket := url.URL{Scheme: "file", Path: t.TempDir()}
	gateway, err := silttest.StartGateway(t.Context(), silttest.Config{
		Binary: binary, Postgres: pgtest.Database(t), Bucket: bucket.String(), Args: []string{"--group-initial-delay", "0"},
	})
	must(t, err)
	t.Cleanup(func() {
		gateway.Kill()
		if t.Failed() {
			t.Logf("the gateway logged:\n%s", gateway.Log())
		}
	})
	return gateway.Addr()
}

// A run is what its sequences share.
type run struct {
	seed        uint64
	kafka, silt string
	versions    map[kmsg.Key]versionRange // For each API that Silt advertises, those that both serve.
	deck        []kmsg.Key                // Each API, as often as its generator's weight.
	ids         dictionary                // Of the clusters themselves.

	// Kafka verifies concurrent transactional writes together, and picks the error code for all by the version of the first.
	verifying sync.Mutex

	mu      sync.Mutex
	begun   int
	tallies map[kmsg.Key]tally
}

type versionRange struct{ min, max int16 }

type tally struct{ sent, succeeded int }

func (r *run) meetBrokers(t *testing.T) {
	kafka, silt := &link{t: t, addr: r.kafka}, &link{t: t, addr: r.silt}
	kafka.awaitCoordinators()

	onKafka := map[int16]int16{}
	for _, api := range query(kafka, &kmsg.ApiVersionsRequest{}).ApiKeys {
		onKafka[api.ApiKey] = api.MinVersion
	}
	onKafka[kmsg.Produce.Int16()] = 3 // It advertises older ones, but does not serve them.
	r.versions = map[kmsg.Key]versionRange{}
	for _, api := range query(silt, &kmsg.ApiVersionsRequest{}).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		if generators[key].weight == 0 {
			t.Fatalf("Silt advertises %s, which has no generator", key.Name())
		}
		r.versions[key] = versionRange{max(api.MinVersion, onKafka[api.ApiKey]), api.MaxVersion}
		r.deck = append(r.deck, slices.Repeat([]kmsg.Key{key}, generators[key].weight)...)
	}

	k, s := query(kafka, &kmsg.DescribeClusterRequest{}), query(silt, &kmsg.DescribeClusterRequest{})
	r.ids = dictionary{clusterID: k.ClusterID, names: map[any]any{k.ClusterID: s.ClusterID, k.Brokers[0].Port: s.Brokers[0].Port}}
	bind(r.ids, describeTopic(kafka, offsetsTopic).TopicID, describeTopic(silt, offsetsTopic).TopicID, topicID{})
}

func (r *run) count(key kmsg.Key, succeeded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.tallies[key]
	n.sent++
	if succeeded {
		n.succeeded++
	}
	r.tallies[key] = n
}

func (r *run) total() (all tally) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.tallies {
		all.sent, all.succeeded = all.sent+n.sent, all.succeeded+n.succeeded
	}
	return all
}

// checkReach fails a run that has compared too little to mean much.
func (r *run) checkReach(t *testing.T) {
	all := r.total()
	var table string
	for _, key := range slices.Sorted(maps.Keys(r.versions)) {
		n := r.tallies[key]
		if n.sent == 0 {
			t.Errorf("no %s was compared", key.Name())
		} else if n.succeeded == 0 && !slices.Contains(needSecurity, key) {
			t.Errorf("no %s succeeded", key.Name())
		}
		table += fmt.Sprintf("\n%6d %6d %s", n.sent, n.succeeded, key.Name())
	}
	t.Logf("%d requests of %d APIs were compared, and %d succeeded:%s", all.sent, len(r.versions), all.succeeded, table)
	if all.sent < minRequests || 2*all.succeeded < all.sent {
		t.Errorf("want at least %d requests, half of them succeeding", minRequests)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
