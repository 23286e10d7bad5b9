package group

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/group/streams"
)

// beatStreams sends a streams group's heartbeat, and does not store the changes.
func (w *world) beatStreams(id string, epoch int32) {
	req := &kmsg.StreamsGroupHeartbeatRequest{Group: w.id, MemberID: id, MemberEpoch: epoch}
	if epoch == core.JoinEpoch {
		req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
		req.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{
			Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{SubtopologyID: "0", SourceTopics: []string{"t"}}},
		}
	}
	h, refused := streams.Parse(req)
	want(w.t, "the refusal", refused, nil)
	var resp kmsg.StreamsGroupHeartbeatResponse
	w.StreamsHeartbeat(w.env, someClient, h, &resp)
	want(w.t, "the error", resp.ErrorCode, 0)
}

// A row that stayed would be read in the layout of the wrong kind, and make the whole group unreadable.
func TestRowsOfTheFormerKindGoThoughNothingWasStoredInBetween(t *testing.T) {
	w := newWorld(t)
	old := w.newStatic("i").lead()
	w.Leave(w.env, &kmsg.LeaveGroupRequest{MemberID: old.MemberID})
	w.beatStreams("m", core.JoinEpoch)
	w.flush()
	want(t, "the rows of the streams group", slices.Collect(maps.Keys(w.rows)), []string{"m"})
	w.failOver()

	w.beatStreams("m", core.LeaveEpoch)
	next := w.newStatic("j").lead()
	want(t, "the rows of the classic group", slices.Collect(maps.Keys(w.rows)), []string{next.MemberID})
	w.failOver()
}
