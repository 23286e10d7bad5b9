package pgtest

import (
	"time"

	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/localstack/postgres"
)

// StandbyName is the name that standbys give their primary. They are asynchronous, unless the server's settings have this name in
// synchronous_standby_names.
const StandbyName = "standby"

// A Standby follows a Server by streaming replication.
type Standby struct {
	of   *Server
	node *node
	link *netfault.Proxy
}

// AddStandby starts a standby, and returns once it has caught up.
func (s *Server) AddStandby() *Standby {
	s.tb.Helper()
	b := s.Backup()
	defer s.Discard(b)
	link := netfault.New(s.tb, Addr(s.primary.url()))
	standby := &Standby{of: s, link: link, node: s.start(postgres.Config{
		Dir:      s.unpack(b, "standby.signal"),
		Settings: map[string]string{"primary_conninfo": urlAt(link.Addr()) + "&application_name=" + StandbyName},
	})}
	standby.CatchUp()
	return standby
}

// CatchUp ends a Lag, and returns once the standby has all that was committed before the call.
func (s *Standby) CatchUp() {
	s.of.tb.Helper()
	s.link.Heal()
	var position string
	s.of.must(s.of.Scan(&position, `SELECT pg_current_wal_flush_lsn()::text`))
	const hasIt = `SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND flush_lsn >= $1::text::pg_lsn)`
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		var caughtUp bool
		s.of.must(s.of.Scan(&caughtUp, hasIt, position))
		if caughtUp {
			return
		}
	}
	s.of.tb.Fatal("the standby did not catch up")
}

// Lag stalls the replication, so that the standby gets nothing that is committed from now on.
func (s *Standby) Lag() { s.link.Stall() }

// Promote crashes the server and puts the standby in its place, on a new timeline. What the standby had not received is lost.
func (s *Standby) Promote() {
	s.of.tb.Helper()
	s.of.Crash()
	s.link.Cut()
	var promoted bool
	s.of.must(scan(s.node.url(), &promoted, `SELECT pg_promote()`))
	if !promoted {
		s.of.tb.Fatal("the standby was not promoted")
	}
	s.of.replace(s.node)
}
