package heal

import (
	"testing"
	"time"

	"github.com/silt/silt/metadata/incarnation"
)

var (
	answered    = incarnation.Attendee{Expected: true, Answered: true}
	synchronous = incarnation.Attendee{Expected: true, Answered: true, Synchronous: true}
	deposited   = incarnation.Attendee{Expected: true, Answered: true, Deposited: true}
	silent      = incarnation.Attendee{Expected: true}
	longDead    = incarnation.Attendee{}
	compactor   = incarnation.Attendee{Compactor: true}
)

func of(gateways ...incarnation.Attendee) []incarnation.Attendee { return gateways }

func TestARollCallOpensOnlyADatabaseThatCannotHaveLostCommits(t *testing.T) {
	const restarted, replaced, atOnce, muchLater = false, true, 0, time.Minute
	for name, c := range map[string]struct {
		replaced bool
		after    time.Duration
		gateways []incarnation.Attendee
		archive  standing
		peers    sign
		want     verdict
	}{
		"a restart that all have checked":             {restarted, atOnce, of(answered, longDead, compactor), notAsked, notCalled, openIntact},
		"a failover that all have checked":            {replaced, atOnce, of(answered, answered), level, notCalled, openAfresh},
		"a failover without the bucket":               {replaced, atOnce, of(answered, answered), unreachable, notCalled, openAfresh},
		"a synchronous failover":                      {replaced, atOnce, of(synchronous, synchronous), notAsked, notCalled, openIntact},
		"a failover that the archive may be ahead of": {replaced, atOnce, of(answered, answered), notAsked, notCalled, askArchive},
		"a failover that lost a compactor's work":     {replaced, atOnce, of(answered, answered), behind, notCalled, collect},
		"a restart, while one reconnects":             {restarted, atOnce, of(answered, silent), level, notCalled, wait},
		"a restart, with one dead and no bucket":      {restarted, reconnectTime, of(answered, silent), unreachable, notCalled, openIntact},
		"what only looks like a restart":              {restarted, atOnce, of(answered, silent), behind, notCalled, collect},
		"a synchronous failover with one dead":        {replaced, reconnectTime, of(synchronous, silent), level, notCalled, openIntact},
		"a failover that may have been async":         {replaced, silenceTime, of(synchronous, answered, silent), level, notCalled, collect},
		"a failover, while one may still answer":      {replaced, reconnectTime, of(answered, silent), level, notCalled, wait},
		"a restart of a stopped cluster":              {restarted, atOnce, of(), unreachable, notCalled, openIntact},
		"a restart of everything":                     {restarted, reconnectTime, of(silent), level, noReply, openIntact},
		"a start while the gateways reconnect":        {restarted, silenceTime, of(silent), level, stillWaiting, wait},
		"a copy that can reach the original":          {restarted, reconnectTime, of(silent), level, elsewhere, refuseCopy},
		"a copy that cannot":                          {replaced, silenceTime, of(silent), level, noReply, refuseUnvouched},
		"a stopped cluster that was moved":            {replaced, atOnce, of(longDead), level, notCalled, openAfresh},
		"a moved cluster whose bucket is down":        {replaced, muchLater, of(), unreachable, notCalled, awaitBucket},
		"an old backup, which gateways may yet see":   {restarted, atOnce, of(), behind, notCalled, wait},
		"an old backup":                               {restarted, silenceTime, of(), behind, notCalled, refuseStale},
	} {
		f := facts{archiving: true, gateways: c.gateways, archive: c.archive, peers: c.peers}
		f.Replaced, f.ClosedFor = c.replaced, c.after
		if got := decide(f); got != c.want {
			t.Errorf("%s: got verdict %d, want %d", name, got, c.want)
		}
	}
}

func TestBeforeArchivingHasBegunAFailoverWaitsForNobody(t *testing.T) {
	f := facts{Status: incarnation.Status{Replaced: true}, gateways: of(answered, silent)}
	if got := decide(f); got != openAfresh {
		t.Errorf("got verdict %d", got)
	}
}

func TestHealingWaitsForMemoryButNotForEver(t *testing.T) {
	for late, patience := range map[incarnation.Attendee]time.Duration{answered: depositTime, silent: silenceTime, compactor: 2 * reconnectTime} {
		st := incarnation.Status{State: incarnation.Collecting, ClosedFor: patience - 1}
		if mayHeal(st, of(deposited, late)) {
			t.Errorf("did not wait for %+v", late)
		}
		st.ClosedFor = patience
		if !mayHeal(st, of(deposited, late)) {
			t.Errorf("waited too long for %+v", late)
		}
	}
	if !mayHeal(incarnation.Status{State: incarnation.Collecting}, of(deposited, longDead)) {
		t.Error("waited although every gateway has deposited")
	}
}

func TestAReplyFromARestartedGatewayIsNoSignOfTheOneBefore(t *testing.T) {
	const reused, slow = "10.0.0.1:9094", "10.0.0.2:9094"
	gateways := of(
		incarnation.Attendee{Peer: reused, Expected: true},
		incarnation.Attendee{Peer: reused, Expected: true, Answered: true, Deposited: true},
		incarnation.Attendee{Peer: slow, Expected: true, Answered: true},
	)
	for address, want := range map[string]bool{reused: true, slow: false} {
		if got := depositedFrom(address, gateways); got != want {
			t.Errorf("deposited from %s: %v, want %v", address, got, want)
		}
	}
}
