//go:build compat

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	strangerID = 1 << 40 // No broker has given out this producer id.
	hourMillis = 3_600_000
)

type identity struct {
	id    int64
	epoch int16
}

var nobody = identity{-1, -1}

// A producer is idempotent, and transactional if it has a name.
type producer struct {
	identity
	name     *string
	implicit bool       // It speaks KIP-890's protocol, and otherwise the older one.
	former   []identity // Its earlier ids and epochs.
	written  map[partitionID][]sent
}

type partitionID struct {
	topic topicID
	index int32
}

// sent is a batch that was stored at a producer's current epoch.
type sent struct {
	next int32 // The sequence number after it.
	raw  []byte
}

func (s *sequence) setUpProducers() {
	s.producers = []*producer{
		{identity: nobody},
		{identity: nobody, name: new(s.prefix + "older")},
		{identity: nobody, name: new(s.prefix + "newer"), implicit: true},
	}
}

func (p *producer) become(next identity) {
	if p.identity == next {
		return
	}
	if p.identity != nobody {
		p.former = append(p.former, p.identity)
	}
	p.identity, p.written = next, map[partitionID][]sent{}
}

// claim returns the id and epoch that a producer puts in a request, which are usually its true ones.
func (s *sequence) claim(p *producer) identity {
	return mostly(s, s.writer(p), identity{p.id, p.epoch + 100})
}

// writer is like claim, but never returns an epoch that is too high. After a write
// with one, Kafka would refuse the true producer's next write.
func (s *sequence) writer(p *producer) identity {
	return mostly(s, p.identity, append([]identity{{strangerID, 0}}, p.former[max(0, len(p.former)-2):]...)...)
}

// versionFor picks a version of an API that belongs to the producer's protocol.
// firstImplicit is the API's first version under KIP-890.
func (s *sequence) versionFor(p *producer, key kmsg.Key, firstImplicit int16) int16 {
	switch {
	case p.name == nil:
		return s.version(key)
	case p.implicit:
		return s.between(firstImplicit, s.versions[key].max)
	}
	return s.between(s.versions[key].min, firstImplicit-1)
}

func (s *sequence) transactor() *producer { return s.initialised(oneOf(s, s.producers[1:]...)) }

func (s *sequence) transactionalID(p *producer) string {
	return mostly(s, *p.name, *p.name, s.prefix+"unused", "")
}

func (s *sequence) initialised(p *producer) *producer {
	if p.identity == nobody {
		s.init(p, nobody, hourMillis)
	}
	return p
}

func (s *sequence) initProducerID() {
	p := oneOf(s, s.producers...)
	if s.oneIn(14) {
		p = &producer{identity: nobody, name: new("")}
	}
	expected := nobody
	if p.identity != nobody && s.oneIn(2) {
		expected = mostly(s, s.claim(p), identity{p.id, -1})
	}
	s.init(p, expected, mostly[int32](s, hourMillis, 2*hourMillis, 0, -1, 25*hourMillis))
}

func (s *sequence) init(p *producer, expected identity, timeout int32) {
	resp := ask(s, &kmsg.InitProducerIDRequest{
		TransactionalID: p.name, TransactionTimeoutMillis: timeout, ProducerID: expected.id, ProducerEpoch: expected.epoch,
	})
	if resp.ErrorCode == 0 {
		p.become(identity{resp.ProducerID, resp.ProducerEpoch})
	} else if p.name != nil && p.identity != nobody && s.main.kafka.transaction(*p.name).ProducerEpoch != p.epoch {
		s.parted = true // Kafka has aborted the transaction of the producer that was not fenced.
	}
}

func (s *sequence) produceAs(p *producer) {
	places, as := s.places(), p.identity
	if p.name != nil {
		as = s.writer(p)
		if !p.implicit && !s.oneIn(8) {
			s.enrol(p, p.identity, places)
		}
	} else if s.oneIn(20) {
		p.become(identity{p.id, p.epoch + 1})
		as = p.identity
	}
	req := &kmsg.ProduceRequest{TransactionID: p.name, Acks: -1, TimeoutMillis: timeoutMillis}
	defer func() { s.retrying, s.gaps = false, nil }()
	fresh := map[place]sent{}
	aim(&req.Topics, places, func(ask *kmsg.ProduceRequestTopicPartition, at place) {
		var next int32
		if earlier := p.written[partitionID{at.id, at.index}]; len(earlier) > 0 && as == p.identity {
			if again := oneOf(s, earlier...).raw; again != nil && s.oneIn(8) {
				ask.Records, s.retrying = again, true
				return
			}
			next = earlier[len(earlier)-1].next
			if s.oneIn(40) {
				next, s.gaps = next+7, append(s.gaps, at)
			}
		}
		b := s.batch().From(as.id, as.epoch, next)
		if p.name != nil {
			b.Attributes |= transactionalBit
		}
		ask.Records = b.Bytes()
		fresh[at] = sent{next + b.NumRecords, ask.Records}
	})
	took := stored(askAt(s, s.versionFor(p, kmsg.Produce, 12), req), places)
	if p.implicit && len(took) < len(places) {
		s.catchUp(p, "")
	}
	for _, at := range took {
		if b, ok := fresh[at]; ok && as == p.identity {
			key := partitionID{at.id, at.index}
			p.written[key] = append(p.written[key], b)
		}
	}
}

