package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/silt/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/cmd/silt/internal/operator"
	"github.com/silt/silt/internal/show"
)

// TopicsCommand is silt topics.
type TopicsCommand struct {
	List     listTopicsCommand    `cmd:"" default:"withargs" help:"List the topics."`
	Create   createTopicCommand   `cmd:"" help:"Create a topic."`
	Describe describeTopicCommand `cmd:"" help:"Show a topic's partitions and the configs that were set on it."`
	Grow     growTopicCommand     `cmd:"" help:"Add partitions to a topic. Keys will map to other partitions."`
	Delete   deleteTopicCommand   `cmd:"" help:"Delete a topic and its records."`

	Undelete operator.UndeleteCommand `cmd:"" help:"Bring a deleted topic back, with its records, configs and groups' offsets. This works on Silt's database."`
	Purge    operator.PurgeCommand    `cmd:"" help:"Give up a deleted topic now, to free its bytes. This works on Silt's database."`

	clientFlags
}

type topicArgument struct {
	Topic string `arg:"" help:"The topic's name."`
}

type listTopicsCommand struct {
	cli.JSONFlag
	Deleted bool `env:"-" help:"List the deleted topics that Silt still keeps. This reads the database, and asks no broker."`
	cli.OptionalPostgresFlag
}

func (c *listTopicsCommand) postgres() cli.PostgresFlag {
	return cli.PostgresFlag(c.OptionalPostgresFlag)
}

// Validate checks the flags. Kong calls it before Run.
func (c *listTopicsCommand) Validate() error {
	if c.Deleted {
		return c.postgres().Validate()
	}
	if c.postgres().Typed() {
		return errors.New("--postgres is for --deleted; the other topics are listed by a broker, which --brokers names")
	}
	return nil
}

func (c *listTopicsCommand) Run(ctx context.Context, parent *TopicsCommand) error {
	if c.Deleted {
		return operator.ListDeletedTopics(ctx, c.postgres().Database(), c.JSONFlag)
	}
	k, err := parent.ProvideKafka(ctx)
	if err != nil {
		return err
	}
	topics, err := k.admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("list the topics: %w", err)
	}
	type listed struct {
		Topic      string `json:"topic"`
		Partitions int    `json:"partitions"`
	}
	list, table := []listed{}, show.NewTable("TOPIC", "PARTITIONS")
	for _, name := range topics.Names() {
		list = append(list, listed{name, len(topics[name].Partitions)})
		table.Row(name, len(topics[name].Partitions))
	}
	if len(list) == 0 && !c.JSON {
		fmt.Fprintln(os.Stderr, "There are no topics. silt topics create makes one.")
		return nil
	}
	return c.Print(list, table)
}

type createTopicCommand struct {
	topicArgument
	Partitions *int32            `placeholder:"N" help:"How many partitions it has (the cluster's default)."`
	Config     map[string]string `placeholder:"KEY=VALUE" help:"Its configs, such as cleanup.policy=compact, with semicolons between."`
	Like       *string           `placeholder:"TOPIC" help:"Give it the number of partitions and the configs of this topic, except for what --partitions and --config say."`
}

// Validate checks the flags. Kong calls it before Run.
func (c *createTopicCommand) Validate() error {
	if c.Partitions != nil && *c.Partitions < 1 {
		return errors.New("--partitions must be at least 1")
	}
	return nil
}

func (c *createTopicCommand) Run(ctx context.Context, k *kafka) error {
	if c.Like != nil {
		if err := c.imitate(ctx, k.admin, *c.Like); err != nil {
			return err
		}
	}
	partitions, err := createTopic(ctx, k.admin, c.Topic, *cmp.Or(c.Partitions, new(int32(-1))), c.Config)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("topic %q exists; silt topics describe shows it", c.Topic)
	} else if err != nil {
		return err
	}
	fmt.Printf("Created topic %s with %s.\n", c.Topic, cli.Count(int64(partitions), "partition"))
	return nil
}

// imitate copies another topic's number of partitions and configs, except for those that the flags set.
func (c *createTopicCommand) imitate(ctx context.Context, admin *kadm.Client, model string) error {
	detail, err := topic.Lookup(ctx, admin, model)
	if err != nil {
		return err
	}
	inherited, err := ownConfigs(ctx, admin, model)
	if err != nil {
		return err
	}
	config := map[string]string{}
	for key, value := range inherited {
		if value != nil {
			config[key] = *value
		}
	}
	for key, value := range c.Config {
		config[strings.TrimSpace(key)] = value
	}
	c.Partitions, c.Config = cmp.Or(c.Partitions, new(int32(len(detail.Partitions)))), config
	return nil
}

// createTopic creates a topic, and returns how many partitions it got. Asking for -1 gives the cluster's default.
func createTopic(ctx context.Context, admin *kadm.Client, name string, partitions int32, config map[string]string) (int32, error) {
	configs := map[string]*string{}
	for key, value := range config {
		configs[strings.TrimSpace(key)] = new(strings.TrimSpace(value))
	}
	created, err := admin.CreateTopic(ctx, partitions, -1, configs, name)
	if err != nil {
		return 0, fmt.Errorf("create topic %q: %w", name, refusal{err, created.ErrMessage})
	}
	return created.NumPartitions, nil
}

