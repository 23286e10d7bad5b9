package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	numberBytes = 8
	// noiseBytes is more than a batch holds, so that no batch repeats itself and could be compressed.
	noiseBytes = 2 << 20
)

// Records is a numbered series of records. A key begins with the record's number. The values are stretches of one shared buffer, so
// that making them uses none of the CPU that a server on the same machine needs.
type Records struct {
	Count      int64
	ValueBytes int64
	noise      []byte
}

// NewRecords returns a series whose values are random bytes, different from those of any other series.
func NewRecords(count, valueBytes int64) Records {
	noise := make([]byte, noiseBytes+valueBytes)
	rand.Read(noise)
	return Records{Count: count, ValueBytes: valueBytes, noise: noise}
}

// NewText returns a series whose values are stretches of JSON lines, which compress about as logs do.
func NewText(count, valueBytes int64) Records {
	var lines []byte
	for int64(len(lines)) < noiseBytes+valueBytes {
		id := rand.Text()
		lines = fmt.Appendf(lines, `{"level":"info","service":"shop-%c","path":"/orders/%s","status":200,"ms":%d}`+"\n", id[0], id[1:9], id[9])
	}
	return Records{Count: count, ValueBytes: valueBytes, noise: lines}
}

// Bytes is the size of all the values.
func (rs Records) Bytes() int64 { return rs.Count * rs.ValueBytes }

// Record returns record n. Its key has the capacity for a second number to be appended.
func (rs Records) Record(n int64) *kgo.Record {
	return &kgo.Record{Key: binary.BigEndian.AppendUint64(make([]byte, 0, 2*numberBytes), uint64(n)), Value: rs.value(n)}
}

// NumberOf returns a record's number in its series.
func NumberOf(r *kgo.Record) int64 { return int64(binary.BigEndian.Uint64(r.Key)) }

func (rs Records) value(n int64) []byte {
	return rs.noise[n%noiseBytes*rs.ValueBytes%noiseBytes:][:rs.ValueBytes]
}

// A Checker checks that records arrive intact, once each, and in order within their partition. It keeps one bit for each record,
// starting at the oldest record that has not arrived yet.
type Checker struct {
	Read int64

	sent  Records
	next  map[int32]int64  // The lowest number that may still come from each partition.
	end   int64            // The highest number read, plus one.
	seen  map[int64]uint64 // Record n is bit n%64 of word n/64.
	whole int64            // The words before this one are full, and forgotten.
}

// NewChecker returns a checker that expects the records of sent.
func NewChecker(sent Records) *Checker {
	return &Checker{sent: sent, next: map[int32]int64{}, seen: map[int64]uint64{}}
}

// Check takes the next record of a partition.
func (c *Checker) Check(r *kgo.Record) error {
	if len(r.Key) < numberBytes || NumberOf(r) < 0 || NumberOf(r) >= c.sent.Count {
		return fmt.Errorf("key %.32x was never sent", r.Key)
	}
	n, last := NumberOf(r), c.next[r.Partition]-1
	word, bit := n/64, uint64(1)<<(n%64)
	switch {
	case word < c.whole || c.seen[word]&bit != 0:
		return fmt.Errorf("record %d came twice", n)
	case n <= last:
		return fmt.Errorf("record %d came after record %d", n, last)
	case !bytes.Equal(r.Value, c.sent.value(n)):
		return fmt.Errorf("record %d has another value than was sent", n)
	}
	c.next[r.Partition], c.end = n+1, max(c.end, n+1)
	c.seen[word] |= bit
	for ; c.seen[c.whole] == math.MaxUint64; c.whole++ {
		delete(c.seen, c.whole)
	}
	c.Read++
	return nil
}

// Finish checks that the records read were exactly the first count of the series.
func (c *Checker) Finish(count int64) error {
	if c.Read != count || c.end != count {
		return fmt.Errorf("the %d records that were read are not the %d that were sent", c.Read, count)
	}
	return nil
}
