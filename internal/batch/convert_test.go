package batch_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/batch/batchtest"
)

// legacy is a message of format 0 or 1.
type legacy struct {
	batchtest.Record
	magic int8
	codec batch.Codec
}

func (l legacy) encode() []byte {
	v0 := kmsg.MessageV0{Magic: l.magic, Attributes: int8(l.codec), Key: l.Key, Value: l.Value}
	if l.magic == 0 {
		return sealMessage(v0.AppendTo(nil))
	}
	v1 := kmsg.MessageV1{Magic: l.magic, Attributes: int8(l.codec), Key: l.Key, Value: l.Value, Timestamp: l.Timestamp}
	return sealMessage(v1.AppendTo(nil))
}

func sealMessage(message []byte) []byte {
	binary.BigEndian.PutUint32(message[8:], uint32(len(message)-12))
	binary.BigEndian.PutUint32(message[12:], crc32.ChecksumIEEE(message[16:]))
	return message
}

func wrapper(magic int8, codec batch.Codec, compressed []byte) []byte {
	return legacy{magic: magic, codec: codec, Record: batchtest.Record{Value: compressed}}.encode()
}

func wrapped(magic int8, codec batch.Codec, set []byte) []byte {
	if codec == batch.Uncompressed {
		return set
	}
	return wrapper(magic, codec, batchtest.Compress(codec, set))
}

func legacyRules() batch.Rules {
	rules := defaultRules()
	rules.ProduceVersion = 2
	return rules
}

func TestConvertsMessageSetsToOneBatch(t *testing.T) {
	for magic := range int8(2) {
		records := []batchtest.Record{
			{Key: []byte("key"), Value: []byte("value"), Timestamp: now},
			{Key: nil, Value: []byte{}, Timestamp: now + 5},
			{Key: []byte{}, Value: nil, Timestamp: now - 5},
		}
		var set []byte
		for i := range records {
			set = append(set, legacy{magic: magic, Record: records[i]}.encode()...)
			if magic == 0 {
				records[i].Timestamp = -1
			}
		}
		want := batchtest.Build(batchtest.Spec{Records: slices.Concat(records, records)})

		for _, codec := range codecs[:batch.Zstd] {
			t.Run(fmt.Sprintf("format %d %v", magic, codec), func(t *testing.T) {
				b := mustAccept(t, bytes.Repeat(wrapped(magic, codec, set), 2), legacyRules())
				if got := decompressed(t, b); b.Codec() != codec || !bytes.Equal(got, want) {
					t.Errorf("got %v\n%x, want\n%x", b.Codec(), got, want)
				}
			})
		}
	}
}

// decompressed is the same batch without compression, as a client reads it.
func decompressed(t *testing.T, b batch.Batch) batch.Batch {
	t.Helper()
	var draft kmsg.RecordBatch
	if err := draft.ReadFrom(b); err != nil {
		t.Fatal(err)
	}
	records, err := kgo.DefaultDecompressor().Decompress(draft.Records, kgo.CompressionCodecType(b.Codec()))
	if err != nil {
		t.Fatal(err)
	}
	draft.Attributes, draft.Records = draft.Attributes&^int16(b.Codec()), records
	return batchtest.Seal(draft)
}

func TestOnlyFormat0MayHaveTheWrongLZ4HeaderChecksum(t *testing.T) {
	withWrongChecksum := func(magic int8) []byte {
		frame := lz4Frame(t, legacy{magic: magic}.encode())
		return wrapper(magic, batch.LZ4, patched(frame, 6, frame[6]+1))
	}
	mustAccept(t, withWrongChecksum(0), legacyRules())
	mustRefuse(t, withWrongChecksum(1), legacyRules(), kerr.InvalidRecord)
}

func messageSetFaults() []fault {
	good := legacy{magic: 1}.encode()
	return []fault{
		{"changed byte", patched(good, 20, 1), kerr.CorruptMessage},
		{"cut off", slices.Concat(good, good[:20]), kerr.CorruptMessage},
		{"key past the end", sealMessage(patched(good, 26, 0, 0, 0, 9)), kerr.CorruptMessage},
		{"spare byte", sealMessage(slices.Concat(good, []byte{0})), kerr.CorruptMessage},
		{"later format", slices.Concat(good, legacy{magic: 2}.encode()), kerr.InvalidRecord},
		{"zstd", wrapped(1, batch.Zstd, good), kerr.UnsupportedCompressionType},
		{"null wrapper", wrapper(1, batch.Gzip, nil), kerr.InvalidRecord},
		{"nested wrappers", wrapped(1, batch.Gzip, wrapped(1, batch.Gzip, good)), kerr.InvalidRecord},
		{"mixed formats", wrapped(0, batch.Gzip, good), kerr.InvalidRecord},
		{"too far ahead", legacy{magic: 1, Record: batchtest.Record{Timestamp: now + 2*hour}}.encode(), kerr.InvalidTimestamp},
	}
}

func TestRefusesBadMessageSets(t *testing.T) { mustRefuseAll(t, legacyRules(), messageSetFaults()) }

func TestRefusesWrappersThatAddUpToABomb(t *testing.T) {
	one := wrapped(0, batch.Gzip, legacy{Record: batchtest.Record{Value: make([]byte, 1<<20)}}.encode())
	mustRefuse(t, bytes.Repeat(one, 500), legacyRules(), kerr.MessageTooLarge)
}
