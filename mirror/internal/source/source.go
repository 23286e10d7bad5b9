// Package source reads a cluster that speaks Kafka's protocol. It changes nothing there: it creates no topic, joins no group, and
// opens no fetch session.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxResponseBytes bounds one answer, and so the largest batch that can be read.
	maxResponseBytes = 128 << 20
	// askTimeout bounds each question, with the client's retries.
	askTimeout = 30 * time.Second
)

// A Client reads one cluster. Its methods may be called concurrently.
type Client struct {
	kafka *kgo.Client
	admin *kadm.Client
}

// New returns a client, which connects when it is first used. The caller closes it.
func New(options []kgo.Opt) (*Client, error) {
	kafka, err := kgo.NewClient(append(slices.Clip(options), kgo.BrokerMaxReadBytes(maxResponseBytes), kgo.RequestRetries(3))...)
	if err != nil {
		return nil, err
	}
	return &Client{kafka, kadm.NewClient(kafka)}, nil
}

// Close closes the connections.
func (c *Client) Close() { c.kafka.Close() }

// A Partition names one partition of the cluster.
type Partition struct {
	Topic string
	Index int32
}

// A Leader is the broker that serves a partition. Node is negative while there is none, and Epoch is if the cluster has no epochs.
type Leader struct{ Node, Epoch int32 }

// A Topic is what the cluster's metadata says of one.
type Topic struct {
	Name     string
	ID       [16]byte // Zero before Kafka 2.8.
	Internal bool
	Leaders  []Leader // By partition.
}

// A Cluster is what one broker knew at one moment. It may be a little out of date.
type Cluster struct {
	ID     string
	Topics map[string]Topic
}

// Leader returns a partition's leader, whose Node is negative if the partition is unknown.
func (c Cluster) Leader(p Partition) Leader {
	if leaders := c.Topics[p.Topic].Leaders; int(p.Index) < len(leaders) {
		return leaders[p.Index]
	}
	return Leader{-1, -1}
}

// Survey describes every topic that the client may see. It names none, so that no broker can take the request for one to create it.
func (c *Client) Survey(ctx context.Context) (Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.kafka)
	if err != nil {
		return Cluster{}, fmt.Errorf("list the topics: %w", err)
	}
	cluster := Cluster{Topics: make(map[string]Topic, len(resp.Topics))}
	if resp.ClusterID != nil {
		cluster.ID = *resp.ClusterID
	}
	for _, t := range resp.Topics {
		if t.Topic == nil || len(t.Partitions) == 0 {
			continue
		}
		topic := Topic{Name: *t.Topic, ID: t.TopicID, Internal: t.IsInternal, Leaders: slices.Repeat([]Leader{{-1, -1}}, len(t.Partitions))}
		for _, p := range t.Partitions {
			if p.Partition >= 0 && int(p.Partition) < len(topic.Leaders) {
				topic.Leaders[p.Partition] = Leader{p.Leader, p.LeaderEpoch}
			}
		}
		cluster.Topics[topic.Name] = topic
	}
	return cluster, nil
}

// An Edge is one of a log's notable offsets.
type Edge int

// The edges.
const (
	Start  Edge = iota // The first offset that can be read.
	Stable             // Where the oldest open transaction begins, or else the end.
	End                // The high watermark.
)

// Offsets returns an edge of each partition of the topics. It leaves out those that could not be asked, and the error then says why.
func (c *Client) Offsets(ctx context.Context, edge Edge, topics ...string) (map[Partition]int64, error) {
	offsets := map[Partition]int64{}
	if len(topics) == 0 {
		return offsets, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	list := c.admin.ListEndOffsets
	switch edge {
	case Start:
		list = c.admin.ListStartOffsets
	case Stable:
		list = c.admin.ListCommittedOffsets
	}
	listed, err := list(ctx, topics...)
	listed.Each(func(o kadm.ListedOffset) {
		if o.Err == nil && o.Offset >= 0 {
			offsets[Partition{o.Topic, o.Partition}] = o.Offset
		} else if err == nil {
			err = fmt.Errorf("topic %s: %w", o.Topic, cmp.Or(o.Err, errNoOffset))
		}
	})
	if err != nil {
		err = fmt.Errorf("list offsets: %w", err)
	}
	return offsets, err
}

var errNoOffset = errors.New("no offset was given")

// A Config is the value that applies to a topic.
type Config struct {
	Value string
	Own   bool // It was set on the topic, and does not come from the broker.
}

// Configs are a topic's configs by name, or why they could not be read.
type Configs struct {
	Values map[string]Config
	Err    error
}

// configsPerRequest keeps an answer to about a megabyte.
const configsPerRequest = 500

// Configs returns the configs of each topic.
func (c *Client) Configs(ctx context.Context, topics []string) map[string]Configs {
	all := make(map[string]Configs, len(topics))
	for some := range slices.Chunk(topics, configsPerRequest) {
		resources, err := c.describeConfigs(ctx, some)
		if err == nil {
			err = errors.New("the answer left the topic out")
		}
		for _, topic := range some {
			all[topic] = Configs{Err: err}
		}
		for _, r := range resources {
			configs := Configs{Values: map[string]Config{}, Err: kerr.ErrorForCode(r.ErrorCode)}
			for _, config := range r.Configs {
				if config.Value != nil {
					configs.Values[config.Name] = Config{*config.Value, config.Source == kmsg.ConfigSourceDynamicTopicConfig}
				}
			}
			all[r.ResourceName] = configs
		}
	}
	return all
}

func (c *Client) describeConfigs(ctx context.Context, topics []string) ([]kmsg.DescribeConfigsResponseResource, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic})
	}
	resp, err := req.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	return resp.Resources, nil
}

// Lasting reports whether asking again at once would meet the same error, as when an ACL is missing.
func Lasting(err error) bool {
	code, coded := errors.AsType[*kerr.Error](err)
	return coded && !code.Retriable || errors.Is(err, ErrUnreadable)
}
