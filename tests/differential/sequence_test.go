//go:build compat

package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A sequence is a series of random requests. It uses names of its own, so that other sequences can run
// beside it. It tracks the state that Kafka's answers have shown, under Kafka's ids.
type sequence struct {
	*run
	*rand.Rand
	t       *testing.T
	prefix  string // Of all its names.
	main    pair
	ids     dictionary
	history []string
	marker  float64
	parted  bool // The brokers' states differ, so further answers would only show that again.

	topics    []*topic
	starts    []logStart // Where DeleteRecords has made logs start.
	retrying  bool       // The produce in flight repeats a batch.
	gaps      []place    // Where the produce in flight skips sequence numbers.
	producers []*producer
	classics  []*classicGroup
	consumers []*consumerGroup
	streams   streamsGroup
	queue     *queue
}

// A pair is one client's connections.
type pair struct{ kafka, silt *link }

// namePrefix begins the names of every sequence.
const namePrefix = "seq-"

func newSequence(t *testing.T, r *run, number int) *sequence {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begun++
	s := &sequence{
		run: r, Rand: rand.New(rand.NewPCG(r.seed, uint64(number))), t: t, prefix: fmt.Sprintf("%s%d-%d-", namePrefix, r.seed, number),
		ids: dictionary{clusterID: r.ids.clusterID, names: maps.Clone(r.ids.names), skipped: map[int64][]int16{}},
	}
	s.main = s.connect()
	return s
}

func (s *sequence) connect() pair {
	return pair{&link{t: s.t, addr: s.kafka}, &link{t: s.t, addr: s.silt}}
}

func (s *sequence) play() {
	defer func() {
		if s.t.Failed() {
			s.t.Logf("SILT_TEST_SEED=%d; the requests, with Kafka's error codes:\n%s", s.seed, strings.Join(s.history, "\n"))
		}
	}()
	// After a minute a consumer's session can end, and Silt can drop an empty group. No timer may decide an answer.
	deadline := time.Now().Add(45 * time.Second)
	s.setUpTopics()
	s.setUpProducers()
	s.setUpGroups()
	// Each sequence dwells on a few APIs, which takes it to states that an even mix would seldom reach.
	deck, theme := slices.Clone(s.deck), oneOf(s, themes...)
	for range 3 {
		deck = append(deck, slices.DeleteFunc(slices.Clone(s.deck), func(key kmsg.Key) bool { return !slices.Contains(theme, key) })...)
	}
	for step := 0; step < steps && !s.parted && time.Now().Before(deadline); step++ {
		generators[oneOf(s, deck...)].step(s)
	}
	s.tearDownTopics()
}

// An exchange is one request to both brokers.
type exchange struct {
	pair
	req             kmsg.Request
	toKafka, toSilt *flight
}

// ask sends a request to both brokers at a random version, compares their answers and returns Kafka's.
func ask[Response kmsg.Response](s *sequence, req requestFor[Response]) Response {
	return askAt(s, s.version(kmsg.Key(req.Key())), req)
}

// askAt is ask at a given version. If Kafka closes the connection, it returns a blank response and the sequence ends.
func askAt[Response kmsg.Response](s *sequence, version int16, req requestFor[Response]) Response {
	return s.finish(s.start(s.main, version, req)).(Response)
}

func (s *sequence) start(p pair, version int16, req kmsg.Request) exchange {
	req.SetVersion(version)
	req = recoded(s.t, req, kmsg.RequestForKey(req.Key())) // Without the fields that this version lacks.
	translated := recoded(s.t, req, kmsg.RequestForKey(req.Key()))
	s.ids.translate(translated)
	x := exchange{pair: p, req: req, toSilt: p.silt.send(translated)}
	if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.TransactionID != nil || req.Key() == kmsg.TxnOffsetCommit.Int16() {
		s.verifying.Lock()
		defer s.verifying.Unlock()
		x.toKafka = p.kafka.send(req)
		<-x.toKafka.done
		return x
	}
	x.toKafka = p.kafka.send(req)
	return x
}

