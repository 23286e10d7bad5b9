package groups

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/silt/silt/internal/ledger"
)

// The SQL functions is_sound and offsets_in read this format too, which is why its fields have fixed sizes.
const (
	blockVersion = 1
	blockSize    = 32 // Partitions.
	// maxBlockMetadata is the longest metadata in a block, in bytes. It keeps a block within a page of Postgres.
	maxBlockMetadata = 100

	offsetBytes = 12
	ageBytes    = 16
	// timeLimit is above any time in a sound block, and below the last that Postgres can store.
	timeLimit = 1 << 48
)

// ErrDamagedBlock fails a read of offsets that are in a block that cannot be unpacked. Writes leave such a block alone, and store
// rows beside it.
var ErrDamagedBlock = errors.New("a block of offsets is damaged, or is from a newer release")

// firstInBlock returns the partition with which a partition's block begins.
func firstInBlock(partition int32) int32 { return partition & -blockSize }

// A block has a group's offsets for consecutive partitions of a topic.
type block [blockSize]blockOffset

// A blockOffset has what a row of group_offsets would have.
type blockOffset struct {
	present      bool
	offset       ledger.Offset
	metadata     string
	retainedFrom int64 // Milliseconds since the epoch.
	ordinal      int64
}

// A packedBlock is the columns of a row of offset_blocks. A commit that changes no offset changes only ages and retainedFrom, which the
// archive ignores.
type packedBlock struct {
	retainedFrom            time.Time
	offsets, metadata, ages []byte
}

func (p *packedBlock) columns() []any {
	return []any{&p.retainedFrom, &p.offsets, &p.metadata, &p.ages}
}

func (p *packedBlock) count() int { return len(p.ages) / ageBytes }

func (b *block) pack() packedBlock {
	p := packedBlock{offsets: make([]byte, 1, 1+blockSize*offsetBytes), metadata: []byte{}, ages: make([]byte, 0, blockSize*ageBytes)}
	p.offsets[0] = blockVersion
	earliest, lastMetadata := int64(math.MaxInt64), ""
	for i := range b {
		o := &b[i]
		if !o.present {
			continue
		}
		// Some clients give every partition the same metadata.
		if o.metadata != lastMetadata {
			p.metadata, lastMetadata = append(p.metadata, o.metadata...), o.metadata
		}
		p.offsets = binary.BigEndian.AppendUint64(append(p.offsets, byte(i)), uint64(o.offset))
		p.offsets = append(binary.BigEndian.AppendUint16(p.offsets, uint16(len(p.metadata)-len(o.metadata))), byte(len(o.metadata)))
		p.ages = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(p.ages, uint64(o.retainedFrom)), uint64(o.ordinal))
		earliest = min(earliest, o.retainedFrom)
	}
	p.retainedFrom = time.UnixMilli(earliest)
	return p
}

func (p *packedBlock) unpack() (*block, error) {
	count := p.count()
	if len(p.ages) != count*ageBytes || len(p.offsets) != 1+count*offsetBytes || p.offsets[0] != blockVersion {
		return nil, ErrDamagedBlock
	}
	b, metadata, earliest := new(block), string(p.metadata), p.retainedFrom.UnixMilli()
	for i := range count {
		o, age := p.offsets[1+i*offsetBytes:], p.ages[i*ageBytes:]
		place, start := int(o[0]), int(binary.BigEndian.Uint16(o[9:]))
		end, retainedFrom := start+int(o[11]), binary.BigEndian.Uint64(age)
		if place >= blockSize || b[place].present || end > len(metadata) || retainedFrom >= timeLimit {
			return nil, ErrDamagedBlock
		}
		b[place] = blockOffset{
			present: true, offset: ledger.Offset(binary.BigEndian.Uint64(o[1:])), metadata: metadata[start:end],
			retainedFrom: max(earliest, int64(retainedFrom)), ordinal: int64(binary.BigEndian.Uint64(age[8:])),
		}
	}
	return b, nil
}

// each visits the offsets of the block that begins with a partition.
func (p *packedBlock) each(first TopicPartition, visit func(TopicPartition, CommittedOffset)) error {
	b, err := p.unpack()
	if err != nil {
		return err
	}
	for i, o := range b {
		if o.present {
			visit(TopicPartition{first.Topic, first.Partition + int32(i)}, CommittedOffset{Offset: o.offset, Metadata: o.metadata})
		}
	}
	return nil
}
