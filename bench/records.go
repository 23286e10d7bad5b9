package main

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	keyBytes = 8
	// noiseBytes is more than a batch holds, so that no batch repeats itself and could be compressed.
	noiseBytes = 2 * mib
)

// records is a numbered series of records. A key is the record's number and a value is a stretch
// of random bytes, shared so that making it takes no CPU from the server.
type records struct {
	count      int64
	valueBytes int64
	noise      []byte
}

func newRecords(count, valueBytes int64) records {
	noise := make([]byte, noiseBytes+valueBytes)
	rand.Read(noise)
	return records{count: count, valueBytes: valueBytes, noise: noise}
}

func (rs records) totalBytes() int64 { return rs.count * rs.valueBytes }

func (rs records) record(n int64) *kgo.Record {
	return &kgo.Record{Key: binary.BigEndian.AppendUint64(nil, uint64(n)), Value: rs.value(n)}
}

func numberOf(r *kgo.Record) int64 { return int64(binary.BigEndian.Uint64(r.Key)) }

func (rs records) value(n int64) []byte {
	return rs.noise[n*rs.valueBytes%noiseBytes:][:rs.valueBytes]
}

// A checker sees that records arrive intact, once each, and in order within their partition.
type checker struct {
	sent    records
	missing int64
	seen    []bool
	next    map[int32]int64 // The lowest number that may still come from each partition.
}

func newChecker(sent records) *checker {
	return &checker{sent: sent, missing: sent.count, seen: make([]bool, sent.count), next: map[int32]int64{}}
}

func (c *checker) check(r *kgo.Record) error {
	if len(r.Key) != keyBytes {
		return fmt.Errorf("key %x was never sent", r.Key)
	}
	n := numberOf(r)
	switch {
	case n < 0 || n >= c.sent.count:
		return fmt.Errorf("record %d was never sent", n)
	case c.seen[n]:
		return fmt.Errorf("record %d came twice", n)
	case n < c.next[r.Partition]:
		return fmt.Errorf("record %d came after record %d", n, c.next[r.Partition]-1)
	case !bytes.Equal(r.Value, c.sent.value(n)):
		return fmt.Errorf("record %d has another value than was sent", n)
	}
	c.seen[n], c.next[r.Partition] = true, n+1
	c.missing--
	return nil
}
