package gateway

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/gateway/internal/adminapi"
	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/dispatch"
	"github.com/silt/silt/gateway/internal/groupapi"
	"github.com/silt/silt/gateway/internal/recordapi"
	"github.com/silt/silt/gateway/internal/transport"
	"github.com/silt/silt/gateway/internal/txnapi"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
)

// newTransport builds the handlers from the gateway's parts, and returns the server that passes requests to them.
func (s *server) newTransport() *transport.Server {
	quotas := api.NewQuotas(s.store.Policy.Current, s.metrics.throttled)
	admin := &adminapi.Handlers{
		Topics: s.store.Topics, Groups: s.store.Groups, Policy: s.store.Policy,
		Members: s.members, Coordinator: s.groups, Reader: s.reader, ClusterID: s.clusterID, Flags: s.cfg.adminFlags(),
		Traffic: s.traffic,
		Health:  s.health,
		Site:    s.web.Site(),
	}
	apis := dispatch.Table(dispatch.Handlers{
		Records: &recordapi.Handlers{
			Topics: s.store.Topics, Views: s.store.Views, Transactions: s.store.Transactions, Policy: s.store.Policy,
			Members: s.members, Segmenter: s.segmenter, Reader: s.reader, Quotas: quotas, Drain: s.drain, Metrics: s.metrics.records,
			MaxDecompressedBytes: s.cfg.Limits.MaxDecompressedBytes, SessionRoom: semaphore.NewWeighted(s.cfg.fetchSessionBytes()),
			Owners: s.owners, ShareSessions: &s.shareSessions,
		},
		Groups: &groupapi.Handlers{
			Topics: s.store.Topics, Groups: s.store.Groups, Members: s.members, Coordinator: s.groups, Reader: s.reader, Drain: s.drain,
		},
		Transactions: &txnapi.Handlers{
			Topics: s.store.Topics, Producers: s.store.Producers, Transactions: s.store.Transactions,
			Members: s.members, Coordinator: s.groups, Reader: s.reader,
		},
		Admin: admin,
	})
	admin.APIs = apis // ApiVersions is in the table that it answers from.
	return transport.New(transport.Config{
		APIs: apis, Limits: transport.Limits(s.cfg.Limits), Memory: s.memory, Drain: s.drain,
		Authorizer: api.NewAuthorizer(s.store.Policy.Current, s.cfg.Security.Superusers, s.log, s.metrics.denials), Quotas: quotas,
		Logins: s.security.logins, Certificates: s.security.certificates, SessionLifetime: s.cfg.Security.SessionLifetime,
		Policy: s.store.Policy.Current, StoredNames: s.store.StoredNames, Log: s.log, Metrics: s.metrics.transport, Meter: s.meter,
	})
}

func (cfg *Config) adminFlags() adminapi.Flags {
	return adminapi.Flags{
		Zone: cfg.Zone, DefaultPartitions: cfg.DefaultPartitions, NoAutoCreateTopics: cfg.NoAutoCreateTopics,
		MaxConnections: cfg.Limits.MaxConnections, MaxConnectionsPerAddress: cfg.Limits.MaxConnectionsPerAddress,
		MaxProduceBytes: cfg.Limits.MaxProduceBytes, IdleTimeout: cfg.Limits.IdleTimeout,
		SessionLifetime: cfg.Security.SessionLifetime, GroupInitialDelay: cfg.GroupInitialDelay,
	}
}

func (s *server) createOffsetsTopic(ctx context.Context) error {
	if s.store.Topics.ByName(api.OffsetsTopic) != nil {
		return nil
	}
	_, err := s.store.Topics.Create(ctx, journal.NewTopic{
		Name: api.OffsetsTopic, Partitions: 1, ReplicationFactor: api.DefaultReplicationFactor,
		Configs: topicconfig.Overrides{"cleanup.policy": "compact"},
	})
	if errors.Is(err, journal.ErrTopicExists) {
		return nil
	}
	return err
}
