package workloads

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// Published lists the contests and trials that have a table in the manual, with commas between. They run by default.
	Published = "stream,small,untuned,wide,late,replicated,acks,distant,object,transactions,commits,queue,idle-queue,replay,behind,merge,bill," +
		"failover,quiet,share,archive,heal,restore,mirror,iceberg"
	// Names lists all of them.
	Names = Published + ",partitions,java,idle,tenfold,groups,scale,trickle,keys,beside,overload,readers"
)

// Flags are the bench command's flags. Kong must be given Names as the variable "works", and Published as "published".
type Flags struct {
	Work        []string      `default:"${published}" enum:"${works}" placeholder:"NAME" help:"The workloads to run, of ${enum}. By default, those that the manual shows."`
	Write       bool          `help:"Put each workload's table and charts into docs/reference/performance.md, as it ends."`
	Partitions  int32         `default:"16" help:"stream, small, replicated, acks, distant, replay, bill, archive, share, merge, beside, quiet, iceberg: partitions of each round's topic."`
	RecordBytes int           `default:"1024" help:"The size of a record's value, unless the workload is about that."`
	RoundBytes  byteSize      `placeholder:"SIZE" help:"How much a round at full speed writes and reads (up to 2GiB, by workload)."`
	RoundTime   time.Duration `default:"3s" help:"acks, distant, object, java, untuned: how long a round is measured. scale, failover: how long the load runs before a gateway joins or is killed. heal: how far Postgres goes back."`
	SlowBucket  bool          `help:"replicated: use MinIO behind the model of S3's delays, as acks, java and scale do, in place of a folder."`
	Members     int           `default:"1000" help:"groups: members of a group, and partitions of its topic."`
	Warmups     *int          `placeholder:"N" help:"Rounds that come first and do not count (up to 10, by workload). This also replaces the six that Kafka needs."`
	Rounds      int           `default:"3" help:"Rounds that are measured."`
	Only        string        `default:"" enum:",silt,kafka" placeholder:"silt|kafka" help:"Measure only Silt, or only Kafka."`
	Rows        string        `placeholder:"TEXT" help:"Measure only the rows whose names contain this."`
	Dir         string        `type:"existingdir" help:"A folder on the disk to measure (the temporary folder). Nothing is left in it."`
	Profile     string        `type:"path" placeholder:"FILE" help:"Save CPU profiles of the first gateway, and in FILE.compactor of the compactor, during the last round, for as long as the one before took."`

	Trials trialFlags `embed:"" group:"Silt alone (merge, trickle, keys, beside, restore, iceberg)"`
}

// Validate checks the flags. Kong calls it after parsing them.
func (f Flags) Validate() error {
	switch {
	case f.Partitions < 1 || f.RecordBytes < 1 || f.Rounds < 1:
		return errors.New("--partitions, --record-bytes and --rounds must be at least 1")
	case f.Write && f.Only+f.Rows != "":
		return errors.New("--write needs whole tables, without --only or --rows")
	case f.Write && slices.ContainsFunc(f.Work, isUnpublished):
		return errors.New("--write is only for the workloads that the manual shows: " + Published)
	case f.Members < 2:
		return errors.New("--members must be at least 2")
	case f.RoundTime < time.Second:
		return errors.New("--round-time must be at least 1s")
	case f.Warmups != nil && *f.Warmups < 0:
		return errors.New("--warmups cannot be negative")
	case f.RoundBytes != 0 && int64(f.RoundBytes) < int64(f.RecordBytes):
		return errors.New("--round-bytes must hold at least one record")
	case f.Profile != "" && (f.Only == "kafka" || len(f.Work) != 1):
		return errors.New("--profile needs Silt to run, and a single workload in --work")
	case f.Profile != "" && newTrials(f)[f.Work[0]] != nil:
		return errors.New("--profile does not cover these workloads; use /debug/pprof/ at the address that is logged")
	}
	return f.Trials.validate(f.RecordBytes)
}

func isUnpublished(name string) bool { return !slices.Contains(strings.Split(Published, ","), name) }

type trialFlags struct {
	Runs               int           `default:"1" help:"How often each is run, on a new cluster and with no warm-up."`
	CompactInterval    time.Duration `default:"100ms" help:"The compactor's interval, of which all its waits are multiples."`
	BacklogBytes       byteSize      `default:"4GiB" help:"merge, beside: how much is written before the compactor starts."`
	SlowPartitions     int32         `default:"10000" help:"trickle: partitions."`
	Merges             int           `default:"60" help:"trickle: rounds of merges."`
	Slowest            int           `default:"1" placeholder:"N" help:"trickle: partitions get a record before every round, every 2nd, and so on up to every Nth (${default})."`
	Keys               int64         `default:"10000000" help:"keys: distinct keys."`
	KeyBytes           int           `default:"16" help:"keys: the size of a key."`
	Pace               int           `default:"5000" help:"beside: records a second."`
	RestoredPartitions int32         `default:"100000" help:"restore: partitions."`
	TableBytes         byteSize      `default:"1GiB" help:"iceberg: how much is written before silt-tables starts."`
	PacedFor           time.Duration `default:"20s" help:"beside: how long latency is measured without a backlog being merged."`
}

func (f trialFlags) validate(recordBytes int) error {
	switch {
	case f.Runs < 1 || f.SlowPartitions < 1 || f.Merges < 1 || f.Slowest < 1 || f.Keys < 1 || f.Pace < 1 || f.RestoredPartitions < 1:
		return errors.New("--runs, --slow-partitions, --merges, --slowest, --keys, --pace and --restored-partitions must be at least 1")
	case f.KeyBytes < leastKeyBytes:
		return fmt.Errorf("--key-bytes must be at least %d", leastKeyBytes)
	case f.CompactInterval <= 0 || f.PacedFor <= 0:
		return errors.New("--compact-interval and --paced-for must be positive")
	case f.TableBytes < orderBytes:
		return errors.New("--table-bytes must hold at least one record")
	case int64(f.BacklogBytes) < int64(recordBytes):
		return errors.New("--backlog-bytes must hold at least one record")
	}
	return nil
}

// A byteSize is a number of bytes, with or without a unit such as MiB.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 128MiB", text)
	}
	*b = byteSize(n)
	return nil
}
