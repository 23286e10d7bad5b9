package cluster

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// createNewKinds returns a function that sends each request that can create a share or streams group, and returns their codes.
func (g gateway) createNewKinds(t *testing.T) func() []int16 {
	broker := g.newFranz().SeedBrokers()[0]
	return func() []int16 {
		streams, err := streamsJoin().RequestWith(t.Context(), broker)
		must(t, err)
		join := &kmsg.ShareGroupHeartbeatRequest{GroupID: "workers", MemberID: "worker", SubscribedTopicNames: []string{"hours"}}
		share, err := join.RequestWith(t.Context(), broker)
		must(t, err)
		altered, err := (&kmsg.AlterShareGroupOffsetsRequest{GroupID: "idle", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
			Topic: "hours", Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}},
		}}}).RequestWith(t.Context(), broker)
		must(t, err)
		return []int16{streams.ErrorCode, share.ErrorCode, altered.ErrorCode}
	}
}

func TestShareAndStreamsGroupsWaitForTheLastOldProcess(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	client, db := g.connect(), c.connectPostgres()
	p := client.createTopic("hours", 1)
	for _, group := range []string{"counts", "workers", "idle"} {
		client.awaitCommitted(group, p) // Its coordinator is ready, so only the gate can be the reason for a refusal.
	}
	_, err := db.Exec(t.Context(), `UPDATE version_gate SET version = 1;
		INSERT INTO writers (id, ledger_version, seen_at) VALUES (1, 1, now() + interval '1 hour')`)
	must(t, err)
	create := g.createNewKinds(t)
	want(t, "the codes", create(), slices.Repeat([]int16{kerr.CoordinatorLoadInProgress.Code}, 3))
	var stored int
	must(t, db.QueryRow(t.Context(), `SELECT count(*) FROM groups`).Scan(&stored))
	want(t, "stored groups", stored, 0)

	_, err = db.Exec(t.Context(), `UPDATE version_gate SET version = 2`)
	must(t, err)
	eventually(t, "the groups", func() bool { return slices.Equal(create(), []int16{0, 0, 0}) })
}

func TestCheckNamesGroupsThatCannotBeRead(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	g.connect().createTopic("hours", 1)
	create := g.createNewKinds(t)
	eventually(t, "the groups", func() bool { return slices.Equal(create(), []int16{0, 0, 0}) })
	g.Kill() // It would store the groups again.
	wantText(t, c.operate(0, "check"), "No damage found.")

	_, err := c.connectPostgres().Exec(t.Context(), `UPDATE groups SET packed = packed || 'x'::bytea WHERE group_id = 'counts';
		UPDATE group_members SET packed = packed || 'x'::bytea WHERE group_id = 'workers'`)
	must(t, err)
	wantText(t, c.operate(1, "check"), `DAMAGE group "counts": unreadable`, `DAMAGE group "workers": member "worker": unreadable`)
}
