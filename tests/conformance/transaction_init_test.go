package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestApiVersionsAnnouncesTransactionVersion2(t *testing.T) {
	forEachVersion(t, kmsg.ApiVersions, func(t *testing.T, c *client, version int16) {
		resp := ask(c, apiVersionsRequest())
		var supported, finalized []versionRange
		for _, f := range resp.SupportedFeatures {
			if f.Name == "transaction.version" {
				supported = append(supported, versionRange{f.MinVersion, f.MaxVersion})
			}
		}
		for _, f := range resp.FinalizedFeatures {
			if f.Name == "transaction.version" {
				finalized = append(finalized, versionRange{f.MinVersionLevel, f.MaxVersionLevel})
			}
		}
		// Clients that send v3 cannot parse a range that starts at 0.
		want(t, "supported", supported, since(version, 4, []versionRange{{0, 2}}, nil))
		want(t, "finalized", finalized, since(version, 3, []versionRange{{2, 2}}, nil))
		want(t, "the features have an epoch", resp.FinalizedFeaturesEpoch >= 0, version >= 3)
	})
}

func TestFindCoordinatorNamesTheBrokerForATransactionalID(t *testing.T) {
	t.Parallel()
	name := newTransactionalID(t)
	forEachVersion(t, kmsg.FindCoordinator, func(t *testing.T, c *client, version int16) {
		if version == 0 { // It knows only groups.
			name = newGroup(t)
		}
		resp := ask(c, &kmsg.FindCoordinatorRequest{CoordinatorType: transactionCoordinator, CoordinatorKey: name, CoordinatorKeys: list(name)})
		found := coordinator{Key: name, NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode}
		if version >= 4 {
			found = only(t, resp.Coordinators)
		}
		wantCode(t, found.ErrorCode, noError)
		want(t, "key", found.Key, name)
		want(t, "node", found.NodeID, nodeID)
		want(t, "address", fmt.Sprint(found.Host, ":", found.Port), broker.addr)
	})
}

func TestTransactionalIDStartsAtEpochZeroAndKeepsItsProducerID(t *testing.T) {
	t.Parallel()
	forEachVersion(t, kmsg.InitProducerID, func(t *testing.T, c *client, _ int16) {
		x := transactor{name: newTransactionalID(t), timeoutMillis: longTimeoutMillis}.on(c).init()
		first := x.producer
		want(t, "epoch", first.epoch, 0)
		want(t, "the second producer", x.init().producer, first.atEpoch(1))
		want(t, "the third producer", x.init().producer, first.atEpoch(2))
		want(t, "the id is shared", c.newProducer().id == first.id, false)
	})
}

func TestTransactionTimeoutMustBeWithinLimits(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	for _, x.timeoutMillis = range []int32{-1, 0, maxTransactionTimeoutMillis + 1} {
		given, code := x.tryInit(noProducer)
		wantAnswer(t, fmt.Sprint("timeout ", x.timeoutMillis), code, kerr.InvalidTransactionTimeout)
		want(t, "producer", given, noProducer)
	}
	x.timeoutMillis = maxTransactionTimeoutMillis
	want(t, "epoch", x.init().epoch, 1)
	want(t, "timeout", x.describe().TimeoutMillis, maxTransactionTimeoutMillis)
}

func TestLongTransactionalID(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, version2)
	x.name += strings.Repeat("x", 1000-len(x.name))
	want(t, "epoch", x.init().epoch, 0)
	x.name += "x"
	_, code := x.tryInit(noProducer)
	wantCode(t, code, pick(transactionLimits, noError, kerr.InvalidRequest))
}

func TestInitWithAnExpectedEpochRaisesItOnce(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, olderProtocol)
	first := x.producer
	want(t, "producer", x.initAs(first).producer, first.atEpoch(1))
	want(t, "producer after a retry", x.initAs(first).producer, first.atEpoch(1))
	want(t, "the next producer", x.initAs(x.producer).producer, first.atEpoch(2))

	for what, expected := range map[string]producer{"an old epoch": first, "a future epoch": first.atEpoch(9), "another id": {first.id + 1, 2}} {
		given, code := x.tryInit(expected)
		wantAnswer(t, what, code, kerr.ProducerFenced)
		want(t, "producer", given, noProducer)
	}
	x.wantState("Empty")
}

func TestInitWithoutAnExpectedEpochFencesForGood(t *testing.T) {
	t.Parallel()
	zombie := newTransactor(t, olderProtocol)
	zombie.clone().init()
	for version := int16(3); version <= apis[kmsg.InitProducerID].max; version++ {
		zombie.pin(kmsg.InitProducerID, version)
		_, code := zombie.tryInit(zombie.producer)
		wantCode(t, code, since(version, 4, kerr.ProducerFenced, kerr.InvalidProducerEpoch))
	}
}

func TestInitOfAnUnknownIDIgnoresTheExpectedProducer(t *testing.T) {
	t.Parallel()
	x := newTransactor(t, olderProtocol)
	old := x.atEpoch(7)
	x.name = newTransactionalID(t)
	x.initAs(old)
	want(t, "the id is new", x.id != old.id, true)
	want(t, "epoch", x.epoch, 0)
}

