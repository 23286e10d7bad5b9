package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	groupID        = "billing\x00with a NUL"
	sessionTimeout = 6 * time.Second
)

type database struct {
	*testing.T
	url  string
	conn *pgx.Conn
}

func newDatabase(t *testing.T) *database {
	t.Parallel()
	db := &database{T: t, url: pgtest.Database(t)}
	db.check(metadata.Migrate(t.Context(), metadata.Config{URL: db.url}))
	var err error
	db.conn, err = pgx.Connect(t.Context(), db.url)
	db.check(err)
	t.Cleanup(func() { _ = db.conn.Close(context.Background()) })
	return db
}

func (db *database) check(err error) {
	db.Helper()
	if err != nil {
		db.Fatal(err)
	}
}

func (db *database) exec(sql string) {
	db.Helper()
	_, err := db.conn.Exec(db.Context(), sql)
	db.check(err)
}

func (db *database) number(sql string) (n int64) {
	db.Helper()
	db.check(db.conn.QueryRow(db.Context(), sql).Scan(&n))
	return n
}

func (db *database) eventually(what string, done func() bool) {
	db.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			db.Fatalf("timed out waiting until %s", what)
		}
	}
}

// A node is a running Coordinator that reaches Postgres through a proxy. It believes that the test's group is routed to it, until
// unrouted is set.
type node struct {
	*database
	*Coordinator
	store    *metadata.Store
	proxy    *netfault.Proxy
	unrouted atomic.Bool
}

func (db *database) start() *node {
	n := &node{database: db, proxy: netfault.New(db, pgtest.Addr(db.url))}
	quiet := slog.New(slog.DiscardHandler)
	var err error
	n.store, err = metadata.Open(db.Context(), metadata.Config{URL: pgtest.Via(db.url, n.proxy.Addr()), Logger: quiet})
	db.check(err)
	routed := func(slot ledger.Shard) bool { return slot == groups.SlotOf(groupID) && !n.unrouted.Load() }
	n.Coordinator = New(Config{Store: n.store, RoutedHere: routed, Logger: quiet})
	var wg sync.WaitGroup
	wg.Go(func() { _ = n.store.Run(db.Context(), routed) })
	wg.Go(func() { _ = n.Run(db.Context()) })
	db.Cleanup(func() { wg.Wait(); n.store.Close() })
	return n
}

type member struct {
	id         string
	generation int32
}

// join makes a stable classic group with one member.
func (n *node) join() member {
	n.Helper()
	answer, err := n.Await(n.Context(), groupID, func(g *group.Group, env group.Env, t group.Ticket) {
		g.Join(env, t, group.Client{ID: "test"}, &kmsg.JoinGroupRequest{
			Version: 1, Group: groupID, SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: 60_000,
			ProtocolType: "connect", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}},
		})
	})
	n.check(err)
	joined := answer.(*kmsg.JoinGroupResponse)
	m := member{joined.MemberID, joined.Generation}
	_, err = n.Await(n.Context(), groupID, func(g *group.Group, env group.Env, t group.Ticket) {
		g.Sync(env, t, &kmsg.SyncGroupRequest{Group: groupID, MemberID: m.id, Generation: m.generation})
	})
	n.check(err)
	return m
}

func (n *node) heartbeat(ctx context.Context, m member) (code int16, err error) {
	err = n.Do(ctx, groupID, func(g *group.Group, env group.Env) {
		code = g.Heartbeat(env, &kmsg.HeartbeatRequest{Group: groupID, MemberID: m.id, Generation: m.generation}).ErrorCode
	})
	return code, err
}

// wantStable sends heartbeats until the coordinator answers, and fails the test unless the member's generation is still current.
func (n *node) wantStable(m member) {
	n.Helper()
	n.eventually("the coordinator answers", func() bool {
		code, err := n.heartbeat(n.Context(), m)
		if err == nil && code != 0 {
			n.Fatalf("the heartbeat got code %d", code)
		}
		return err == nil
	})
}

func (n *node) leave(m member) error {
	return n.Do(n.Context(), groupID, func(g *group.Group, env group.Env) {
		g.Leave(env, &kmsg.LeaveGroupRequest{Group: groupID, MemberID: m.id})
	})
}

func (n *node) createTopic(name string) groups.TopicPartition {
	id, err := n.store.Topics.Create(n.Context(), journal.NewTopic{Name: name, Partitions: 1})
	n.check(err)
	return groups.TopicPartition{Topic: id}
}

func (n *node) commit(m member, p groups.TopicPartition, committed groups.CommittedOffset) error {
	var refused error
	err := n.ChangeOffsets(n.Context(), groupID, func(g *group.Group, env group.Env) Offsets {
		if _, code := g.AdmitCommit(env, group.Committer{MemberID: m.id, Generation: m.generation, Version: 8}); code != nil {
			refused = code
			return nil
		}
		return Offsets{p: &committed}
	})
	return errors.Join(err, refused)
}

func (n *node) wantOffset(p groups.TopicPartition, want ledger.Offset) {
	n.Helper()
	offsets, err := n.store.Groups.Offsets(n.Context(), groupID, nil)
	n.check(err)
	if got, ok := offsets.Committed[p]; ok != (want != ledger.NoOffset) || ok && got.Offset != want {
		n.Errorf("got offsets %v, want %d", offsets, want)
	}
}

func offset(o ledger.Offset) groups.CommittedOffset { return groups.CommittedOffset{Offset: o} }
