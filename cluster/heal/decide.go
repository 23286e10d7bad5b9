package heal

import (
	"slices"
	"time"

	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
)

const (
	// reconnectTime is how long a running gateway may need to find that Postgres is back, and to answer.
	reconnectTime = time.Second
	// silenceTime is how long a gateway may stay silent before the others go on without it.
	silenceTime = metadata.LeaseTerm
	// depositTime bounds the wait for the memory of a gateway that has answered.
	depositTime = 2 * metadata.LeaseTerm
	// stragglerTime bounds the wait for a gateway that answers at its peer address, and has yet to reach the database. It outlasts
	// the 15 seconds for which PgBouncer by default refuses clients after it has failed to connect.
	stragglerTime = 20 * time.Second
)

// A standing says how the database compares with the archive.
type standing int

const (
	notAsked standing = iota
	unreachable
	level
	behind
)

// A sign is what the gateways say when they are called at their peer addresses.
type sign int

const (
	notCalled sign = iota
	noReply
	stillWaiting // One is running, and has yet to find this database.
	elsewhere    // One is serving, so its database is not this one.
)

// facts are what is known of a roll call.
type facts struct {
	incarnation.Status
	archiving bool // No process of a release without the archive can be running.
	gateways  []incarnation.Attendee
	archive   standing
	peers     sign
}

// A verdict is the next step of a roll call.
type verdict int

const (
	wait verdict = iota
	askArchive
	callPeers
	openIntact // Nothing was lost, and processes may keep what they have read.
	openAfresh // Nothing that anybody was told was lost, but processes must read everything again.
	collect    // Commits may be missing.
	awaitBucket
	refuseCopy
	refuseStale
	refuseUnvouched
)

// count returns how many gateways have answered, and how many of the expected ones have not.
func (f facts) count() (answered, silent int) {
	for _, g := range f.gateways {
		if g.Answered {
			answered++
		} else if g.Expected {
			silent++
		}
	}
	return answered, silent
}

// decide gives the next step of a roll call in which no gateway has found anything missing so far. An answer that does find
// something moves the roll call on by itself.
func decide(f facts) verdict {
	answered, silent := f.count()
	if answered == 0 {
		return decideAlone(f, silent)
	}
	// A standby that commits have waited for has them all.
	intact := !f.Replaced || !slices.ContainsFunc(f.gateways, func(g incarnation.Attendee) bool { return g.Answered && !g.Synchronous })
	switch {
	case silent == 0 && intact, !f.archiving:
		return opening(intact)
	case f.archive == notAsked:
		// Even if all have answered: a compactor may have gone on working, and deleting, after the gateways were cut off.
		return askArchive
	case f.archive == behind:
		return collect
	case silent == 0:
		return openAfresh
	case !intact && f.ClosedFor >= silenceTime:
		return collect
	case intact && f.ClosedFor >= reconnectTime:
		// The short wait is for a disk that was put back by a moment, which looks like a restart.
		return openIntact
	}
	return wait
}

// decideAlone is decide while no gateway has vouched for the database. It may then be anything: the cluster's own after all its
// gateways have died, an old backup, or a copy beside a cluster that is running.
func decideAlone(f facts, silent int) verdict {
	switch {
	case silent > 0 && f.ClosedFor < reconnectTime:
		return wait
	case silent > 0 && f.peers == notCalled:
		return callPeers
	case f.peers == elsewhere:
		return refuseCopy
	case f.archive == notAsked:
		return askArchive
	case f.peers == stillWaiting && f.ClosedFor < depositTime:
		return wait
	}
	var refusal verdict
	switch {
	case f.archive == behind:
		refusal = refuseStale
	case !f.archiving || !f.Replaced:
		return opening(!f.Replaced)
	case silent > 0:
		refusal = refuseUnvouched
	case f.archive == unreachable:
		refusal = awaitBucket
	default:
		return openAfresh
	}
	if f.ClosedFor < silenceTime {
		return wait // Gateways that can heal it may be on their way.
	}
	return refusal
}

func opening(intact bool) verdict {
	if intact {
		return openIntact
	}
	return openAfresh
}

// mayHeal reports whether a recovery can begin, because no more memory is to be expected or because the last healer has gone.
func mayHeal(st incarnation.Status, gateways []incarnation.Attendee) bool {
	if st.State == incarnation.Healing {
		return !st.Held
	}
	return !slices.ContainsFunc(gateways, func(g incarnation.Attendee) bool {
		var patience time.Duration
		switch {
		case g.Answered:
			patience = depositTime
		case g.Expected:
			patience = silenceTime
		case g.Compactor:
			patience = 2 * reconnectTime // Commits that follow one of its trims cannot be replayed without it.
		}
		return !g.Deposited && st.ClosedFor < patience
	})
}

// depositedFrom reports whether a gateway with this peer address has deposited its memory. A reply from the address then says nothing
// about an earlier gateway that had the same one, which is common since a restarted gateway usually keeps its address.
func depositedFrom(address string, gateways []incarnation.Attendee) bool {
	return slices.ContainsFunc(gateways, func(g incarnation.Attendee) bool { return g.Peer == address && g.Deposited })
}
