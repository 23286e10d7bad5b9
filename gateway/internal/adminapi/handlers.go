// Package adminapi serves the Kafka APIs that describe and change the cluster, with one file for each API.
package adminapi

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/meter"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/health"
	"github.com/silt/silt/internal/web"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/policy"
)

// Handlers serves the APIs that describe the cluster, and those that change its topics, configs and security settings.
type Handlers struct {
	Topics      *journal.Topics
	Groups      *groups.Store
	Policy      *policy.Store
	Members     *routing.Membership
	Coordinator *coordinator.Coordinator
	Reader      *reader.Reader
	Traffic     *meter.Cluster

	APIs      api.Table
	ClusterID string
	Flags     Flags
	Site      web.Site
	Health    func(context.Context) health.Report
}

// Flags are the gateway's settings that the handlers act on, or that DescribeConfigs shows as a broker's configs.
type Flags struct {
	Zone               string
	DefaultPartitions  int
	NoAutoCreateTopics bool

	MaxConnections, MaxConnectionsPerAddress, MaxProduceBytes int
	IdleTimeout, SessionLifetime, GroupInitialDelay           time.Duration
}

var errNamedTwice = api.Refuse(kerr.InvalidRequest, "the topic is named twice")
