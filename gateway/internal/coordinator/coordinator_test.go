package coordinator

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

func (n *node) answersAtOnce(m member) bool {
	ctx, cancel := context.WithTimeout(n.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := n.heartbeat(ctx, m)
	return err == nil
}

func (n *node) lists() bool {
	_, err := n.List(n.Context(), []ledger.Shard{groups.SlotOf(groupID)})
	return err == nil
}

func TestHandoverResumesTheSameGeneration(t *testing.T) {
	db := newDatabase(t)
	old := db.start()
	m, orders := old.join(), old.createTopic("orders")
	db.check(old.commit(m, orders, offset(7)))

	next := db.start()
	old.unrouted.Store(true)
	next.wantStable(m)
	next.wantOffset(orders, 7)
	if _, err := old.heartbeat(t.Context(), m); !errors.Is(err, ErrElsewhere) {
		t.Errorf("the old coordinator answered with %v", err)
	}
}

func TestCutOffCoordinatorStopsBeforeTheNextBegins(t *testing.T) {
	db := newDatabase(t)
	old := db.start()
	m := old.join()
	next := db.start()
	old.proxy.Cut()
	db.eventually("the group is taken over", func() bool {
		tookOver := next.answersAtOnce(m)
		if old.answersAtOnce(m) && tookOver {
			t.Fatal("two coordinators answer heartbeats")
		}
		return tookOver
	})
	next.wantStable(m)
}

func TestNobodyExpiresWhileThereIsNoClaim(t *testing.T) {
	n := newDatabase(t).start()
	m := n.join()
	n.proxy.Cut()
	time.Sleep(sessionTimeout + time.Second) // The outage.
	n.proxy.Heal()
	n.eventually("the claim is renewed", n.lists)
	n.tick()
	n.wantStable(m)
}

func TestNobodyExpiresWhileACommitIsStuck(t *testing.T) {
	n := newDatabase(t).start()
	m, orders := n.join(), n.createTopic("orders")
	n.exec(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(6.5); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER INSERT ON group_offsets EXECUTE FUNCTION dawdle()`)
	n.check(n.commit(m, orders, offset(1)))
	n.tick()
	n.wantStable(m)
}

func TestFullSlotRefusesOnlyNewGroups(t *testing.T) {
	n := newDatabase(t).start()
	orders := n.createTopic("orders")
	n.check(n.withSlot(t.Context(), groups.SlotOf(groupID), func(sl *slot, _ time.Time) error {
		for i := range maxGroupsPerSlot {
			sl.groups[strconv.Itoa(i)] = &entry{unreadable: group.ErrUnreadable}
		}
		return nil
	}))
	if code, err := n.heartbeat(t.Context(), member{id: "m"}); err != nil || code != kerr.UnknownMemberID.Code {
		t.Errorf("a heartbeat got code %d and error %v", code, err)
	}
	if err := n.commit(member{generation: -1}, orders, offset(1)); !errors.Is(err, ErrTooMany) {
		t.Errorf("a commit got %v", err)
	}
	n.wantOffset(orders, ledger.NoOffset)
}

func TestSilentMemberExpires(t *testing.T) {
	db := newDatabase(t)
	db.start().join()
	db.eventually("the member is gone", func() bool { return db.number(`SELECT count(*) FROM group_members`) == 0 })
}

func TestWriteOfACoordinatorThatWasReplacedIsRefused(t *testing.T) {
	for name, replace := range map[string]string{
		"epoch":      `UPDATE coordinators SET epoch = epoch + 1`,
		"generation": `UPDATE groups SET generation = generation + 1`,
	} {
		t.Run(name, func(t *testing.T) {
			n := newDatabase(t).start()
			m, orders := n.join(), n.createTopic("orders")
			n.check(n.commit(m, orders, offset(1)))
			err := n.ChangeOffsets(t.Context(), groupID, func(*group.Group, group.Env) Offsets {
				n.exec(replace)
				return Offsets{orders: new(offset(2))}
			})
			if err == nil {
				t.Error("the commit was acknowledged")
			}
			n.wantOffset(orders, 1)
		})
	}
}

func TestWhatCouldNotBeStoredIsNeitherToldNorKept(t *testing.T) {
	n := newDatabase(t).start()
	m := n.join()
	n.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END';
		CREATE TRIGGER refuse BEFORE DELETE ON group_members EXECUTE FUNCTION refuse()`)
	if err := n.leave(m); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("leaving: got %v, want ErrUnavailable", err)
	}
	n.wantStable(m)
}