func (s *sequence) finish(x exchange) kmsg.Response {
	s.history = append(s.history, show(x.req))
	onKafka, waited := s.whenFree(x)
	onSilt := x.silt.receive(x.toSilt)
	if s.parted {
		return orBlank(onKafka, x.req)
	}
	if onKafka == nil || onSilt == nil {
		if onKafka != nil || onSilt != nil {
			s.t.Errorf("%s\nonly one closed the connection\nKafka: %s\n Silt: %s", show(x.req), show(onKafka), show(onSilt))
		}
		s.parted = true
		return orBlank(onKafka, x.req)
	}
	codes := errorCodes(onKafka)
	s.history[len(s.history)-1] += fmt.Sprint(" ", codes)
	s.count(kmsg.Key(x.req.Key()), len(codes) == 0)
	s.ids.learn(onKafka, onSilt, waited)
	translated := recoded(s.t, onKafka, x.req.ResponseKind())
	s.ids.translate(translated)
	s.judge(x.req, translated, onSilt)
	return onKafka
}

func orBlank(resp kmsg.Response, req kmsg.Request) kmsg.Response {
	if resp == nil {
		return req.ResponseKind()
	}
	return resp
}

// whenFree asks Kafka again for as long as it is busy with a transaction's last step, or has run out of producer ids.
func (s *sequence) whenFree(x exchange) (resp kmsg.Response, concurrent bool) {
	eventually(s.t, "Kafka to be free", func() bool {
		resp = x.kafka.receive(x.toKafka)
		codes := errorCodes(resp)
		busy := slices.Contains(codes, kerr.ConcurrentTransactions.Code)
		concurrent = concurrent || busy
		if !busy && !slices.Contains(codes, kerr.CoordinatorLoadInProgress.Code) {
			return true
		}
		x.toKafka = x.kafka.send(x.req)
		return false
	})
	return resp, concurrent
}

func (s *sequence) judge(req kmsg.Request, onKafka, onSilt kmsg.Response) {
	var report []string
	for _, m := range s.compare(req, onKafka, onSilt) {
		if rule := toleranceFor(m); rule != nil {
			s.parted = s.parted || rule.parts
			continue
		}
		report = append(report, m.String())
		s.parted = s.parted || !generators[kmsg.Key(req.Key())].onlyReads
	}
	if len(report) > 0 {
		s.t.Errorf("request %d: %s\n%s", len(s.history), show(req), strings.Join(report, "\n"))
	}
}

// settle waits for Kafka to apply what its controller was asked to change.
func (s *sequence) settle() {
	s.main.kafka.awaitChanges(s.markerName(), &s.marker)
}

// markerName names what the sequence changes on Kafka alone. It lacks the sequence's prefix, so no listing of it is compared.
func (s *sequence) markerName() string {
	return namePrefix + "marker-" + strings.TrimPrefix(s.prefix, namePrefix)
}

type message interface {
	GetVersion() int16
	SetVersion(int16)
	AppendTo([]byte) []byte
	ReadFrom([]byte) error
}

// recoded copies a message into a blank one by way of its encoding.
func recoded[M message](t *testing.T, from, blank M) M {
	blank.SetVersion(from.GetVersion())
	must(t, blank.ReadFrom(from.AppendTo(nil)))
	return blank
}

func show(m interface{ Key() int16 }) string {
	if m == nil {
		return "nothing"
	}
	text, _ := json.Marshal(m) // Only a NaN could fail, and none is sent.
	return fmt.Sprintf("%s %.1500s", kmsg.NameForKey(m.Key()), strings.NewReplacer(`,"UnknownTags":{}`, "", `"`, "").Replace(string(text)))
}

func (s *sequence) version(key kmsg.Key) int16 {
	return s.between(s.versions[key].min, s.versions[key].max)
}

func (s *sequence) between(lowest, highest int16) int16 {
	return lowest + int16(s.IntN(int(highest-lowest)+1))
}

func (s *sequence) oneIn(n int) bool { return s.IntN(n) == 0 }

func oneOf[T any](s *sequence, choices ...T) T { return choices[s.IntN(len(choices))] }

// mostly returns the usual value, and now and then one of the odd ones.
func mostly[T any](s *sequence, usual T, odd ...T) T {
	if s.oneIn(14) {
		return oneOf(s, odd...)
	}
	return usual
}

// some returns one value, or sometimes none or several.
func some[T any](s *sequence, next func() T) []T {
	values := []T{}
	for range mostly(s, oneOf(s, 1, 1, 1, 2), 0, 3) {
		values = append(values, next())
	}
	return values
}

// someOf is some with values drawn from a list.
func someOf[T any](s *sequence, choices ...T) []T {
	return some(s, func() T { return oneOf(s, choices...) })
}
