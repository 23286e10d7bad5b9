package sink_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/wire"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/mirror/sink"
)

func TestClientsOfMirroredTopics(t *testing.T) {
	r := newRig(t)
	r.startGateway()
	r.startCompactor()
	r.Run("stories", func(t *testing.T) {
		r := *r
		r.T = t
		r.story("records keep their offsets and timestamps, also once they are merged", recordsKeepTheirOffsets)
		r.story("transactions end as they did in the source, and a promotion aborts the rest", transactionsEndAsInTheSource)
		r.story("writes are refused until the promotion", writesAreRefused)
		r.story("a consumer that is ahead of the mirror waits", consumerAheadWaits)
		r.story("retention begins with the promotion", retentionBeginsWithPromotion)
		r.story("keys are compacted up to the source's open transaction", keysAreCompacted)
		r.story("groups' offsets are copied until the group comes over", offsetsAreCopied)
		r.story("a group's offset is not copied under an open transaction", pendingOffsetsAreSpared)
		r.story("a copied offset lasts as long as the source has it, and no trace outlasts its group", copiedOffsetsLast)
	})
	wantEqual(r, "findings", r.findings(), nil)
}

// awaitMerged waits until the compactor has merged all of a topic's first partition.
func (r *rig) awaitMerged(t *journal.Topic) {
	r.eventually("the slices are merged", func() bool {
		log := r.Store.Views.Logs(t.Partitions)[0]
		if log.Err != nil || len(log.Recent) > 0 {
			return false
		}
		run := must(r.Store.Index.Locate(r.Context(), []journal.Lookup{{Partition: t.Partitions[0].ID, Log: log.Log, Offset: log.Start, Bytes: 1 << 20}}))[0]
		return len(run) > 0 && !slices.ContainsFunc(run, func(s ledger.Slice) bool { return !s.Compacted() })
	})
}

func recordsKeepTheirOffsets(r *rig) {
	const logAppendTime = 0x08
	topic := r.create("offsets", topicconfig.Overrides{"message.timestamp.type": "LogAppendTime"})
	c, stamped := r.open(topic), records(5000, "e")
	stamped.Attributes |= logAppendTime
	r.check(r.add(c, 1001, plain(990, "gone"), plain(1000, "a", "b", "c"), plain(1010, "d"), at(1011, batch.Empty(9, longAgo)), stamped.Bytes()[:70]))
	wantEqual(r, "position", must(c.Position()), sink.Position{Offset: 1020, LeaderEpoch: -1})
	r.check(r.add(c, 1001, stamped.Bytes()))
	wantEqual(r, "stored position", must(r.open(topic).Position()), sink.Position{Offset: 5001, LeaderEpoch: 7})
	for range 2 {
		r.wantLog(topic, 1001, 5001, 5001)
		wantEqual(r, "records", r.read(topic, 1001, "e"), "1001:b 1002:c 1010:d 5000:e")
		for _, record := range r.poll(r.consumer(topic, 1005), "e") {
			wantEqual(r, "timestamp and epoch", []int64{record.Timestamp.UnixMilli(), int64(record.LeaderEpoch)}, []int64{longAgo + record.Offset, -1})
		}
		found, _ := must(kadm.NewClient(r.client()).ListOffsetsAfterMilli(r.Context(), longAgo+1003, topic.Name)).Lookup(topic.Name, 0)
		wantEqual(r, "offset by time", found.Offset, 1010)
		r.awaitMerged(topic)
	}
}

func transactionsEndAsInTheSource(r *rig) {
	topic := r.create("transactions", nil)
	// The source's producer has the very id that a producer of Silt's already has.
	own := r.client(kgo.TransactionalID("own"), kgo.DefaultProduceTopic(topic.Name))
	id, _, err := own.ProducerID(r.Context())
	r.check(err)
	other, c := id+1000, r.open(topic)
	r.check(r.add(c, 0, transactional(id, 0, "aborted"), transactional(other, 1, "a")))
	r.wantLog(topic, 0, 0, 2)
	r.check(r.add(c, 0, abort(id, 2), transactional(id, 3, "b"), commit(other, 4), transactional(other, 5, "aborted"), abort(other, 6)))
	r.wantLog(topic, 0, 3, 7)
	r.check(r.add(c, 0, commit(id, 7), transactional(id, 8, "open"), plain(9, "c"), transactional(other, 10, "open")))
	r.wantLog(topic, 0, 8, 11)
	wantEqual(r, "records", r.read(topic, 0, "b"), "1:a 3:b")
	r.awaitMerged(topic)

	r.check(r.Store.Mirrors.Promote(r.Context(), topic.ID))
	r.check(own.BeginTransaction())
	r.check(own.ProduceSync(r.Context(), &kgo.Record{Key: []byte("own")}).FirstErr())
	r.check(own.EndTransaction(r.Context(), kgo.TryCommit))
	wantEqual(r, "records", r.read(topic, 0, "own"), "1:a 3:b 9:c 13:own")
}

