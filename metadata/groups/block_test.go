package groups

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/golden"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/pg"
)

func sampleBlock() *block {
	const at = 1_800_000_000_000
	b := &block{
		0:  {present: true, offset: 7, retainedFrom: at, ordinal: 1},
		1:  {present: true, offset: -1, metadata: "member \x00\xff", retainedFrom: at + 1, ordinal: 1 << 40},
		2:  {present: true, offset: math.MaxInt64, metadata: "member \x00\xff", retainedFrom: at + 100*365*86_400_000, ordinal: 3},
		31: {present: true, offset: 1e12, retainedFrom: at - 1, ordinal: 4},
	}
	for i, letter := range []string{"a", "b", "c", "d"} {
		b[10+i] = blockOffset{present: true, metadata: strings.Repeat(letter, maxBlockMetadata), retainedFrom: at, ordinal: 5}
	}
	return b
}

func TestVersion1BlocksStayReadableInGoAndInSQL(t *testing.T) {
	const columns = "offsets %x\nmetadata %x\nages %x\n"
	want, written := sampleBlock(), sampleBlock().pack()
	text := golden.Check(t, "block-v1.txt", fmt.Appendf(nil, columns, written.offsets, written.metadata, written.ages))
	stored := packedBlock{retainedFrom: written.retainedFrom}
	_, err := fmt.Sscanf(string(text), columns, &stored.offsets, &stored.metadata, &stored.ages)
	dbtest.Check(t, err)

	inGo, err := stored.unpack()
	dbtest.Check(t, err)
	if *inGo != *want {
		t.Errorf("unpack gave %v", *inGo)
	}

	db := dbtest.New(t)
	rows, err := db.Conn.Query(t.Context(), `SELECT partition, next_offset, metadata, retained_from, ordinal
		FROM offsets_in(ROW(0, 'g', gen_random_uuid(), 64, $1, $2, $3, $4)::offset_blocks)`, stored.columns()...)
	dbtest.Check(t, err)
	var inSQL block
	for rows.Next() {
		var partition int
		var metadata []byte
		var retainedFrom time.Time
		o := blockOffset{present: true}
		dbtest.Check(t, rows.Scan(&partition, &o.offset, &metadata, &retainedFrom, &o.ordinal))
		o.metadata, o.retainedFrom = string(metadata), retainedFrom.UnixMilli()
		inSQL[partition-64] = o
	}
	dbtest.Check(t, rows.Err())
	if inSQL != *want {
		t.Errorf("offsets_in gave %v", inSQL)
	}
}

func TestGoAndSQLBothRecogniseADamagedBlock(t *testing.T) {
	db := dbtest.New(t)
	for name, damage := range map[string]func(*packedBlock){
		"another version":   func(p *packedBlock) { p.offsets[0]++ },
		"no offsets":        func(p *packedBlock) { p.offsets, p.ages = []byte{}, []byte{} },
		"short offsets":     func(p *packedBlock) { p.offsets = p.offsets[:len(p.offsets)-1] },
		"a time too late":   func(p *packedBlock) { p.ages[1] = 0xff },
		"short ages":        func(p *packedBlock) { p.ages = p.ages[1:] },
		"short metadata":    func(p *packedBlock) { p.metadata = p.metadata[1:] },
		"a place too high":  func(p *packedBlock) { p.offsets[1] = blockSize },
		"a partition twice": func(p *packedBlock) { p.offsets[1] = 1 },
	} {
		p := sampleBlock().pack()
		damage(&p)
		_, err := p.unpack()
		dbtest.WantError(t, name, err, ErrDamagedBlock)
		var sound bool
		var offsets int
		dbtest.Check(t, db.Conn.QueryRow(t.Context(), `SELECT is_sound(b), (SELECT count(o.*) FROM offsets_in(b) AS o)
			FROM (SELECT ROW(0, 'g', gen_random_uuid(), 0, $1, $2, $3, $4)::offset_blocks AS b) AS k`, p.columns()...).Scan(&sound, &offsets))
		if sound || offsets > 0 {
			t.Errorf("%s: is_sound gave %t, and offsets_in %d offsets", name, sound, offsets)
		}
	}
}

func TestAGatewayThatReadsNoBlocksGetsNoSlotThatHasOne(t *testing.T) {
	db := dbtest.New(t)
	p := sampleBlock().pack()
	db.Exec(`INSERT INTO offset_blocks VALUES (1, 'g', gen_random_uuid(), 0, $1, $2, $3, $4)`, p.columns()...)
	db.Exec(takeOverSlots, []int16{1, 2}, pg.LeaseTerm)
	dbtest.WantEqual(t, "the sum of the slots that were taken", db.Number(`SELECT sum(slot) FROM coordinators WHERE epoch > 0`), 2)
}
