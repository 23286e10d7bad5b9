//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/testkit/history"
)

const restoreCommand = "`silt restore`"

var (
	// These two have a producer id and an epoch as their groups.
	abortedInReport = regexp.MustCompile(`(?m)^\S+ +(\d+) +(\d+) +\d+$`)
	abortedInLog    = regexp.MustCompile(`(?m)^.*a transaction whose end is unknown".* producer_id=(\d+) epoch=(\d+).*$`)

	abortedTable = regexp.MustCompile(`(?s)RECORDS-LEFT-OUT\n.*?(\n\n|$)`)
	// inUse is a refusal that ends once the leases of dead processes have run out.
	inUse = regexp.MustCompile(`(?i)in use|another restore`)
)

// namesRestore reports whether a gateway asks for a restore. One that is running must do so in its log, after the given length.
// One that is not is started, and may instead find the database fit to serve.
func (r *round) namesRestore(g *member, logged int) bool {
	if g.Process != nil {
		if !eventually(recovery, func() bool { log := g.Log(); return strings.Contains(log[min(logged, len(log)):], restoreCommand) }) {
			r.anomaly(history.Stuck, "%s has lost its database, and does not name %s", g.name, restoreCommand)
		}
		return true
	}
	cfg := g.nextConfig()
	var err error
	if !eventually(setupTimeout, func() bool { err = g.tryStart(cfg); return err == nil || strings.Contains(err.Error(), restoreCommand) }) {
		r.anomaly(history.Stuck, "%s neither starts nor names %s: %v", g.name, restoreCommand, err)
	}
	if err == nil {
		r.count("starts that needed no restore")
	}
	return err != nil
}

// restore runs `silt restore` until it succeeds. It may fail only while the bucket is down, or while a dead process's lease lasts.
func (r *round) restore() {
	var out string
	var err error
	eventually(recovery, func() bool {
		calm, began := r.isCalm(), time.Now()
		if out, err = r.runRestore(setupTimeout); err == nil {
			r.restoreTakes = time.Since(began)
		}
		return err == nil || calm && !inUse.MatchString(out)
	})
	if err != nil {
		r.anomaly(history.Damaged, "silt restore: %v\n%s", err, out)
	}
	r.note("silt restore has ended")
}

// restoreAtSecondTry kills a restore at a random moment, and runs it again.
func (r *round) restoreAtSecondTry() {
	<-r.calm
	after := r.upTo(r.restoreTakes)
	out, err := r.runRestore(after)
	if err == nil {
		r.count("restores that ended before they could be killed")
		r.restoreTakes = after
		return
	}
	r.count("restores killed")
	r.note("killed silt restore after %v, at %q", after.Round(time.Millisecond), out[strings.LastIndex(strings.TrimSpace(out), "\n")+1:])
	r.restore()
}

// runRestore runs `silt restore` with every gateway's spool, and kills it if it takes longer than limit.
func (r *round) runRestore(limit time.Duration) (string, error) {
	args := []string{"--yes"}
	for _, g := range r.gateways {
		args = append(args, "--spool", g.spool)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), limit)
	defer cancel()
	out, err := r.command(ctx, "restore", r.store.Via(r.slow.Addr()), args...).CombinedOutput()
	must(r.t, os.WriteFile(filepath.Join(r.logs, fmt.Sprintf("restore.%s.log", time.Now().UTC().Format("150405.000"))), out, 0o600))
	var named []history.Identity
	for _, row := range abortedInReport.FindAllStringSubmatch(abortedTable.FindString(string(out)), -1) {
		named = append(named, identityOf(row))
	}
	r.addAborted(named)
	return string(out), err
}

// readHealersLogs notes the aborted transactions that gateways have named since the last call.
func (o *ordeal) readHealersLogs() {
	var named []history.Identity
	for _, g := range o.gateways {
		for _, line := range abortedInLog.FindAllStringSubmatch(g.Log(), -1) {
			if !o.reported[line[0]] {
				o.reported[strings.Clone(line[0])], named = true, append(named, identityOf(line))
			}
		}
	}
	o.addAborted(named)
}

func identityOf(match []string) history.Identity {
	producer, _ := strconv.ParseInt(match[1], 10, 64) // The pattern has matched digits.
	epoch, _ := strconv.ParseInt(match[2], 10, 16)
	return history.Identity{Producer: producer, Epoch: int16(epoch)}
}
