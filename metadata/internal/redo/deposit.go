package redo

import (
	"maps"
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/segment"
)

// depositVersion is the first byte of a packed Deposit. docs/internals/storage-format.md lays out the rest.
const depositVersion = 1

// A Deposit is all that one process remembers.
type Deposit struct {
	Writer segment.WriterID
	// Partial is set if the process had to forget records that the archive may lack.
	Partial bool
	// NewestStamp is the highest stamp of any record or row.
	NewestStamp int64
	Records     []Record
	Seen        Seen
	// Trims are entries that the process has read, and that only drop old records. Compactors write most of these, and deposit nothing.
	Trims []Entry
}

// Seen is how far a process knows the database to have got, whoever took it there.
type Seen struct {
	Tips  [ledger.Shards]ledger.Tip // Zero for a shard that it knows nothing of.
	Steps []Step                    // None of them moves its chain.
}

// Pack encodes the deposit. Each different SQL text is written once, and statements refer to it by its number.
func (d *Deposit) Pack() []byte {
	body := &depositPacker{texts: map[string]int{}}
	body.int(int64(d.Writer))
	body.flag(d.Partial)
	body.int(d.NewestStamp)
	for _, tip := range d.Seen.Tips {
		body.tip(tip)
	}
	packList(body, d.Seen.Steps, body.step)
	packList(body, d.Trims, body.entry)
	packList(body, d.Records, body.record)

	out := &depositPacker{packer: packer{depositVersion}}
	texts := slices.SortedFunc(maps.Keys(body.texts), func(a, b string) int { return body.texts[a] - body.texts[b] })
	packList(out, texts, func(sql string) { out.bytes([]byte(sql)) })
	return append(out.packer, body.packer...)
}

type depositPacker struct {
	packer
	texts map[string]int
}

func packList[T any](p *depositPacker, items []T, pack func(T)) {
	p.count(len(items))
	for _, item := range items {
		pack(item)
	}
}

func (p *depositPacker) tip(t ledger.Tip) {
	p.int(int64(t.Seq))
	p.int(t.ID)
}

func (p *depositPacker) statement(s Statement) {
	if _, known := p.texts[s.SQL]; !known {
		p.texts[s.SQL] = len(p.texts)
	}
	p.count(p.texts[s.SQL])
	p.bytes(s.args)
}

func (p *depositPacker) step(s Step) {
	p.bytes([]byte(s.Name))
	p.statement(s.Read)
	p.flag(s.Unique)
	p.flag(s.Removable)
	p.int(s.From)
	p.int(s.To)
	p.flag(s.Removes)
}

func (p *depositPacker) entry(e Entry) {
	p.int(int64(e.Shard))
	p.tip(e.Previous)
	p.int(e.ID)
	p.bytes(e.Packed)
}

func (p *depositPacker) record(r Record) {
	p.int(r.Stamp)
	p.flag(r.Doubtful)
	packList(p, r.Entries, p.entry)
	packList(p, r.Steps, p.step)
	packList(p, r.Inputs, func(in Input) {
		p.int(int64(in.Partition.ID))
		p.int(int64(in.Partition.Shard))
		p.int(int64(in.Offset))
	})
	packList(p, r.Statements, p.statement)
}

// UnpackDeposit is the inverse of Deposit.Pack. The deposit refers to the bytes of data.
func UnpackDeposit(data []byte) (*Deposit, error) {
	if len(data) == 0 || data[0] != depositVersion {
		return nil, ErrUnreadable
	}
	u := &depositUnpacker{unpacker: &unpacker{data: data[1:]}}
	u.texts = listOf(u.unpacker, func() string { return string(u.bytes()) })
	d := &Deposit{Writer: segment.WriterID(u.int()), Partial: u.flag(), NewestStamp: u.int()}
	for i := range d.Seen.Tips {
		d.Seen.Tips[i] = u.tip()
	}
	d.Seen.Steps = listOf(u.unpacker, u.step)
	d.Trims = listOf(u.unpacker, u.entry)
	d.Records = listOf(u.unpacker, u.record)
	if u.err != nil || len(u.data) > 0 {
		return nil, ErrUnreadable
	}
	return d, nil
}

type depositUnpacker struct {
	*unpacker
	texts []string
}

func (u *depositUnpacker) tip() ledger.Tip { return ledger.Tip{Seq: ledger.Seq(u.int()), ID: u.int()} }

func (u *depositUnpacker) shard() ledger.Shard { return ledger.Shard(u.below(ledger.Shards)) }

func (u *depositUnpacker) statement() Statement {
	number, args := u.below(len(u.texts)), u.bytes()
	if u.err != nil {
		return Statement{}
	}
	return Statement{SQL: u.texts[number], args: args}
}

func (u *depositUnpacker) step() Step {
	chain := Chain{Name: string(u.bytes()), Read: u.statement(), Unique: u.flag(), Removable: u.flag()}
	return Step{Chain: chain, From: u.int(), To: u.int(), Removes: u.flag()}
}

func (u *depositUnpacker) entry() Entry {
	return Entry{Shard: u.shard(), Previous: u.tip(), ID: u.int(), Packed: u.bytes()}
}

func (u *depositUnpacker) input() Input {
	return Input{Partition: ledger.Partition{ID: ledger.PartitionID(u.int()), Shard: u.shard()}, Offset: ledger.Offset(u.int())}
}

func (u *depositUnpacker) record() Record {
	return Record{
		Stamp: u.int(), Doubtful: u.flag(),
		Entries: listOf(u.unpacker, u.entry), Steps: listOf(u.unpacker, u.step),
		Inputs: listOf(u.unpacker, u.input), Statements: listOf(u.unpacker, u.statement),
	}
}
