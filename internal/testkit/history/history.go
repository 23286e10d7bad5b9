// Package history records what clients did and saw, and checks that a correct log could have given those results.
package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// An ID names a record. A producer numbers its records in the order in which it sends them.
type ID struct {
	Producer string
	Number   int
}

func (id ID) String() string { return fmt.Sprintf("%s/%d", id.Producer, id.Number) }

// A Partition is one log.
type Partition struct {
	Topic string
	Index int32
}

// A Place is where a record is.
type Place struct {
	Partition
	Offset int64
}

func (p Place) String() string { return fmt.Sprintf("%s[%d]@%d", p.Topic, p.Index, p.Offset) }

// A Write is a record that was given to a producer to send.
type Write struct {
	Place        // Its offset counts only if it was acknowledged, and is -1 if the answer had none.
	Key          string
	Acknowledged bool
	Idempotent   bool
	Once         bool // It has no sequence number, but was sent only once.
	Tombstone    bool
	Transaction  int           // 0 if it is in none.
	Sent         time.Duration // Since the run began.
	Answered     time.Duration // When it was acknowledged. Only a history with losses needs it.
}

// An Outcome is what a producer knows of its transaction.
type Outcome int8

// The outcomes.
const (
	Unknown Outcome = iota // A commit was asked for, and not confirmed.
	Committed
	Aborted // No commit was asked for.
)

// An Entry is a record of a log. Its ID is zero if it is a transaction's marker.
type Entry struct {
	Offset int64
	ID     ID
}

// A Log is a partition once all writing has ended.
type Log struct {
	Start     int64 // Retention has taken what came before.
	End       int64
	All       []Entry // As read_uncommitted shows it, with the markers.
	Committed []Entry // As read_committed shows it, without them.
	Compacted bool
}

// A Tenure is what one member of a group read from a partition, at read_committed, between getting it and losing it.
type Tenure struct {
	Group, Member string
	Partition     Partition
	Reads         []Entry
	Commits       []Exchange // Those that succeeded.
}

// An Exchange is a request that set or got a committed offset.
type Exchange struct {
	Offset       int64
	Began, Ended time.Duration // Since the run began.
}

// A Cursor is a group's offset for a partition.
type Cursor struct {
	Group     string
	Partition Partition
}

// A History is one run.
type History struct {
	Writes       map[ID]*Write
	Transactions map[int]Outcome
	Tenures      []*Tenure
	Fetched      map[Cursor][]Exchange
	Logs         map[Partition]*Log
	Expiries     []Expiry

	// Subscriptions has the topics that each group has read to their ends.
	Subscriptions map[string][]string
	// Copies has, for each topic that a consume-transform-produce loop writes, the topic that it reads.
	Copies map[string]string

	// Queue is nil if the run had no share group.
	Queue *Queue

	// Only a run in which Postgres loses commits needs the fields below.
	Losses    []Loss
	Timelines map[int]*Transaction
	Topics    map[string]*Topic
	// Strays has the records of the topics that recoveries made for unknown partitions, each topic's in order.
	Strays []ID
}

// New returns an empty history.
func New() *History {
	return &History{
		Writes: map[ID]*Write{}, Transactions: map[int]Outcome{}, Fetched: map[Cursor][]Exchange{}, Logs: map[Partition]*Log{},
		Subscriptions: map[string][]string{}, Copies: map[string]string{}, Timelines: map[int]*Transaction{}, Topics: map[string]*Topic{},
	}
}

// A Kind is a kind of anomaly.
type Kind string

// The kinds.
const (
	Lost        Kind = "lost"
	Duplicated  Kind = "duplicated"
	Reordered   Kind = "reordered"
	TwoValues   Kind = "two values at one offset"
	Gap         Kind = "gap"
	Invented    Kind = "invented"
	AbortedRead Kind = "aborted read"
	Torn        Kind = "torn transaction"
	Undeleted   Kind = "undeleted"
	WentBack    Kind = "committed offset went back"
	TwoOwners   Kind = "two owners"

	Redelivered  Kind = "finished record delivered again"
	Undelivered  Kind = "never delivered"
	TwoHolders   Kind = "two holders"
	NoDeadLetter Kind = "given up without a dead letter"

	// Check does not find these kinds. The test that records a history reports them itself.
	Stuck        Kind = "stuck"
	ClientError  Kind = "client error"
	Crashed      Kind = "crashed"
	Damaged      Kind = "damaged"
	Leaked       Kind = "leaked"
	TwoDatabases Kind = "two databases"
)

// Anomalies holds the count of each kind, and a few examples.
type Anomalies map[Kind]*Finding

// A Finding is the anomalies of one kind.
type Finding struct {
	Count    int
	Examples []string
}

const maxExamples = 5

// Add records an anomaly.
func (a Anomalies) Add(kind Kind, format string, args ...any) {
	if a[kind] == nil {
		a[kind] = &Finding{}
	}
	if a[kind].Count++; a[kind].Count <= maxExamples {
		a[kind].Examples = append(a[kind].Examples, fmt.Sprintf(format, args...))
	}
}

func (a Anomalies) String() string {
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(a)) {
		fmt.Fprintf(&text, "%s: %d, such as\n\t%s\n", kind, a[kind].Count, strings.Join(a[kind].Examples, "\n\t"))
	}
	return text.String()
}
