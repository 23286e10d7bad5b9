package adminapi

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// Metadata serves v0-13. While Postgres cannot be reached, it answers from memory and calls no topic unknown.
func (h *Handlers) Metadata(ctx context.Context, r *api.Request, req *kmsg.MetadataRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.MetadataResponse](req)
	routes := h.metadataRoutes(r, req)
	resp.Brokers, resp.ClusterID, resp.ControllerID = r.Conn.Brokers(routes), &h.ClusterID, routes.Controller()
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = r.Permit.ClusterOperations()
	}
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	if !all && len(req.Topics) == 0 {
		return resp
	}

	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	l := api.ConfirmTopics(ctx, h.Topics, r.Permit)
	if all {
		for _, t := range l.All() {
			resp.Topics = append(resp.Topics, metadataTopic(req, t, routes, l.Permit))
		}
	}
	refs := metadataRefs(req)
	var notCreated map[string]error
	if !h.Flags.NoAutoCreateTopics && (req.Version < 4 || req.AllowAutoTopicCreation) {
		notCreated = h.createMissing(ctx, r, l, refs)
	}
	for _, ref := range refs {
		t, err := findForMetadata(l, ref, notCreated)
		if err == nil {
			resp.Topics = append(resp.Topics, metadataTopic(req, t, routes, l.Permit))
			continue
		}
		missing := kmsg.NewMetadataResponseTopic()
		missing.ErrorCode, missing.TopicID = api.MetadataCodes.Code(err), ref.ID
		if !ref.ByID || req.Version < 12 {
			missing.Topic = &ref.Name
		}
		if req.IncludeTopicAuthorizedOperations && !ref.ByID && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			missing.AuthorizedOperations = l.Permit.Operations(kmsg.ACLResourceTypeTopic, ref.Name)
		}
		resp.Topics = append(resp.Topics, missing)
	}
	return resp
}

// metadataRefs returns the topics that a request asks for. As on Kafka, if it gives any topic by id, its names are ignored.
func metadataRefs(req *kmsg.MetadataRequest) []api.TopicRef {
	hasID := func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} }
	byID := slices.ContainsFunc(req.Topics, hasID)
	var refs []api.TopicRef
	for _, t := range req.Topics {
		if hasID(t) {
			refs = append(refs, api.TopicRef{ID: t.TopicID, ByID: true})
		} else if !byID && t.Topic != nil {
			refs = append(refs, api.TopicRef{Name: *t.Topic})
		}
	}
	refs, _ = api.Distinct(refs, func(r api.TopicRef) api.TopicRef { return r })
	return refs
}

func findForMetadata(l api.Lookup, ref api.TopicRef, notCreated map[string]error) (*journal.Topic, error) {
	if ref.ByID {
		return l.Find(ref)
	}
	l.Err = cmp.Or(l.Err, notCreated[ref.Name])
	return l.FindNamed(ref.Name)
}

// createMissing creates the named topics that do not exist. For each of them, it returns the error to answer with if the topic
// is still not found afterwards.
func (h *Handlers) createMissing(ctx context.Context, r *api.Request, l api.Lookup, refs []api.TopicRef) (notCreated map[string]error) {
	creator := l.Permit
	creator.Needs = h.APIs[kmsg.CreateTopics].Needs
	var names []string
	var changes []journal.TopicChange
	for _, ref := range refs {
		if ref.ByID || l.Err != nil || h.Topics.ByName(ref.Name) != nil || api.CheckTopicName(ref.Name) != nil ||
			!l.Permit.MayOnTopic(kmsg.ACLOperationDescribe, ref.Name) {
			continue
		}
		change := journal.Creation(journal.NewTopic{
			Name: ref.Name, Partitions: h.Flags.DefaultPartitions, ReplicationFactor: api.DefaultReplicationFactor,
		})
		change.Err = creator.Topic(ref.Name)
		names, changes = append(names, ref.Name), append(changes, change)
	}
	h.Topics.Change(ctx, changes, false)
	if slices.ContainsFunc(changes, func(change journal.TopicChange) bool { return errors.Is(change.Err, journal.ErrTopicExists) }) {
		api.ConfirmTopics(ctx, h.Topics, r.Permit) // Another client created it first.
	}
	notCreated = map[string]error{}
	for i, change := range changes {
		notCreated[names[i]] = cmp.Or(change.Err, error(kerr.LeaderNotAvailable))
	}
	return notCreated
}

func metadataTopic(req *kmsg.MetadataRequest, t *journal.Topic, routes *routing.Routes, permit api.Permit) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.IsInternal = &t.Name, t.ID, t.Name == api.OffsetsTopic
	if req.IncludeTopicAuthorizedOperations {
		topic.AuthorizedOperations = permit.Operations(kmsg.ACLResourceTypeTopic, t.Name)
	}
	var replicas [ledger.Shards][]int32
	topic.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, partition := range t.Partitions {
		if replicas[partition.Shard] == nil {
			replicas[partition.Shard] = routes.Replicas(partition.Shard, int(t.ReplicationFactor))
		}
		p := kmsg.NewMetadataResponseTopicPartition()
		p.Partition, p.Replicas, p.ISR = int32(i), replicas[partition.Shard], replicas[partition.Shard]
		p.Leader = p.Replicas[0]
		topic.Partitions[i] = p
	}
	return topic
}

// metadataRoutes returns the routes for a Metadata response. KafkaJS is told that one gateway leads every partition.
func (h *Handlers) metadataRoutes(r *api.Request, req *kmsg.MetadataRequest) *routing.Routes {
	if !r.Conn.MayBeKafkaJS(req) {
		return r.Routes(h.Members)
	}
	// The instances of a program share a client id, so their addresses are used to spread them over the gateways.
	return r.Routes(h.Members).AllToOne(r.Permit.Caller.Host.String() + " " + r.ClientID)
}
