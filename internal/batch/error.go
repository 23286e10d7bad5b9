package batch

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxRecordErrors keeps the answer to a batch of many tiny bad records small. Bad records beyond it are only counted.
const maxRecordErrors = 100

// Error is why Accept refused a batch, in the terms of a Produce response.
type Error struct {
	Code    *kerr.Error
	Message string
	Records []RecordError // The records that broke the topic's rules, if any did, up to maxRecordErrors.
}

// RecordError blames one record, by its index in the batch.
type RecordError struct {
	Index   int32
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unwrap lets errors.Is match the code.
func (e *Error) Unwrap() error { return e.Code }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// culprits gathers the records that are well formed but break a topic's rules.
type culprits struct {
	code  *kerr.Error
	count int
	first []RecordError
}

func (c *culprits) add(index int32, code *kerr.Error, message string) {
	if c.code != kerr.InvalidTimestamp { // As in Kafka, one bad timestamp decides the code of the whole batch.
		c.code = code
	}
	c.count++
	if len(c.first) < maxRecordErrors {
		c.first = append(c.first, RecordError{Index: index, Message: message})
	}
}

func (c *culprits) err() error {
	if c.count == 0 {
		return nil
	}
	message := fmt.Sprintf("record %d: %s (%d refused in this batch)", c.first[0].Index, c.first[0].Message, c.count)
	return &Error{Code: c.code, Message: message, Records: c.first}
}
