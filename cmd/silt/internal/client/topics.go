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

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/topic"
	"github.com/silt/silt/cmd/silt/internal/operator"
	"github.com/silt/silt/internal/show"
)

// TopicsCommand is silt topics.
type TopicsCommand struct {
	List     listTopicsCommand    `cmd:"" default:"withargs" help:"List the topics."`
	Create   createTopicCommand   `cmd:"" help:"Create a topic."`
	Describe describeTopicCommand `cmd:"" help:"Show a topic's partitions and the configs that were set on it."`
	Configs  topicConfigsCommand  `cmd:"" help:"Show all of a topic's configs, with the defaults."`
	Alter    alterTopicCommand    `cmd:"" help:"Change a topic's configs, or add partitions. It asks first if records could be lost, or keys would move."`
	Grow     growTopicCommand     `cmd:"" help:"Add partitions to a topic. Keys will map to other partitions."`
	Trim     trimTopicCommand     `cmd:"" aliases:"delete-records" help:"Delete a topic's records before an offset or a time."`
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
	Config     map[string]string `placeholder:"KEY=VALUE" help:"Its configs, such as cleanup.policy=compact or retention.ms=7d, with semicolons between."`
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
		if err := c.imitate(ctx, k, *c.Like); err != nil {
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
func (c *createTopicCommand) imitate(ctx context.Context, k *kafka, model string) error {
	detail, err := topic.Lookup(ctx, k.admin, model)
	if err != nil {
		return err
	}
	inherited, err := k.ownConfigs(ctx, model)
	if err != nil {
		return err
	}
	for key, value := range c.Config {
		inherited[strings.TrimSpace(key)] = value
	}
	c.Partitions, c.Config = cmp.Or(c.Partitions, new(int32(len(detail.Partitions)))), inherited
	return nil
}

// createTopic creates a topic, and returns how many partitions it got. Asking for -1 gives the cluster's default.
func createTopic(ctx context.Context, admin *kadm.Client, name string, partitions int32, config map[string]string) (int32, error) {
	plain, err := plainConfigs(config)
	if err != nil {
		return 0, err
	}
	configs := map[string]*string{}
	for key, value := range plain {
		configs[key] = &value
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
	configs, err := k.ownConfigs(ctx, c.Topic)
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
		Configs    map[string]string    `json:"configs"`
		Partitions []describedPartition `json:"partitions"`
	}{c.Topic, configs, partitions}, tables...)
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
