// Command bench measures Silt beside Apache Kafka. It runs them in turn, on this machine, under the same load.
//
// Package rig starts the systems under test, package workloads drives them, and package report prints the figures.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/silt/silt/bench/report"
	"github.com/silt/silt/bench/workloads"
)

func main() {
	var f workloads.Flags
	names := kong.Vars{"works": workloads.Names, "published": workloads.Published}
	command := kong.Parse(&f, kong.Name("bench"), names, kong.Description("Measure Silt beside Apache Kafka."))
	log.SetFlags(log.Ltime)

	// The first signal stops the run and cleans up. A second signal is no longer caught, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	command.FatalIfErrorf(run(ctx, f))
}

func run(ctx context.Context, f workloads.Flags) error {
	if runtime.GOOS != "linux" {
		return errors.New("it needs Linux, whose /proc tells the servers' CPU time and memory")
	}
	for _, name := range f.Work {
		if err := measure(ctx, f, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// measure runs one workload and prints its table. With --write it also puts the table into the manual.
func measure(ctx context.Context, f workloads.Flags, name string) error {
	measured, err := workloads.Run(ctx, f, name)
	if err != nil {
		return err
	}
	if len(measured.Results) == 0 {
		log.Printf("%s is left out: --only and --rows leave nothing of it", name)
		return nil
	}
	fmt.Println(measured.Markdown())
	if f.Write {
		return report.Publish(name, measured)
	}
	return nil
}
