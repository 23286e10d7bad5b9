package tables

import (
	"context"
	"errors"
	"hash/maphash"
	"path"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/metadata/catalog"
)

const (
	deletionsAtOnce = 1000
	// A sweep lists all of a table's files. The next waits for restPerFile for each of them, if that is longer than the grace period.
	restPerFile = 10 * time.Millisecond
)

// A mark is a version of a table that a process has seen in the catalog. What that version does not name, no later one does, apart from
// files that were written for later ones. So the rest can be deleted once the grace period has passed and the archive has the version.
type mark struct {
	catalog.Version
	dropped     bool // The table had been dropped, so all of its files can go.
	incarnation int64
	due         time.Time
}

// notice takes note of a table as a survey has read it from an incarnation of the database.
func (a *agenda) notice(t catalog.Table, incarnation int64, now time.Time, grace time.Duration) {
	dropped := t.State == catalog.Dropped
	if a.mark != nil && (a.mark.incarnation != incarnation || a.mark.dropped != dropped) {
		a.mark, a.marked = nil, ""
	}
	if a.mark == nil && (dropped || t.Location != a.marked) {
		a.mark = &mark{Version: t.Version, dropped: dropped, incarnation: incarnation, due: now.Add(max(grace, a.rest))}
		a.marked = t.Location
	}
	// Another process has committed. It will expire the snapshots itself, unless it dies.
	if t.Location != a.seen && a.expireAt.IsZero() {
		a.expireAt = now.Add(grace)
	}
}

// sweep deletes the files that were garbage in the marked version. It deletes nothing unless it has read all that the version names.
func (p *process) sweep(ctx context.Context, f folder, a *agenda) error {
	number, named, err := f.namedBy(ctx, a.mark.Version)
	if errors.Is(err, bucket.ErrNotFound) && a.mark.Location != f.table.Location {
		a.mark = nil // Another process has swept by a later version.
		return nil
	}
	if err != nil {
		a.mark, a.marked = nil, "" // A later version may be readable.
		return err
	}
	listed, err := p.deleteFiles(ctx, f, func(key string) bool {
		writtenFor, ours := versionOf(key)
		return ours && writtenFor <= number && !named.has(key)
	})
	if err == nil {
		a.mark, a.rest = nil, time.Duration(listed)*restPerFile
	}
	return err
}

// remove deletes the files of a dropped table, and then its row.
func (p *process) remove(ctx context.Context, f folder, j *job) error {
	if !j.sweeps {
		return nil
	}
	_, err := p.deleteFiles(ctx, f, func(key string) bool {
		_, ours := versionOf(key)
		return ours
	})
	if err != nil {
		return err
	}
	p.log.Info("deleted the files of a dropped table", "table", f.table.Name)
	return p.store.Catalog.Forget(ctx, f.table.ID)
}

// deleteFiles is the only function that removes a table's files from the bucket. It returns how many files it has listed.
func (p *process) deleteFiles(ctx context.Context, f folder, isGarbage func(key string) bool) (listed int, _ error) {
	var keys []string
	flush := func() error {
		gone, err := p.bucket.Delete(ctx, keys)
		p.metrics.deleted.Add(float64(len(gone)))
		keys = nil
		return err
	}
	for object, err := range p.bucket.List(ctx, f.table.Folder) {
		if err == nil && isGarbage(object.Key) {
			keys = append(keys, object.Key)
		}
		if len(keys) == deletionsAtOnce {
			err = flush()
		}
		if err != nil {
			return 0, err
		}
		listed++
	}
	return listed, flush()
}

// names is a set of files. It holds only a hash of each one's name, and so may seem to have a file that it lacks, which then stays
// until the next sweep.
type names struct {
	seed   maphash.Seed
	hashes map[uint64]struct{}
}

func (n names) add(file string) { n.hashes[maphash.String(n.seed, path.Base(file))] = struct{}{} }

func (n names) has(file string) bool {
	_, found := n.hashes[maphash.String(n.seed, path.Base(file))]
	return found
}

// namedBy returns the number of a version, and every file that it or any of its snapshots names.
func (f folder) namedBy(ctx context.Context, at catalog.Version) (number int64, named names, _ error) {
	number, meta, err := f.readMetadata(ctx, at)
	if err != nil {
		return 0, named, err
	}
	named = names{maphash.MakeSeed(), map[uint64]struct{}{}}
	named.add(at.Location)
	for previous := range meta.PreviousFiles() {
		named.add(previous.MetadataFile)
	}
	read := map[string]bool{}
	for _, snapshot := range meta.Snapshots() {
		named.add(snapshot.ManifestList)
		manifests, err := f.readManifestList(ctx, &snapshot)
		if err != nil {
			return 0, named, err
		}
		for _, m := range manifests {
			if read[m.FilePath()] {
				continue
			}
			read[m.FilePath()] = true
			named.add(m.FilePath())
			entries, err := f.readManifest(ctx, m)
			if err != nil {
				return 0, named, err
			}
			for _, e := range entries {
				named.add(e.DataFile().FilePath())
			}
		}
	}
	return number, named, nil
}
