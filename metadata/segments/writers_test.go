package segments_test

import (
	"testing"

	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
)

func TestSegmentNamesAreNeverShared(t *testing.T) {
	db := dbtest.New(t)
	keys := map[string]segment.ID{}
	for _, p := range []*storetest.Process{storetest.Start(db), storetest.Start(db)} {
		for range 100 {
			id := p.Segments.NextSegment()
			keys[id.Key()] = id
		}
	}
	dbtest.WantEqual(t, "keys", len(keys), 200)
}
