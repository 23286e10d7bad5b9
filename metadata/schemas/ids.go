package schemas

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// idLeap is how far a jump moves the next id. An id has only 31 bits, so it cannot leap past all that could have happened, as an
// offset does. Instead no id is given out that lies idLeap or more beyond the next id that the archive has.
const idLeap = 10_000

// MaxImportedID leaves ids for the schemas that are registered after an import.
const MaxImportedID = 2_000_000_000

// The refusals of an id.
var (
	ErrIDTaken = errors.New("that id or GUID names another schema, or once did")
	ErrNoIDs   = fmt.Errorf("every schema id up to %d has been used or skipped", math.MaxInt32)
)

// The database stays closed until the archive has the result of a recovery, so the new next id counts as archived.
const skipIDs = `UPDATE schema_registry SET next_id = next_id + $1, archived_id = next_id + $1 WHERE one`

// QueueJump queues a move of the next id past any that lost commits may have given out. width is how far the jump moves offsets.
func QueueJump(tx *pg.Pipeline, width int64) {
	tx.Queue(skipIDs, idLeap*max(1, width/int64(ledger.Leap)))
}

// A holder is a row of schemas that has the digest, the id or the GUID that a registration asks for.
type holder struct {
	id     ID
	same   bool // It has the registration's digest.
	erased bool
}

// chooseID returns the id for a schema. wanted is the id that an import asks for, or 0. holders are in the order of their ids.
func chooseID(next int64, wanted ID, holders []holder) (_ holder, isNew bool, _ error) {
	for _, h := range holders {
		if !h.same {
			return holder{}, false, ErrIDTaken
		}
	}
	if i := slices.IndexFunc(holders, func(h holder) bool { return wanted == 0 || h.id == wanted }); i >= 0 {
		return holders[i], false, nil
	}
	switch {
	case wanted != 0:
		return holder{id: wanted}, true, nil
	case next > math.MaxInt32:
		return holder{}, false, ErrNoIDs
	}
	return holder{id: ID(next)}, true, nil
}
