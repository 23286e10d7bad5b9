// Command bench measures Silt beside Apache Kafka: in turn, on this machine, under the same load.
//
// A system is a server under test and a workload is what its clients do. A contest runs one on several systems.
// A trial measures Silt's compactor, which Kafka has no like of.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
)

const works = "stream,wide,partitions,small,untuned,replicated,acks,java,object,replay,bill,idle,tenfold," +
	"groups,commits,transactions,scale,failover,merge,trickle,keys,beside,overload,readers"

type flags struct {
	Work        []string      `default:"${works}" enum:"${works}" help:"The workloads to run, of ${enum}."`
	Write       bool          `help:"Put each workload's table and charts into docs/reference/performance.md, as it ends."`
	Partitions  int32         `default:"16" help:"stream, small, replicated, acks, replay, bill, merge, beside: partitions of each round's topic."`
	RecordBytes int           `default:"1024" help:"The size of a record's value, unless the workload is about that."`
	RoundBytes  byteSize      `placeholder:"SIZE" help:"How much a round at full speed writes and reads (up to 2GiB, by workload)."`
	RoundTime   time.Duration `default:"3s" help:"acks, object, java, untuned: how long a round is measured. scale, failover: how long the load runs before a gateway joins or is killed."`
	SlowBucket  bool          `help:"replicated: use MinIO behind the model of S3's delays, as acks, java and scale do, in place of a folder."`
	Members     int           `default:"1000" help:"groups: members of a group, and partitions of its topic."`
	Warmups     *int          `placeholder:"N" help:"Rounds that come first and do not count (up to 10, by workload)."`
	Rounds      int           `default:"3" help:"Rounds that are measured."`
	Only        string        `default:"" enum:",silt,kafka" placeholder:"silt|kafka" help:"Measure only Silt, or only Kafka."`
	Rows        string        `placeholder:"TEXT" help:"Measure only the rows whose names contain this."`
	Dir         string        `type:"existingdir" help:"A folder on the disk to measure (the temporary folder). Nothing is left in it."`
	Profile     string        `type:"path" placeholder:"FILE" help:"Save CPU profiles of the first gateway, and in FILE.compactor of the compactor, during the last round, for as long as the one before took."`

	Trials trialFlags `embed:"" group:"The compactor (merge, trickle, keys, beside)"`
}

// Validate is called by kong.
func (f flags) Validate() error {
	switch {
	case f.Partitions < 1 || f.RecordBytes < 1 || f.Rounds < 1:
		return errors.New("--partitions, --record-bytes and --rounds must be at least 1")
	case f.Write && f.Only+f.Rows != "":
		return errors.New("--write needs whole tables, without --only or --rows")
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

func main() {
	var f flags
	command := kong.Parse(&f, kong.Name("bench"), kong.Vars{"works": works}, kong.Description("Measure Silt beside Apache Kafka."))
	log.SetFlags(log.Ltime)

	// The first signal cleans up. A second one is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command.FatalIfErrorf(run(ctx, f))
}

func run(ctx context.Context, f flags) error {
	if runtime.GOOS != "linux" {
		return errors.New("it needs Linux, whose /proc tells the servers' CPU time and memory")
	}
	contests, trials := newContests(f), newTrials(f)
	for _, name := range f.Work {
		var measured table
		var err error
		if t := trials[name]; t == nil {
			measured, err = contests[name].run(ctx, f)
		} else if f.Only != "kafka" {
			measured, err = runTrial(ctx, f, t)
		}
		if err == nil && len(measured.results) == 0 {
			log.Printf("%s is left out: --only and --rows leave nothing of it", name)
			continue
		}
		if err == nil {
			if fmt.Println(measured.markdown()); f.Write {
				err = publish(name, measured)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
