package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrOldFormat means that a broker has served messages of format 0 or 1, which Kafka wrote before version 0.11.
var ErrOldFormat = errors.New("the records have a format from before Kafka 0.11")

// SplitFetched splits and verifies what another broker has answered to a Fetch for one partition. It leaves out a last batch that
// the broker has cut short. After an error it still returns the batches before the bad one.
func SplitFetched(records []byte) (batches []Batch, _ error) {
	for len(records) > magicAt {
		if records[magicAt] < currentMagic {
			return batches, ErrOldFormat
		}
		if declaredSize(records) > int64(len(records)) {
			break
		}
		b, rest, err := Split(records)
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return batches, err
		}
		batches, records = append(batches, b), rest
	}
	return batches, nil
}

// LeaderEpoch is that of the leader that appended the batch, or -1.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// The types of control record that end a transaction.
const (
	AbortType  = 0
	CommitType = 1
)

// ControlType returns the type of a control batch's record.
func (b Batch) ControlType() (int16, error) {
	var key []byte
	if err := b.EachRecord(func(r Record) { key = append(key[:0], r.Key...) }); err != nil {
		return 0, err
	}
	if len(key) < 4 {
		return 0, fmt.Errorf("a control record's key has only %d bytes", len(key))
	}
	return int16(binary.BigEndian.Uint16(key[2:])), nil
}
