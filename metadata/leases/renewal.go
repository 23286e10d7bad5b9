package leases

import (
	"slices"
	"time"

	"github.com/silt/silt/metadata/internal/pg"
)

// maxAcquaintances bounds how many other gateways a Renewal names. Beyond it, those that left first are forgotten.
const maxAcquaintances = 4096

const selectRenewal = `
SELECT now() + $1::interval, current_setting('synchronous_standby_names') <> '',
       (SELECT greatest(finished_as_of, 'epoch') FROM archive WHERE one), (SELECT number FROM archive WHERE one)`

// A Renewal is what a gateway knew when it renewed its lease. After a loss of Postgres, it is the gateway's evidence in the roll call.
type Renewal struct {
	Own         Lease
	Until       time.Time // When the lease was to end, by Postgres's clock.
	Synchronous bool      // Commits waited for a standby.
	// Others are the gateways that may have committed what the archive lacks. During an outage of the bucket, that can include one
	// that has come and gone without the archive ever hearing of it.
	Others []Acquaintance

	archived  time.Time // The archive has whatever was committed before this.
	increment int64     // The number of the archive's newest increment.
}

// An Acquaintance is another gateway that had a live lease.
type Acquaintance struct {
	Lease
	GoneBy *time.Time // The Until of the first renewal at which its lease was no longer live, or nil if it still is.
}

// LastRenewal returns this process's latest renewal that Postgres acknowledged. It reports false if the process never had a lease.
func (s *Store) LastRenewal() (Renewal, bool) {
	if r := s.renewed.Load(); r != nil {
		return *r, true
	}
	return Renewal{}, false
}

// staleArchive is the age from which the archive is taken to stand still.
const staleArchive = 15 * time.Second

// ChangeMark returns a number that changes within seconds of any commit in the cluster, and stays the same while the cluster is idle.
// It comes with the lease, so it costs no query. It is not known while the archive stands still.
func (s *Store) ChangeMark() (mark int64, known bool) {
	r, renewed := s.LastRenewal()
	return r.increment, renewed && r.Until.Add(-pg.LeaseTerm).Sub(r.archived) < staleArchive
}

// fill sets Own and Others from the leases that were read, and from the renewal before. It reports false if another process had
// the node id.
func (r *Renewal) fill(last Renewal, own Lease, all []Lease) (held bool) {
	live := map[int64]bool{}
	for _, l := range all {
		if l.Process != own.Process && !l.Expired {
			r.Others, live[l.Process] = append(r.Others, Acquaintance{Lease: l}), true
		} else if l.Process == own.Process && l.NodeID == own.NodeID {
			r.Own, held = l, true
		}
	}
	for _, a := range last.Others {
		if a.GoneBy == nil {
			a.GoneBy = new(r.Until)
		}
		if !live[a.Process] && a.GoneBy.Add(-pg.LeaseTerm).After(r.archived) {
			r.Others = append(r.Others, a)
		}
	}
	r.Others = slices.Clip(r.Others[:min(len(r.Others), maxAcquaintances)])
	return held
}
