package mirrors

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/policy"
)

const insertCopiedACLs = `INSERT INTO mirror_acls (cluster, digest) SELECT $1, unnest($2::bytea[]) ORDER BY 2 ON CONFLICT DO NOTHING`

const selectDroppedACLs = `SELECT digest FROM mirror_acls WHERE cluster = $1 EXCEPT SELECT unnest($2::bytea[])`

const deleteCopiedACLs = `DELETE FROM mirror_acls WHERE cluster = $1 AND digest = ANY ($2)`

// CopyACLs gives the policy all of a source cluster's ACLs, and removes those that were copied from there before and are no longer
// among them. An ACL is recorded before it is added, and forgotten after it is removed, so the next call finishes one that failed.
func (s *Store) CopyACLs(ctx context.Context, into *policy.Store, cluster string, theirs map[access.ACL]bool) error {
	digests := make([]string, 0, len(theirs))
	for a := range theirs {
		digests = append(digests, digestOf(a))
	}
	dropped := map[string]bool{}
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		var digest []byte
		tx.Queue(insertCopiedACLs, cluster, pg.ByteStrings(digests))
		pg.EachRow(tx.Queue(selectDroppedACLs, cluster, pg.ByteStrings(digests)), []any{&digest}, func() error {
			dropped[string(digest)] = true
			return nil
		})
		return nil
	})
	if err != nil {
		return err
	}
	err = into.Change(ctx, func(p *access.Policy) (change access.Change) {
		lacking := maps.Clone(theirs)
		for _, a := range p.ACLs {
			delete(lacking, a)
			if dropped[digestOf(a)] {
				change.RemoveACLs = append(change.RemoveACLs, a)
			}
		}
		change.AddACLs = slices.Collect(maps.Keys(lacking))
		return change
	})
	if err != nil || len(dropped) == 0 {
		return err
	}
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteCopiedACLs, cluster, pg.ByteStrings(slices.Collect(maps.Keys(dropped))))
		return nil
	})
}

// digestOf is stored, so it must not change.
func digestOf(a access.ACL) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %x %x %x %d %d", a.Type, a.Kind, a.Name, a.Principal, a.Host, a.Operation, a.Permission))
	return string(sum[:])
}