type describeTopicCommand struct {
	topicArgument
	cli.JSONFlag
}

type describedPartition struct {
	Partition int32 `json:"partition"`
	Leader    int32 `json:"leader"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
}

func (c *describeTopicCommand) Run(ctx context.Context, k *kafka) error {
	detail, err := topic.Lookup(ctx, k.admin, c.Topic)
	if err != nil {
		return err
	}
	log, err := topic.Describe(ctx, k.admin, c.Topic)
	if err != nil {
		return err
	}
	configs, err := ownConfigs(ctx, k.admin, c.Topic)
	if Denied(err) { // An ACL to read or write records does not allow describing the configs.
		configs = nil
		fmt.Fprintln(os.Stderr, "The configs are left out: no ACL lets this user describe them.")
	} else if err != nil {
		return err
	}
	var partitions []describedPartition
	tables := []*show.Table{show.NewTable("PARTITION", "LEADER", "START", "END")}
	for _, p := range detail.Partitions.Sorted() {
		partitions = append(partitions, describedPartition{p.Partition, p.Leader, log.Start[p.Partition], log.End[p.Partition]})
		tables[0].Row(p.Partition, p.Leader, log.Start[p.Partition], log.End[p.Partition])
	}
	if len(configs) > 0 {
		tables = append(tables, show.NewTable("CONFIG", "VALUE"))
		for _, key := range slices.Sorted(maps.Keys(configs)) {
			tables[1].Row(key, configs[key])
		}
	}
	return c.Print(struct {
		Topic      string               `json:"topic"`
		Configs    map[string]*string   `json:"configs"`
		Partitions []describedPartition `json:"partitions"`
	}{c.Topic, configs, partitions}, tables...)
}

// ownConfigs returns the configs that were set on a topic.
func ownConfigs(ctx context.Context, admin *kadm.Client, name string) (map[string]*string, error) {
	described, err := admin.DescribeTopicConfigs(ctx, name)
	configs := map[string]*string{}
	for _, resource := range described {
		err = cmp.Or(err, resource.Err)
		for _, config := range resource.Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				configs[config.Key] = config.Value
			}
		}
	}
	return configs, topic.Explain(name, err)
}

type growTopicCommand struct {
	topicArgument
	Partitions int32 `required:"" placeholder:"N" help:"How many partitions it will have in all."`
	cli.ConsentFlag
}

const growWarning = `Topic %s goes from %d to %d partitions, and cannot shrink again.
Keys will map to other partitions. Records stay where they are, so a key's new records can be read before
its old ones, and compaction will not replace the old ones.
`

func (c *growTopicCommand) Run(ctx context.Context, k *kafka) error {
	detail, err := topic.Lookup(ctx, k.admin, c.Topic)
	if err != nil {
		return err
	}
	has := len(detail.Partitions)
	if int(c.Partitions) <= has {
		return fmt.Errorf("topic %q has %s and cannot shrink; --partitions is the new total, so it must be more", c.Topic, cli.Count(int64(has), "partition"))
	}
	fmt.Printf(growWarning, c.Topic, has, c.Partitions)
	if err := c.Confirm(ctx, "grow it"); err != nil {
		return fmt.Errorf("the topic is unchanged: %w", err)
	}
	grown, err := k.admin.UpdatePartitions(ctx, int(c.Partitions), c.Topic)
	if err = cmp.Or(err, grown.Error()); err != nil {
		return fmt.Errorf("grow topic %q: %w", c.Topic, refusal{err, grown[c.Topic].ErrMessage})
	}
	fmt.Printf("Topic %s has %d partitions.\n", c.Topic, c.Partitions)
	return nil
}

type deleteTopicCommand struct {
	topicArgument
	cli.ConsentFlag
}

func (c *deleteTopicCommand) Run(ctx context.Context, k *kafka) error {
	log, err := topic.Describe(ctx, k.admin, c.Topic)
	if err != nil {
		return err
	}
	var offsets int64
	for p, end := range log.End {
		offsets += end - log.Start[p]
	}
	fmt.Printf("Topic %s has up to %s in %s. Only silt topics undelete can bring it back, and only within Silt's --undelete-window.\n",
		c.Topic, cli.Count(offsets, "record"), cli.Count(int64(len(log.End)), "partition"))
	if err := c.Confirm(ctx, "delete it"); err != nil {
		return fmt.Errorf("the topic is kept: %w", err)
	}
	if deleted, err := k.admin.DeleteTopic(ctx, c.Topic); err != nil {
		return fmt.Errorf("delete topic %q: %w", c.Topic, refusal{err, deleted.ErrMessage})
	}
	fmt.Printf("Deleted topic %s.\n", c.Topic)
	return nil
}