func writesAreRefused(r *rig) {
	topic := r.create("refusals", nil)
	c, conn, admin := r.open(topic), must(wire.Dial(r.Context(), r.broker)), kadm.NewClient(r.client())
	defer conn.Close()
	r.check(r.add(c, 0, plain(0, "a")))
	produce := func() kmsg.ProduceResponseTopicPartition {
		partitions := []kmsg.ProduceRequestTopicPartition{{Records: plain(0, "own")}}
		req := kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic.Name, Partitions: partitions}}}
		return must(req.RequestWith(r.Context(), conn)).Topics[0].Partitions[0]
	}
	if p := produce(); p.ErrorCode != kerr.PolicyViolation.Code || !strings.Contains(*p.ErrorMessage, "silt mirror promote") {
		r.Fatalf("the produce got %+v", p)
	}
	// A transaction's marker would take an offset, even if it had no record.
	id, epoch, err := r.client(kgo.TransactionalID("refused")).ProducerID(r.Context())
	r.check(err)
	enrol := kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: "refused", ProducerID: id, ProducerEpoch: epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic.Name, Partitions: []int32{0}}},
	}
	r.wantError("enrol", kerr.ErrorForCode(must(enrol.RequestWith(r.Context(), conn)).Topics[0].Partitions[0].ErrorCode), kerr.PolicyViolation)
	r.wantError("grow", must(admin.UpdatePartitions(r.Context(), 2, topic.Name)).Error(), kerr.PolicyViolation)
	r.wantError("trim", must(admin.DeleteRecords(r.Context(), kadm.Offsets{topic.Name: {0: {Topic: topic.Name, At: 1}}})).Error(), kerr.PolicyViolation)
	r.wantLog(topic, 0, 1, 1)

	// The command that promotes dies after its transaction, and the gateway finishes the work.
	r.check(r.Store.Topics.Promote(r.Context(), [][16]byte{topic.ID}))
	r.wantError("a late copy", r.add(c, 0, plain(1, "late")), sink.ErrFenced)
	r.eventually("a produce is taken", func() bool { return produce().ErrorCode == 0 })
	wantEqual(r, "records", r.read(topic, 0, "own"), "0:a 1:own")
}

func consumerAheadWaits(r *rig) {
	topic := r.create("ahead", nil)
	conn := must(wire.Dial(r.Context(), r.broker))
	defer conn.Close()
	fetch := func() error {
		req := kmsg.NewFetchRequest()
		req.Version, req.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic.Name, Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: 9}}}}
		return kerr.ErrorForCode(must(req.RequestWith(r.Context(), conn)).Topics[0].Partitions[0].ErrorCode)
	}
	consumer := r.consumer(topic, 2)
	r.check(fetch())
	r.check(r.add(r.open(topic), 0, plain(0, "a", "b", "c")))
	wantEqual(r, "records", len(r.poll(consumer, "c")), 1)
	r.check(r.Store.Mirrors.Promote(r.Context(), topic.ID))
	r.eventually("the offset is out of range", func() bool { return fetch() != nil })
}

func retentionBeginsWithPromotion(r *rig) {
	var topics [2]*journal.Topic
	for i, name := range []string{"kept", "expiring"} {
		topics[i] = r.create(name, topicconfig.Overrides{"retention.ms": "1"})
		r.check(r.add(r.open(topics[i]), 0, plain(0, "a", "b")))
		r.awaitMerged(topics[i])
	}
	r.check(r.Store.Mirrors.Promote(r.Context(), topics[1].ID))
	r.eventually("the promoted topic has expired", func() bool { return r.Store.Views.Logs(topics[1].Partitions)[0].Start == 2 })
	r.wantLog(topics[0], 0, 2, 2)
	r.check(r.add(r.open(topics[0]), 1))
	r.wantLog(topics[0], 1, 2, 2)
}

