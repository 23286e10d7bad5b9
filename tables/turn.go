package tables

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/metadata/leases"
)

// turnTime is how long a turn reads records, and how long it then goes on to further merges, before it lets other tables have theirs.
const turnTime = 20 * time.Second

// A turn is a stretch of work on one table, under its lease.
type turn struct {
	*process
	folder  folder
	lease   catalog.Lease
	current *version
}

// takeTurn does a bounded part of a job, and reports whether more is left. It does nothing if another process has the table, or has
// changed it since the job last saw it.
func (p *process) takeTurn(ctx context.Context, j *job) (more bool, _ error) {
	f := folder{table: j.table, bucket: p.bucket, location: p.location}
	if j.table.State == catalog.Dropped {
		return false, p.remove(ctx, f, j)
	}
	lease, found, err := p.store.Catalog.Take(ctx, j.table.ID)
	if errors.Is(err, metadata.ErrConflict) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	ctx, release := p.hold(ctx, lease)
	defer release()
	if found.State != j.table.State || found.Location != j.table.Location {
		return false, nil
	}

	t := &turn{process: p, folder: f, lease: lease}
	more, err = t.work(ctx, j)
	if err != nil && !errors.Is(err, errNotUploaded) {
		_ = p.store.Catalog.Report(ctx, lease, err.Error()) // The caller logs it too.
	} else if found.Problem != "" {
		_ = p.store.Catalog.Report(ctx, lease, "") // The next commit clears it too.
	}
	return more, err
}

// hold renews a lease until release is called. The context that it returns ends if the lease is lost.
func (p *process) hold(ctx context.Context, lease catalog.Lease) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for pause.For(ctx, leases.RenewInterval) {
			if errors.Is(p.store.Catalog.Renew(ctx, lease), metadata.ErrTooLate) {
				cancel()
			}
		}
	})
	return ctx, func() {
		cancel()
		renewing.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leases.RenewInterval)
		defer cancel()
		_ = p.store.Catalog.Release(ctx, lease) // Otherwise it runs out.
	}
}

// work takes each step that is due. One that fails does not hold up the others.
func (t *turn) work(ctx context.Context, j *job) (more bool, err error) {
	if t.current, err = t.folder.load(ctx, j.table.Version); err != nil {
		return false, err
	}
	var appending, merging, expiring, sweeping error
	if j.appends {
		j.behind, appending = t.append(ctx, j.extent)
		j.appends = j.behind
	}
	if t.current.Location == "" {
		return false, appending
	}
	if j.table.State == catalog.On {
		more, merging = t.mergeSmallFiles(ctx)
	}
	if j.expires && len(t.expirable(t.current, time.Now())) > 0 {
		expiring = t.commit(ctx, change{kind: expiryKind})
	}
	if j.sweeps {
		j.sweeps, sweeping = false, t.sweep(ctx, t.folder, j.agenda)
	}
	j.table.Version, j.seen, j.expireAt = t.current.Version, t.current.Location, t.nextExpiry(t.current)
	if failures := errors.Join(merging, expiring, sweeping); failures != nil && errors.Is(appending, errNotUploaded) {
		appending = nil
	}
	return more || j.appends, errors.Join(appending, merging, expiring, sweeping)
}

// commit makes a change the table's next version. Its files are stored before the catalog names them, so a crash in between leaves
// only garbage. If the outcome is unknown, the next turn learns it from the catalog.
func (t *turn) commit(ctx context.Context, c change) error {
	next, err := t.writeVersion(ctx, c)
	if err == nil {
		err = t.store.Catalog.Commit(ctx, t.lease, t.current.Location, next.Version)
	}
	if err != nil {
		return fmt.Errorf("commit the %s: %w", c.kind, err)
	}
	t.current = next
	t.metrics.commits.WithLabelValues(string(c.kind)).Inc()
	t.metrics.written.WithLabelValues(string(c.kind)).Add(float64(total(c.added).bytes))
	return nil
}