// catchUp is called after a write was refused under KIP-890. Kafka has added the write's
// partition to the transaction all the same, so catchUp has Silt add it too.
func (s *sequence) catchUp(p *producer, group string) {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch}
	for _, t := range s.main.kafka.transaction(*p.name).Topics {
		if slices.ContainsFunc(s.topics, func(known *topic) bool { return known.name == t.Topic && len(known.ends) > 0 }) {
			req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: t.Topic, Partitions: slices.Sorted(slices.Values(t.Partitions))})
		}
	}
	if group == "" && len(req.Topics) > 0 {
		askAt(s, 3, req)
	} else if group != "" && s.hasTopic(p, offsetsTopic) {
		s.enrolGroup(p.identity, *p.name, group)
	}
}

// hasTopic reports whether Kafka has a topic in a producer's transaction. Kafka lists the offsets topic there for any group.
func (s *sequence) hasTopic(p *producer, name string) bool {
	return p.name != nil && slices.ContainsFunc(s.main.kafka.transaction(*p.name).Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
		return t.Topic == name
	})
}

func (s *sequence) addPartitionsToTxn() {
	p := s.initialised(s.producers[1])
	s.enrol(p, s.claim(p), s.places())
}

func (s *sequence) enrol(p *producer, as identity, places []place) {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: s.transactionalID(p), ProducerID: as.id, ProducerEpoch: as.epoch}
	batched := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: req.TransactionalID, ProducerID: as.id, ProducerEpoch: as.epoch, VerifyOnly: s.oneIn(4),
	}
	aim(&req.Topics, places, byIndex)
	aim(&batched.Topics, places, byIndex)
	req.Transactions = append(req.Transactions, batched)
	ask(s, req)
}

func (s *sequence) addOffsetsToTxn() {
	p := s.initialised(s.producers[1])
	s.enrolGroup(s.claim(p), s.transactionalID(p), s.committer().group)
}

func (s *sequence) enrolGroup(as identity, id, group string) {
	ask(s, &kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: as.id, ProducerEpoch: as.epoch, Group: group})
}

func (s *sequence) txnOffsetCommit() {
	p, by := s.transactor(), s.committer()
	if !p.implicit && (!s.oneIn(8) || s.hasTopic(p, offsetsTopic)) {
		s.enrolGroup(p.identity, *p.name, by.group)
	}
	as := s.writer(p)
	req := &kmsg.TxnOffsetCommitRequest{
		TransactionalID: *p.name, ProducerID: as.id, ProducerEpoch: as.epoch,
		Group: by.group, Generation: by.generation, MemberID: by.member, InstanceID: by.instance,
	}
	aim(&req.Topics, s.places(), func(p *kmsg.TxnOffsetCommitRequestTopicPartition, at place) {
		p.Offset, p.Metadata = s.offset(at), s.offsetMetadata(by)
	})
	if resp := askAt(s, s.versionFor(p, kmsg.TxnOffsetCommit, 5), req); p.implicit && len(errorCodes(resp)) > 0 {
		s.catchUp(p, by.group)
	}
}

func (s *sequence) endTxn() {
	p := s.transactor()
	as := s.claim(p)
	resp := askAt(s, s.versionFor(p, kmsg.EndTxn, 5), &kmsg.EndTxnRequest{
		TransactionalID: s.transactionalID(p), ProducerID: as.id, ProducerEpoch: as.epoch, Commit: s.oneIn(2),
	})
	s.main.kafka.awaitMarkers(*p.name)
	for key, earlier := range p.written {
		// Never resend a batch in a later transaction: Kafka would refuse the batch after it.
		p.written[key] = []sent{{next: earlier[len(earlier)-1].next}}
	}
	if resp.ErrorCode == 0 && p.implicit {
		p.become(identity{resp.ProducerID, resp.ProducerEpoch})
	}
}

func (s *sequence) describeProducers() {
	req := &kmsg.DescribeProducersRequest{}
	aim(&req.Topics, s.places(), byIndex)
	ask(s, req)
}

func (s *sequence) describeTransactions() {
	ask(s, &kmsg.DescribeTransactionsRequest{TransactionalIDs: some(s, func() string { return s.transactionalID(s.transactor()) })})
}

func (s *sequence) listTransactions() {
	req := &kmsg.ListTransactionsRequest{
		DurationFilterMillis:   oneOf[int64](s, -1, -1, hourMillis),
		TransactionalIDPattern: mostly(s, oneOf(s, nil, new(""), new(".*older"), new("newer")), new("(")),
	}
	if s.oneIn(2) {
		req.StateFilters = slices.Compact(someOf(s, "Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareAbort", "ongoing"))
	}
	if s.oneIn(3) {
		req.ProducerIDFilters = some(s, func() int64 { return s.claim(s.transactor()).id })
	}
	ask(s, req)
}