func keysAreCompacted(r *rig) {
	topic := r.create("compacted", topicconfig.Overrides{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.0"})
	c := r.open(topic)
	r.check(r.add(c, 0, plain(3, "a", "b"), transactional(1, 10, "a"), commit(1, 11), transactional(1, 20, "b"), abort(1, 21), plain(30, "c")))
	r.eventually("the old record is gone", func() bool { return r.read(topic, 0, "c") == "4:b 10:a 30:c" })
	r.check(r.add(c, 0, transactional(1, 40, "a"), plain(41, "d")))
	r.awaitMerged(topic)
	r.check(r.add(c, 0, abort(1, 42), plain(50, "b"), plain(51, "e")))
	r.eventually("the next one is gone", func() bool { return r.read(topic, 0, "e") == "10:a 30:c 41:d 50:b 51:e" })
}

func offsetsAreCopied(r *rig) {
	const group = "billing"
	topic, admin := r.create("grouped", nil), kadm.NewClient(r.client())
	r.check(r.add(r.open(topic), 0, plain(0, "a", "b", "c", "d", "e", "f")))
	copyOffset := func(why string, source ledger.Offset, want int64) (left []string) {
		r.Helper()
		left = r.copyOffsets(topic, source, group)
		got, _ := must(admin.FetchOffsets(r.Context(), group)).Lookup(topic.Name, 0)
		wantEqual(r, why, got.At, want)
		return left
	}
	must(admin.FetchOffsets(r.Context(), group)) // The coordinator has read its groups by now.
	copyOffset("an offset beyond the head", 100, 6)
	r.eventually("the group is listed", func() bool {
		listed, _ := admin.ListGroups(r.Context())
		return slices.Contains(listed.Groups(), group)
	})
	copyOffset("a reset in the source", 1, 1)

	member := r.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic.Name), kgo.DisableAutoCommit())
	read := r.poll(member, "c")
	wantEqual(r, "the first offset that is read", read[0].Offset, 1)
	wantEqual(r, "groups that are left", copyOffset("under a member", 5, 1), []string{group})
	r.check(member.CommitRecords(r.Context(), read...))
	member.Close()
	copyOffset("while the member restarts", 2, 3)
	copyOffset("once the group has got further in the source", 4, 4)
	r.check(r.Store.Mirrors.Promote(r.Context(), topic.ID))
	copyOffset("after the promotion", 5, 4)
}

// copyOffsets gives the groups an offset in a topic's first partition, and returns those that were left alone.
func (r *rig) copyOffsets(t *journal.Topic, offset ledger.Offset, ids ...string) (left []string) {
	copies := groups.Copies{}
	for _, id := range ids {
		copies[id] = map[groups.TopicPartition]groups.CommittedOffset{{Topic: t.ID}: {Offset: offset}}
	}
	return must(r.Store.Mirrors.CopyOffsets(r.Context(), copies))
}

func pendingOffsetsAreSpared(r *rig) {
	const name = "pending"
	topic, client := r.create(name, nil), r.client(kgo.TransactionalID(name), kgo.TransactionTimeout(5*patience))
	id, epoch, err := client.ProducerID(r.Context())
	r.check(err)
	conn := must(wire.Dial(r.Context(), r.broker))
	defer conn.Close()
	enrol := kmsg.AddOffsetsToTxnRequest{Version: 2, TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name}
	commit := kmsg.TxnOffsetCommitRequest{
		Version: 2, TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: name,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
	}
	r.eventually("the offset is pending", func() bool {
		return must(enrol.RequestWith(r.Context(), conn)).ErrorCode == 0 && must(commit.RequestWith(r.Context(), conn)).Topics[0].Partitions[0].ErrorCode == 0
	})
	wantEqual(r, "groups that are left", r.copyOffsets(topic, 0, name, "not pending"), []string{name})
}

func copiedOffsetsLast(r *rig) {
	topic, admin := r.create("lasting", nil), kadm.NewClient(r.client())
	r.copyOffsets(topic, 0, "stays", "goes")
	r.count(`UPDATE group_offsets SET retained_from = now() - interval '6 days' WHERE topic_id = $1 RETURNING 1`, topic.ID)
	r.copyOffsets(topic, 0, "stays")
	wantEqual(r, "old offsets", r.count(`SELECT count(*) FROM group_offsets WHERE topic_id = $1 AND retained_from < now() - interval '1 day'`, topic.ID), 1)

	r.eventually("the group is deleted", func() bool {
		_, _ = admin.DeleteGroup(r.Context(), "goes") // It fails until the coordinator has found the group.
		return r.count(`SELECT count(*) FROM groups WHERE group_id = 'goes'`) == 0
	})
	r.check(r.Store.Groups.ExpireCopies(r.Context()))
	wantEqual(r, "last copies", r.count(`SELECT count(*) FROM mirror_offsets WHERE topic_id = $1`, topic.ID), 1)
}
