package workloads

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/bench/rig"
)

const leaveEpoch = -1

// kip848 is a member that speaks the KIP-848 protocol. It takes up or gives up partitions at once, and tells the coordinator so
// without waiting for its next heartbeat.
type kip848 struct {
	*member
	topic [16]byte
	id    string
	epoch int32
	owned []int32
}

func (k *kip848) beat(ctx context.Context) error {
	if k.id != "" {
		return k.reconcile(ctx, k.request())
	}
	k.id = uuid.NewString()
	req := k.request()
	req.RebalanceTimeoutMillis = int32(rebalanceTimeout.Milliseconds())
	req.SubscribedTopicNames, req.Topics = []string{groupTopic}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	return k.reconcile(ctx, req)
}

func (k *kip848) reconcile(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	resp, err := k.send(ctx, req)
	if err != nil {
		return err
	}
	if int64(resp.HeartbeatIntervalMillis) != rig.HeartbeatInterval.Milliseconds() {
		return fmt.Errorf("the server asks for a heartbeat every %d ms", resp.HeartbeatIntervalMillis)
	}
	before := k.owned
	if resp.Assignment != nil {
		k.owned = nil
		for _, topic := range resp.Assignment.Topics {
			k.owned = append(k.owned, topic.Partitions...)
		}
		slices.Sort(k.owned)
	}
	k.epoch = resp.MemberEpoch
	if err := k.roster.own(k.member, k.epoch, k.owned); err != nil || slices.Equal(before, k.owned) {
		return err
	}
	ack := k.request()
	ack.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: k.topic, Partitions: k.owned}}
	return k.reconcile(ctx, ack)
}

func (k *kip848) leave(ctx context.Context) error {
	k.epoch = leaveEpoch
	_, err := k.send(ctx, k.request())
	return err
}

func (k *kip848) request() *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.MemberEpoch = 1, k.group, k.id, k.epoch
	return req
}

func (k *kip848) send(
	ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest,
) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	resp, err := req.RequestWith(ctx, k.conn)
	if err != nil {
		return nil, err
	}
	return resp, kerr.ErrorForCode(resp.ErrorCode)
}
