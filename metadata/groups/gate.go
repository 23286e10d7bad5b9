package groups

import (
	"context"
	"errors"

	"github.com/silt/silt/metadata/internal/pg"
)

// ErrOldRelease means that the cluster may still have a gateway that could not read a share or streams group. Try again later.
var ErrOldRelease = errors.New("share and streams groups are served once every process of the first release has stopped")

const selectUpgraded = `SELECT version >= 2 FROM version_gate WHERE one`

// AllowNewKinds returns nil if share and streams groups may be stored. The gate never closes again, so once this has succeeded it
// no longer asks Postgres.
func (s *Store) AllowNewKinds(ctx context.Context) error {
	if s.upgraded.Load() {
		return nil
	}
	var upgraded bool
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectUpgraded), &upgraded)
	if err := db.Send(ctx); err != nil {
		return err
	}
	if !upgraded {
		return ErrOldRelease
	}
	s.upgraded.Store(true)
	return nil
}
