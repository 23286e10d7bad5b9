// Package recordapi serves the Kafka APIs that write, read and delete records, with one file for each API.
package recordapi

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/owners"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/policy"
	"github.com/silt/silt/segmenter"
)

// Handlers serves the APIs that write, read and delete records.
type Handlers struct {
	Topics       *journal.Topics
	Views        *journal.Views
	Transactions *journal.Transactions
	Policy       *policy.Store
	Members      *routing.Membership
	Segmenter    *segmenter.Segmenter
	Reader       *reader.Reader
	Owners       *owners.Owners
	Quotas       *api.Quotas
	Drain        *api.Drain
	Metrics      Metrics

	MaxDecompressedBytes int                 // A batch that expands to more is refused.
	SessionRoom          *semaphore.Weighted // The bytes that all fetch sessions together may use.
	ShareSessions        *ShareSessions
}

// Metrics are the counters that the handlers add to.
type Metrics struct {
	Nudges, ProducedBytes, FetchedBytes prometheus.Counter
}

// connState is what Produce and Fetch remember about one connection.
type connState struct {
	writes  segmenter.Connection
	nudges  nudges
	session *fetchSession // Nil unless the client has opened one.

	endShareSessions func() // Nil unless the client has opened one of those.
}

// stateOf returns the state of a request's connection, which it creates on first use.
func stateOf(r *api.Request) *connState {
	if r.Conn.Records == nil {
		state := &connState{nudges: nudges{fetches: map[ledger.PartitionID]time.Time{}, produces: map[ledger.PartitionID]nudge{}}}
		state.writes.Gone = r.Conn.Gone
		r.Conn.Records = state
	}
	return r.Conn.Records.(*connState)
}

// Close frees what the connection held.
func (c *connState) Close() {
	c.closeSession()
	if c.endShareSessions != nil {
		c.endShareSessions()
	}
}

func (c *connState) closeSession() {
	if c.session != nil {
		c.session.close()
		c.session = nil
	}
}
