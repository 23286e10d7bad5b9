package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
)

func TestLiveGroupIsUpgradedAndDowngraded(t *testing.T) {
	w := newWorld(t)
	old, modern := w.newClassic().lead(), w.newConsumer("modern")
	modern.wantCount(0)
	want(t, "type", w.List().GroupType, "consumer")
	wantCode(t, old.commit(), nil)
	wantCode(t, old.heartbeat(), kerr.RebalanceInProgress)
	wantCode(t, old.join().sync().heartbeat(), nil)
	modern.wantCount(2)
	w.wantState("Stable", 2)

	modern.sendEpoch(core.LeaveEpoch)
	want(t, "type", w.List().GroupType, "classic")
	wantCode(t, old.heartbeat(), kerr.RebalanceInProgress)
	old.lead().wantPartitions(0, 1, 2, 3)
}

func TestUpgradeWaitsForWhatACooperativeMemberHasNotRevoked(t *testing.T) {
	w := newWorld(t)
	old, modern := w.newClassic(), w.newConsumer("modern")
	old.Protocols = offers((&kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{"t"},
		OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "t", Partitions: []int32{0, 1, 2, 3}}},
	}).AppendTo(nil), "cooperative")
	old.join().sync(old.gets(0, 1))
	modern.wantCount(0)
	wantCode(t, old.leave(), nil)
	modern.wantCount(4)
}

func TestGroupWithACustomAssignorIsNotUpgraded(t *testing.T) {
	w := newWorld(t)
	old := w.newClassic().join()
	old.sync(portion{MemberID: old.MemberID, MemberAssignment: (&kmsg.ConsumerMemberAssignment{UserData: []byte("x")}).AppendTo(nil)})
	wantCode(t, w.newConsumer("modern").heartbeat(), kerr.GroupIDNotFound)
	wantCode(t, old.heartbeat(), nil)
}

func TestStaticMemberChangesProtocolWithoutLosingItsPartitions(t *testing.T) {
	w := newWorld(t)
	w.newStatic("i").lead()
	modern := w.newConsumer("modern")
	modern.InstanceID = new("i")
	modern.wantCount(4)
	modern.sendEpoch(core.StaticLeaveEpoch)
	w.newStatic("i").join().sync().wantPartitions(0, 1, 2, 3)
	want(t, "type", w.List().GroupType, "classic")
	w.wantState("Stable", 1)
}
