package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
)

// Metadata, v0-13. While Postgres is away it is answered from memory, and no topic is called unknown.

func (c *conn) metadata(ctx context.Context, req *kmsg.MetadataRequest) kmsg.Response {
	resp := responseTo[*kmsg.MetadataResponse](req)
	routes := c.metadataRoutes(req)
	resp.Brokers, resp.ClusterID, resp.ControllerID = c.brokers(routes), &c.clusterID, routes.Controller()
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = permitOf(ctx).clusterOperations()
	}
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	if !all && len(req.Topics) == 0 {
		return resp
	}

	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	l := c.confirmTopics(ctx)
	if all {
		for _, t := range l.all() {
			resp.Topics = append(resp.Topics, metadataTopic(req, t, routes, l.permit))
		}
	}
	refs := metadataRefs(req)
	var notCreated map[string]error
	if !c.cfg.NoAutoCreateTopics && (req.Version < 4 || req.AllowAutoTopicCreation) {
		notCreated = c.createMissing(ctx, l, refs)
	}
	for _, ref := range refs {
		t, err := findForMetadata(l, ref, notCreated)
		if err == nil {
			resp.Topics = append(resp.Topics, metadataTopic(req, t, routes, l.permit))
			continue
		}
		missing := kmsg.NewMetadataResponseTopic()
		if missing.ErrorCode, missing.TopicID = metadataCodes.code(err), ref.id; !ref.byID || req.Version < 12 {
			missing.Topic = &ref.name
		}
		if req.IncludeTopicAuthorizedOperations && !ref.byID && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			missing.AuthorizedOperations = l.permit.operations(kmsg.ACLResourceTypeTopic, ref.name)
		}
		resp.Topics = append(resp.Topics, missing)
	}
	return resp
}

// metadataRefs follows Kafka in ignoring the names of a request that has any id.
func metadataRefs(req *kmsg.MetadataRequest) []topicRef {
	hasID := func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} }
	byID := slices.ContainsFunc(req.Topics, hasID)
	var refs []topicRef
	for _, t := range req.Topics {
		if hasID(t) {
			refs = append(refs, topicRef{id: t.TopicID, byID: true})
		} else if !byID && t.Topic != nil {
			refs = append(refs, topicRef{name: *t.Topic})
		}
	}
	refs, _ = distinct(refs, func(r topicRef) topicRef { return r })
	return refs
}

func findForMetadata(l lookup, ref topicRef, notCreated map[string]error) (*metadata.Topic, error) {
	if ref.byID {
		return l.find(ref)
	}
	l.err = cmp.Or(l.err, notCreated[ref.name])
	return l.findNamed(ref.name)
}

// createMissing creates the named topics that do not exist. For each, it returns what to answer if it is still not found.
func (c *conn) createMissing(ctx context.Context, l lookup, refs []topicRef) (notCreated map[string]error) {
	creator := l.permit
	creator.needs = apis[kmsg.CreateTopics].needs
	var names []string
	var changes []metadata.TopicChange
	for _, ref := range refs {
		if ref.byID || l.err != nil || c.store.Topic(ref.name) != nil || checkTopicName(ref.name) != nil ||
			!l.permit.mayOnTopic(describe, ref.name) {
			continue
		}
		change := metadata.Creation(metadata.NewTopic{
			Name: ref.name, Partitions: c.cfg.DefaultPartitions, ReplicationFactor: defaultReplicationFactor,
		})
		change.Err = creator.topic(ref.name)
		names, changes = append(names, ref.name), append(changes, change)
	}
	c.store.ChangeTopics(ctx, changes, false)
	if slices.ContainsFunc(changes, func(change metadata.TopicChange) bool { return errors.Is(change.Err, metadata.ErrTopicExists) }) {
		c.confirmTopics(ctx) // Another client was first.
	}
	notCreated = map[string]error{}
	for i, change := range changes {
		notCreated[names[i]] = cmp.Or(change.Err, error(kerr.LeaderNotAvailable))
	}
	return notCreated
}

// brokers lists each gateway under its address for this connection's listener, or its first if it has fewer.
func (c *conn) brokers(routes *routing.Routes) []kmsg.MetadataResponseBroker {
	brokers := make([]kmsg.MetadataResponseBroker, len(routes.Gateways))
	for i, g := range routes.Gateways {
		address := g.Addresses[0]
		if c.listener < len(g.Addresses) {
			address = g.Addresses[c.listener]
		}
		host, port, _ := splitAddress(address) // Its gateway has checked it.
		brokers[i] = kmsg.MetadataResponseBroker{NodeID: g.NodeID, Host: host, Port: port}
		if g.Zone != "" {
			brokers[i].Rack = &g.Zone
		}
	}
	return brokers
}

func metadataTopic(req *kmsg.MetadataRequest, t *metadata.Topic, routes *routing.Routes, permit permit) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.IsInternal = &t.Name, t.ID, t.Name == offsetsTopic
	if req.IncludeTopicAuthorizedOperations {
		topic.AuthorizedOperations = permit.operations(kmsg.ACLResourceTypeTopic, t.Name)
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
