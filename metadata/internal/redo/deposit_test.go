package redo

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/testkit/golden"
)

func sampleDeposit() *Deposit {
	chain := Chain{Name: "group \x00\xff", Read: NewStatement("SELECT $1", 3), Unique: true, Removable: true}
	entry := Entry{Shard: 63, Previous: ledger.Tip{Seq: 8, ID: -9}, ID: 1 << 62, Packed: []byte{1, 0, 0, 0, 0, 0, 0}}
	d := &Deposit{
		Writer: 0x0123456789abcdef, Partial: true, NewestStamp: 1001, Trims: []Entry{entry},
		Seen: Seen{Steps: []Step{{Chain: chain, From: 4, To: 4}}},
		Records: []Record{
			{Stamp: 1000, Doubtful: true, Entries: []Entry{entry}, Steps: []Step{{Chain: chain, From: 4, To: 1000, Removes: true}}},
			{
				Stamp: 1001, Inputs: []Input{{Partition: ledger.Partition{ID: 65, Shard: 1}, Offset: 12}},
				Statements: []Statement{NewStatement("UPDATE",
					nil, (*int64)(nil), []byte(nil), false, true, ledger.Shard(-2), new(uint8(200)), 0.5, "é", []byte{}, [16]byte{15: 1},
					time.Second, []ledger.Shard{1, 2}, [][]byte{{0xff}, nil}, []int64{}, map[string]string{"a": "b"})},
			},
		},
	}
	d.Seen.Tips[63] = entry.Tip()
	return d
}

func TestVersion1OfADepositStaysReadable(t *testing.T) {
	got, err := UnpackDeposit(golden.Check(t, "deposit.v1", sampleDeposit().Pack()))
	if err != nil || !reflect.DeepEqual(got, sampleDeposit()) {
		t.Fatalf("got %+v and %v, want %+v", got, err, sampleDeposit())
	}
	want := []any{
		nil, nil, nil, false, true, int64(-2), int64(200), 0.5, "é",
		[]byte{},
		[16]byte{15: 1},
		time.Second,
		[]any{int64(1), int64(2)},
		[]any{[]byte{0xff}, nil},
		[]any{},
		`{"a":"b"}`,
	}
	if args, err := got.Records[1].Statements[0].Args(); err != nil || !reflect.DeepEqual(args, want) {
		t.Errorf("got the arguments %#v and %v, want %#v", args, err, want)
	}
}

func TestADepositThatIsCutShortOrNewerIsRefused(t *testing.T) {
	packed := sampleDeposit().Pack()
	bad := [][]byte{append([]byte{depositVersion + 1}, packed[1:]...), append(bytes.Clone(packed), 0)}
	for n := range packed {
		bad = append(bad, packed[:n])
	}
	for _, data := range bad {
		if _, err := UnpackDeposit(data); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%x: got %v, want ErrUnreadable", data, err)
		}
	}
}

func FuzzUnpackDeposit(f *testing.F) {
	f.Add(sampleDeposit().Pack())
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := UnpackDeposit(data)
		if err != nil {
			return
		}
		for _, r := range d.Records {
			for _, s := range r.Statements {
				_, _ = s.Args() // It may fail, but must not panic.
			}
		}
		if again, err := UnpackDeposit(d.Pack()); err != nil || !reflect.DeepEqual(again, d) {
			t.Fatalf("%+v was read back as %+v and %v", d, again, err)
		}
	})
}
