package segments

import (
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

// A replay does not ask again whether the spools are willing. They were, and they have the copies.
const replayOpenSegment = `
WITH s AS (INSERT INTO segments (writer, number, state, bytes, live_bytes) VALUES ($1, $2, 'open', 0, 0))
INSERT INTO spooled (writer, number, copies, holders) VALUES ($1, $2, cardinality($3::bigint[]), $3)`

const replayHolders = `UPDATE spooled SET holders = $4 WHERE writer = $1 AND number = $2 AND holders = $3`

const replayWriter = insertWriter + ` ON CONFLICT DO NOTHING`

// A spooled segment's position in its chain is twice its length, and one more once it is sealed.
const selectPosition = `
SELECT coalesce((SELECT 2 * bytes + (state <> 'open')::integer FROM segments WHERE writer = $1 AND number = $2), -1)`

const unopened = -1

func openAt(bytes int64) int64 { return 2 * bytes }

func sealedAt(bytes int64) int64 { return 2*bytes + 1 }

func chainOf(id segment.ID) redo.Chain {
	read := redo.NewStatement(selectPosition, id.Writer, id.Number)
	return redo.Chain{Name: "segment " + id.String(), Read: read, Unique: true, Removable: true}
}

// RememberGrowth notes that tx raises the length of an open segment.
func RememberGrowth(tx *pg.Pipeline, id segment.ID, from, to int64) {
	tx.Draft().Move(chainOf(id), openAt(from), openAt(to))
}