func TestHeartbeatWritesNothing(t *testing.T) {
	n := newDatabase(t).start()
	m := n.join()
	const writers = `SELECT (SELECT xmin::text::bigint FROM groups) + (SELECT xmin::text::bigint FROM group_members)`
	before := n.number(writers)
	for range 100 {
		n.wantStable(m)
	}
	if n.number(writers) != before {
		t.Error("the group was written again")
	}
}

func TestDeletedGroupTakesItsOffsetsAndCanBeginAgain(t *testing.T) {
	n := newDatabase(t).start()
	nobody, orders, refunds := member{generation: -1}, n.createTopic("orders"), n.createTopic("refunds")
	n.check(n.commit(nobody, orders, offset(1)))
	n.check(n.Do(t.Context(), groupID, func(g *group.Group, _ group.Env) { _ = g.Delete() }))
	n.check(n.commit(nobody, refunds, offset(2)))
	n.wantOffset(orders, ledger.NoOffset)
	n.wantOffset(refunds, 2)
}

func TestOffsetsExpireOnlyOnceTheirGroupHasLongBeenEmpty(t *testing.T) {
	n := newDatabase(t).start()
	m := n.join()
	old, fresh, kept, deleted := n.createTopic("old"), n.createTopic("fresh"), n.createTopic("kept"), n.createTopic("deleted")
	n.check(errors.Join(
		n.commit(m, old, offset(1)),
		n.commit(m, kept, groups.CommittedOffset{Offset: 2, Retention: 3 * groups.OffsetRetention}),
		n.commit(m, deleted, offset(3)),
	))
	n.exec(`UPDATE group_offsets SET retained_from = retained_from - interval '8 days'`)
	deletion := []journal.TopicChange{journal.Deletion(deleted.Topic)}
	n.store.Topics.Change(t.Context(), deletion, false)
	n.check(errors.Join(deletion[0].Err, n.commit(m, fresh, offset(4)), n.leave(m)))
	offsetsLeft := func(want int64) {
		n.eventually("the offsets are swept", func() bool { return n.number(`SELECT count(*) FROM group_offsets`) == want })
	}

	n.check(n.store.Topics.ChangeOne(t.Context(), journal.Purge(deleted.Topic, n.store.Topics.LiveOrKept(deleted.Topic).KeptSince)))
	n.sweep(t.Context(), time.Now())
	offsetsLeft(3)
	n.wantOffset(deleted, ledger.NoOffset)

	later := time.Now().Add(groups.OffsetRetention + time.Hour)
	n.sweep(t.Context(), later)
	offsetsLeft(2)
	n.wantOffset(old, ledger.NoOffset)

	n.exec(`UPDATE group_offsets SET retained_from = now() - interval '8 days'`)
	n.sweep(t.Context(), later)
	offsetsLeft(0)
	n.sweep(t.Context(), later)
	n.eventually("the group is deleted", func() bool { return n.number(`SELECT count(*) FROM groups`) == 0 })
}

func TestOffsetsOfADeletedTopicStayWhileItIsKept(t *testing.T) {
	n := newDatabase(t).start()
	nobody, live, deleted := member{generation: -1}, n.createTopic("live"), n.createTopic("deleted")
	n.check(errors.Join(n.commit(nobody, live, offset(1)), n.commit(nobody, deleted, offset(2))))
	n.exec(`UPDATE group_offsets SET retained_from = retained_from - interval '8 days'`)
	n.check(n.store.Topics.ChangeOne(t.Context(), journal.Deletion(deleted.Topic)))

	n.sweep(t.Context(), time.Now().Add(groups.OffsetRetention+time.Hour))
	n.eventually("the offsets are swept", func() bool { return n.number(`SELECT count(*) FROM group_offsets`) < 2 })
	n.check(n.store.Topics.ChangeOne(t.Context(), journal.Undeletion(deleted.Topic, "deleted")))
	n.wantOffset(deleted, 2)
}

func TestUnreadableGroupIsLeftAlone(t *testing.T) {
	db := newDatabase(t)
	old := db.start()
	m := old.join()
	db.exec(`UPDATE groups SET packed = '\xff'`)
	old.unrouted.Store(true)
	next := db.start()
	db.eventually("the slot is taken over", next.lists)
	if _, err := next.heartbeat(t.Context(), m); err == nil {
		t.Error("the group was served")
	}
	if db.number(`SELECT count(*) FROM group_members`) != 1 {
		t.Error("its members were removed")
	}
}
