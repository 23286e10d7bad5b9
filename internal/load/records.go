package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	numberBytes = 8
	// noiseBytes is more than a batch holds, so that no batch repeats itself and could be compressed.
	noiseBytes = 2 << 20
)

// Records is a numbered series of records. A key begins with the record's number, and a value is a stretch
// of random bytes, shared so that making it takes no CPU from the server.
type Records struct {
	Count      int64
	ValueBytes int64
	noise      []byte
}

// NewRecords returns a series with values of its own.
func NewRecords(count, valueBytes int64) Records {
	noise := make([]byte, noiseBytes+valueBytes)
	rand.Read(noise)
	return Records{Count: count, ValueBytes: valueBytes, noise: noise}
}

// Bytes is the size of all the values.
func (rs Records) Bytes() int64 { return rs.Count * rs.ValueBytes }

// Record returns the nth, whose key has room for as many bytes again.
func (rs Records) Record(n int64) *kgo.Record {
	return &kgo.Record{Key: binary.BigEndian.AppendUint64(make([]byte, 0, 2*numberBytes), uint64(n)), Value: rs.value(n)}
}

// NumberOf is for a record of a series.
func NumberOf(r *kgo.Record) int64 { return int64(binary.BigEndian.Uint64(r.Key)) }

func (rs Records) value(n int64) []byte {
	return rs.noise[n%noiseBytes*rs.ValueBytes%noiseBytes:][:rs.ValueBytes]
}

// A Checker sees that records arrive intact, once each, and in order within their partition.
// Its memory follows the number of partitions, not that of records.
type Checker struct {
	Read int64

	sent    Records
	next    map[int32]int64 // The lowest number that may still come from each partition.
	balance int64           // The sum of the numbers read, less that of as many numbers from 0.
}

// NewChecker returns one that has seen nothing.
func NewChecker(sent Records) *Checker { return &Checker{sent: sent, next: map[int32]int64{}} }

// Check takes the next record of a partition.
func (c *Checker) Check(r *kgo.Record) error {
	if len(r.Key) < numberBytes || NumberOf(r) < 0 || NumberOf(r) >= c.sent.Count {
		return fmt.Errorf("key %.32x was never sent", r.Key)
	}
	n, last := NumberOf(r), c.next[r.Partition]-1
	switch {
	case n <= last:
		return fmt.Errorf("record %d came after record %d", n, last)
	case !bytes.Equal(r.Value, c.sent.value(n)):
		return fmt.Errorf("record %d has another value than was sent", n)
	}
	c.next[r.Partition] = n + 1
	c.balance += n - c.Read
	c.Read++
	return nil
}

// Finish checks that the records read were the first so many.
func (c *Checker) Finish(count int64) error {
	if c.Read != count || c.balance != 0 {
		return fmt.Errorf("the %d records that were read are not the %d that were sent", c.Read, count)
	}
	return nil
}