func TestInitAbortsTheOpenTransactionAndFencesItsProducer(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, zombie *transactor) {
		p, untouched, group := zombie.newPartition(), zombie.newPartition(), newGroup(t)
		zombie.add(p, "lost")
		zombie.addOffsets(group, p.at(1))

		heir := zombie.clone().init()
		want(t, "producer id", heir.id, zombie.id)
		want(t, "the epoch rose", heir.epoch > zombie.epoch, true)
		heir.wantState("Empty")
		heir.wantLog(p, "lost", "Abort")
		heir.wantStableOffset(group, p, -1)

		wantAnswer(t, "a write", zombie.tryWrite(p, "late"), kerr.InvalidProducerEpoch)
		wantAnswer(t, "a write elsewhere", zombie.tryWrite(untouched, "late"), kerr.InvalidProducerEpoch)
		wantAnswer(t, "enrolling", only(t, zombie.tryEnrol(p)), kerr.ProducerFenced)
		wantAnswer(t, "enrolling a group", zombie.tryEnrolGroup(group), kerr.ProducerFenced)
		wantAnswer(t, "offsets", zombie.tryOffset(group, p.at(2)), kerr.InvalidProducerEpoch)
		wantAnswer(t, "a commit", zombie.tryEnd(commit).ErrorCode, kerr.ProducerFenced)
		wantAnswer(t, "an abort", zombie.tryEnd(abort).ErrorCode, kerr.ProducerFenced)

		heir.add(p, "kept")
		wantAnswer(t, "a write in the heir's transaction", zombie.tryWrite(p, "late"), kerr.InvalidProducerEpoch)
		wantAnswer(t, "aborting the heir's transaction", zombie.tryEnd(abort).ErrorCode, kerr.ProducerFenced)
		heir.end(commit)
		heir.wantCommitted(p, "kept")
		heir.wantLog(untouched)
		heir.wantStableOffset(group, p, -1)
	})
}

func TestInitWithAnExpectedEpochAbortsItsOwnTransaction(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p, old := x.newPartition(), x.producer
		x.add(p, "lost")
		x.initAs(old)
		want(t, "the epoch rose", x.epoch > old.epoch, true)
		x.add(p, "kept")
		x.end(commit)
		x.wantLog(p, "lost", "Abort", "kept", "Commit")
	})
}

func TestInitWithAnOldEpochIsFenced(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p, stale := x.newPartition(), x.producer
		x.init().add(p, "lost")
		_, code := x.tryInit(producer{x.id + 1, x.epoch})
		wantAnswer(t, "another producer", code, kerr.ProducerFenced)
		x.wantState("Ongoing")

		_, code = x.tryInit(stale)
		wantAnswer(t, "an old epoch", code, kerr.ProducerFenced)
		x.wantState(pick(gentleFencing, "CompleteAbort", "Ongoing"))
		x.wantLog(p, pick(gentleFencing, []string{"lost", "Abort"}, []string{"lost"})...)
	})
}

func TestFencedErrorDependsOnTheVersion(t *testing.T) {
	t.Parallel()
	zombie := newTransactor(t, olderProtocol)
	p, group := zombie.newPartition(), newGroup(t)
	zombie.clone().init()
	for key, try := range map[kmsg.Key]func(x *transactor) int16{
		kmsg.AddPartitionsToTxn: func(x *transactor) int16 { return only(x.t, x.tryEnrol(p)) },
		kmsg.AddOffsetsToTxn:    func(x *transactor) int16 { return x.tryEnrolGroup(group) },
		kmsg.EndTxn:             func(x *transactor) int16 { return x.tryEnd(commit).ErrorCode },
	} {
		t.Run(key.Name(), func(t *testing.T) {
			forEachVersion(t, key, func(t *testing.T, c *client, version int16) {
				x := zombie.on(c)
				x.pin(key, version)
				wantCode(t, try(x), since(version, 2, kerr.ProducerFenced, kerr.InvalidProducerEpoch))
			})
		})
	}
}

func TestTimeoutAbortsTheTransactionAndRaisesTheEpoch(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, func(t *testing.T, x *transactor) {
		p, group := x.newPartition(), newGroup(t)
		x.timeoutMillis = 3000
		x.init().add(p, "lost")
		x.addOffsets(group, p.at(1))
		x.send(endlessCommittedFetch(p.from(0)))
		x.fetched()
		x.awaitMarkers()

		x.wantState("CompleteAbort")
		want(t, "epoch", x.describe().ProducerEpoch, x.epoch+1)
		x.wantStableOffset(group, p, -1)
		wantAnswer(t, "a write", x.tryWrite(p, "late"), kerr.InvalidProducerEpoch)
		wantAnswer(t, "enrolling", only(t, x.tryEnrol(p)), kerr.ProducerFenced)
		wantAnswer(t, "a commit", x.tryEnd(commit).ErrorCode,
			byProtocol(x, kerr.ProducerFenced, pick(gentleFencing, kerr.InvalidTxnState, kerr.ProducerFenced)))
		wantAnswer(t, "an abort", x.tryEnd(abort).ErrorCode, byProtocol(x, kerr.ProducerFenced, noError))
		x.wantLog(p, "lost", "Abort")
		x.wantCommitted(p)

		given, code := x.tryInit(x.producer)
		wantAnswer(t, "resuming", code, noError)
		want(t, "resumed producer", given, x.atEpoch(x.epoch+1))
	})
}
