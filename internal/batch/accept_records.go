package batch

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// checkRecords parses every record, so that Silt stores nothing that a consumer cannot read. It returns the largest timestamp.
func (b Batch) checkRecords(rules Rules) (maxTimestamp int64, err error) {
	err = b.withRecords(rules.room(), func(records []byte) error {
		maxTimestamp, err = b.checkPlainRecords(records, rules)
		return err
	})
	return maxTimestamp, asRefusal(err, rules.room())
}

// asRefusal turns an error from decompression into an *Error with a Kafka error code. It leaves nil and an *Error as they are.
func asRefusal(err error, room int) error {
	if _, refused := errors.AsType[*Error](err); refused || err == nil {
		return err
	}
	if errors.Is(err, errNoRoom) {
		// On this code the Java producer splits the batch and sends the parts.
		return refuse(kerr.MessageTooLarge, "the batch expands to more than %d bytes", room)
	}
	return refuse(kerr.InvalidRecord, "%v", err)
}

func (b Batch) checkPlainRecords(records []byte, rules Rules) (maxTimestamp int64, err error) {
	var refused culprits
	compressed := b.Codec() != Uncompressed
	maxTimestamp = none
	for i := range b.Count() {
		var r record
		if records, err = r.read(records); err != nil {
			return 0, refuse(kerr.InvalidRecord, "record %d of %d: %v", i, b.Count(), err)
		}
		if r.offsetDelta != i {
			return 0, refuse(kerr.InvalidRecord, "record %d has offset delta %d", i, r.offsetDelta)
		}
		if compressed && r.size > rules.MaxDecompressedBytes {
			return 0, refuse(kerr.InvalidRecord, "record %d has %d bytes and max.decompressed.message.bytes is %d",
				i, r.size, rules.MaxDecompressedBytes)
		}

		timestamp := b.createTime(r)
		maxTimestamp = max(maxTimestamp, timestamp)
		if code, message := rules.objection(r, timestamp); code != nil {
			refused.add(i, code, message)
		}
	}
	if len(records) > 0 {
		return 0, refuse(kerr.InvalidRecord, "%d bytes follow the last of %d records", len(records), b.Count())
	}
	return maxTimestamp, refused.err()
}

// objection names the rule that a record breaks. The code is nil if it breaks none.
func (rules *Rules) objection(r record, timestamp int64) (code *kerr.Error, message string) {
	switch {
	case rules.RequireKeys && !r.hasKey:
		return kerr.InvalidRecord, "a compacted topic needs a key on every record"
	case rules.LogAppendTime || timestamp == none:
		return nil, ""
	case rules.Now-timestamp > rules.BeforeMaxMs:
		return kerr.InvalidTimestamp, "the timestamp is further back than message.timestamp.before.max.ms allows"
	case timestamp-rules.Now > rules.AfterMaxMs:
		return kerr.InvalidTimestamp, "the timestamp is further ahead than message.timestamp.after.max.ms allows"
	}
	return nil, ""
}
