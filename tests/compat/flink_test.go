//go:build compat && full

package compat

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

// The restored job has to commit a transaction that the killed job began, and to find and abort those that came after it. Flink
// has two strategies for finding them: one probes ids until it gets epoch 0, and the other lists transactions.
func TestFlinkCopiesEachLineOnceAcrossARestore(t *testing.T) {
	t.Parallel()
	for _, naming := range []string{"INCREMENTING", "POOLING"} {
		t.Run(naming, func(t *testing.T) {
			c, gateways := newFrameworkCluster(t)
			jars := c.compile(kafkatest.Framework("flink"), "../clients/flink/UppercaseJob.java")
			checkpoints := t.TempDir()
			settings := []string{
				"execution.checkpointing.interval=1s", "execution.checkpointing.dir=file://" + checkpoints,
				"restart-strategy.type=none", // An error ends the process.
				"pekko.ask.timeout=2min",
			}
			p := newPipeline(c, uppercase(func(brokers, _ string) *exec.Cmd {
				return c.framework(jars, "UppercaseJob", append([]string{brokers, naming}, settings...)...)
			}), gateways)

			first := p.startInstance("first job")
			p.step(first, "the job to work")
			checkpoint := p.hangAfterCheckpoint(first, checkpoints)
			aborted := p.awaitUncommitted(first)
			first.Kill()
			p.killGateway(gateways[0])
			if p.reached(tally{"HANG": 1}) {
				t.Fatal("the last checkpoint's transaction was committed before the restore")
			}

			p.awaitDeparture()
			settings = append(settings, "execution.state-recovery.path=file://"+checkpoint)
			restored := p.startInstance("restored job")
			p.step(restored, "the restored job to work")
			p.whileRunning(restored, "the source to commit its offsets", func() bool { return p.committedInputs() == p.fed+1 })
			p.finish(restored)

			written := tally{}
			for _, r := range c.read(p.gateways, p.app.output, kgo.ReadUncommitted()).toEnd() {
				p.app.count(r, written)
			}
			if written["HANG"] != 1 || written[aborted] != 2 {
				t.Fatalf("the checkpoint's last line was written %d times and a later one %d times, want 1 and 2", written["HANG"], written[aborted])
			}
		})
	}
}

// awaitDeparture waits until no gateway lists a dead one. Java's admin client asks a partition's leader for its
// producers, and if that leader has died, the client times out without looking for the new one.
func (p *pipeline) awaitDeparture() {
	p.t.Helper()
	for _, g := range p.gateways {
		p.eventually("the dead gateway's lease to run out", func() bool {
			resp, err := kmsg.NewPtrMetadataRequest().RequestWith(p.ctx, p.writer.Broker(int(g.NodeID())))
			return err == nil && len(resp.Brokers) == len(p.gateways)
		})
	}
}

// step adds a record to each partition, and waits until the job's output has them.
func (p *pipeline) step(instance *child.Process, what string) {
	p.t.Helper()
	p.feed()
	p.whileRunning(instance, what, func() bool { return p.reached(p.want) })
}

// hangAfterCheckpoint leaves one of the job's two tasks between a checkpoint and its commit, and returns the checkpoint's path.
func (p *pipeline) hangAfterCheckpoint(job *child.Process, checkpoints string) string {
	p.t.Helper()
	p.want["HANG"]++
	must(p.t, p.writer.ProduceSync(p.ctx, kgo.StringRecord("hang")).FirstErr())
	match, err := job.AwaitLog(p.ctx, regexp.MustCompile(`hanging after checkpoint (\d+)\.`))
	must(p.t, err)
	var found []string
	p.whileRunning(job, "the checkpoint to complete", func() bool {
		found, err = filepath.Glob(filepath.Join(checkpoints, "*", "chk-"+match[1], "_metadata"))
		must(p.t, err)
		return len(found) > 0
	})
	return found[0]
}

// awaitUncommitted feeds each partition once, and returns the first output that comes of it.
func (p *pipeline) awaitUncommitted(job *child.Process) string {
	p.t.Helper()
	reader := p.read(p.gateways, p.app.output, kgo.ReadUncommitted())
	defer reader.client.Close()
	reader.toEnd()
	p.feed()
	var records []*kgo.Record
	p.whileRunning(job, "the other task to write", func() bool {
		records = reader.arrived()
		return len(records) > 0
	})
	return string(records[0].Value)
}

func (p *pipeline) committedInputs() (count int) {
	p.t.Helper()
	offsets, err := kadm.NewClient(p.writer).FetchOffsets(p.ctx, p.app.group)
	must(p.t, err)
	offsets.Each(func(o kadm.OffsetResponse) { count += int(o.At) })
	return count
}
