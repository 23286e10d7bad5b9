package api

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/policy"
	"github.com/silt/silt/segmenter"
)

// maxMessage is the longest error message. A message may quote a client's text, and must still fit every version's encoding.
const maxMessage = 1024

// A refusal is an error that already knows its Kafka code.
type refusal struct {
	code    *kerr.Error
	message string
}

// Refuse returns an error that the client gets with this code and message.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.code }

// AsError converts a code to an error. Unlike a plain conversion, it makes a nil error of a nil code.
func AsError(code *kerr.Error) error {
	if code == nil {
		return nil
	}
	return code
}

// Codes maps errors to the Kafka codes of one kind of API. Clients handle only a few codes, and different ones for each kind. A
// code that they do not expect fails a record for good, or is thrown at the application.
type Codes struct {
	known map[error]*kerr.Error
	// otherwise is the code for any other error, such as a failure of Postgres or the bucket. It must be retriable.
	otherwise *kerr.Error
}

// The codes of each kind of API.
var (
	ProduceCodes = Codes{otherwise: kerr.KafkaStorageError, known: map[error]*kerr.Error{
		segmenter.ErrUnavailable: kerr.KafkaStorageError,
		segmenter.ErrUnknown:     kerr.RequestTimedOut,
		segmenter.ErrEarly:       kerr.NotEnoughReplicas,
		segmenter.ErrOutOfOrder:  kerr.OutOfOrderSequenceNumber,
		segmenter.ErrDuplicate:   kerr.DuplicateSequenceNumber,
		segmenter.ErrStaleEpoch:  kerr.InvalidProducerEpoch,
		ledger.ErrWrongState:     kerr.InvalidTxnState,
		ledger.ErrWrongProducer:  kerr.InvalidProducerIDMapping,
	}}
	ReadCodes = Codes{otherwise: kerr.KafkaStorageError, known: map[error]*kerr.Error{
		reader.ErrOutOfRange: kerr.OffsetOutOfRange,
	}}
	MetadataCodes = Codes{otherwise: kerr.LeaderNotAvailable, known: map[error]*kerr.Error{
		journal.ErrNameCollides:      kerr.InvalidTopicException,
		journal.ErrTooManyPartitions: kerr.PolicyViolation,
	}}
	GroupCodes = Codes{otherwise: kerr.CoordinatorNotAvailable, known: map[error]*kerr.Error{
		coordinator.ErrElsewhere: kerr.NotCoordinator,
		coordinator.ErrTooMany:   kerr.GroupMaxSizeReached,
		routing.ErrLoading:       kerr.CoordinatorLoadInProgress,
		groups.ErrOldRelease:     kerr.CoordinatorLoadInProgress,
	}}
	TransactionCodes = Codes{otherwise: kerr.CoordinatorNotAvailable, known: map[error]*kerr.Error{
		ledger.ErrWrongProducer:  kerr.InvalidProducerIDMapping,
		ledger.ErrFenced:         kerr.ProducerFenced,
		ledger.ErrWrongState:     kerr.InvalidTxnState,
		ledger.ErrTooManyGroups:  kerr.PolicyViolation,
		coordinator.ErrElsewhere: kerr.NotCoordinator,
		coordinator.ErrTooMany:   kerr.GroupMaxSizeReached,
		routing.ErrLoading:       kerr.CoordinatorLoadInProgress,
	}}
	AdminCodes = Codes{otherwise: kerr.RequestTimedOut, known: map[error]*kerr.Error{
		metadata.ErrNotFound:         kerr.UnknownTopicOrPartition,
		journal.ErrTopicExists:       kerr.TopicAlreadyExists,
		journal.ErrNameCollides:      kerr.InvalidTopicException,
		groups.ErrTooManyConfigs:     kerr.PolicyViolation,
		policy.ErrFull:               kerr.PolicyViolation,
		journal.ErrMirrored:          kerr.PolicyViolation,
		journal.ErrNotMorePartitions: kerr.InvalidPartitions,
		journal.ErrTooManyPartitions: kerr.PolicyViolation,
	}}
)

// Code returns the Kafka code for an error, which is 0 for nil.
func (t Codes) Code(err error) int16 {
	code, _ := t.Explain(err)
	return code
}

// Explain returns the Kafka code and the message for an error. An error that it does not know gets a fixed message, because
// clients must not see what Postgres or the bucket said.
func (t Codes) Explain(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	code, _ := errors.AsType[*kerr.Error](err)
	for known, itsCode := range t.known {
		if code == nil && errors.Is(err, known) {
			code = itsCode
		}
	}
	if code == nil {
		return t.otherwise.Code, new("the gateway cannot reach its storage; try again")
	}
	message := err.Error()
	return code.Code, new(strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""))
}
