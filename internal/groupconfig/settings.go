package groupconfig

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/configdef"
)

// The ends of the names that each kind of group has, after "consumer", "share" or "streams".
const (
	sessionTimeoutMs     = ".session.timeout.ms"
	heartbeatIntervalMs  = ".heartbeat.interval.ms"
	assignmentIntervalMs = ".assignment.interval.ms"
)

// Settings are the configs that a group obeys, for each kind that it can be. The members of a classic group bring their own.
type Settings struct {
	Timing  // For a consumer group.
	Share   Share
	Streams Streams
}

// Timing is the pace of a group whose coordinator does the assigning.
type Timing struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration // The least time between two computations of the target assignment.
}

// Share is the settings of a share group.
type Share struct {
	Timing
	LockDuration  time.Duration
	DeliveryLimit int
	MaxLocks      int // Bounds the span of offsets from a partition's oldest unfinished record.
	ReadCommitted bool
	MayRenew      bool

	Reset    Reset
	ResetAge time.Duration // With ByDuration, how old the first record may be.

	DeadLetterTopic string // Empty if there is none.
	CopyDeadLetters bool   // A dead letter has its record's key and value.
}

// Reset says where a share group begins in a partition that it has not read yet.
type Reset int8

// The values of share.auto.offset.reset.
const (
	Latest Reset = iota
	Earliest
	ByDuration
)

// MaxResetAge stands for any longer age, which might not fit a Duration.
const MaxResetAge = 200 * 365 * 24 * time.Hour

// Streams is the settings of a streams group.
type Streams struct {
	Timing
	InitialDelay time.Duration // How long an empty group waits for more members.
	Standbys     int           // For each stateful task.
	RackTags     []string      // The client tags in which a task's copies should differ.

	// These are only passed on to the members.
	TaskOffsetInterval    time.Duration
	AcceptableRecoveryLag int64
}

// Settings parses the overrides on every call, so callers should keep the result with the group.
func (o Overrides) Settings() Settings {
	return Settings{Timing: o.timing("consumer"), Share: o.share(), Streams: Streams{
		Timing:                o.timing("streams"),
		InitialDelay:          o.duration("streams.initial.rebalance.delay.ms"),
		Standbys:              int(schema.Number(o, "streams.num.standby.replicas")),
		RackTags:              configdef.SplitList(schema.Value(o, "streams.rack.aware.assignment.tags")),
		TaskOffsetInterval:    o.duration("streams.task.offset.interval.ms"),
		AcceptableRecoveryLag: schema.Number(o, "streams.acceptable.recovery.lag"),
	}}
}

func (o Overrides) duration(name string) time.Duration {
	return time.Duration(schema.Number(o, name)) * time.Millisecond
}

func (o Overrides) timing(kind string) Timing {
	return Timing{
		SessionTimeout:     o.duration(kind + sessionTimeoutMs),
		HeartbeatInterval:  o.duration(kind + heartbeatIntervalMs),
		AssignmentInterval: o.duration(kind + assignmentIntervalMs),
	}
}

func (o Overrides) share() Share {
	s := Share{
		Timing:          o.timing("share"),
		LockDuration:    o.duration("share.record.lock.duration.ms"),
		DeliveryLimit:   int(schema.Number(o, "share.delivery.count.limit")),
		MaxLocks:        int(schema.Number(o, "share.partition.max.record.locks")),
		ReadCommitted:   schema.Value(o, "share.isolation.level") == "read_committed",
		MayRenew:        schema.Value(o, "share.renew.acknowledge.enable") == "true",
		DeadLetterTopic: schema.Value(o, "errors.deadletterqueue.topic.name"),
		CopyDeadLetters: schema.Value(o, "errors.deadletterqueue.copy.record.enable") == "true",
	}
	reset := schema.Value(o, "share.auto.offset.reset")
	if age, ok := strings.CutPrefix(reset, "by_duration:"); ok {
		s.Reset, s.ResetAge = ByDuration, parseAge(age)
	} else if reset == "earliest" {
		s.Reset = Earliest
	}
	return s
}

var (
	agePart  = regexp.MustCompile(`([\d.]+)([DHMS])`)
	ageUnits = map[string]time.Duration{"D": 24 * time.Hour, "H": time.Hour, "M": time.Minute, "S": time.Second}
)

// parseAge reads a valid duration in the form of ISO 8601, such as P1DT12H.
func parseAge(text string) time.Duration {
	var age float64
	for _, part := range agePart.FindAllStringSubmatch(strings.ToUpper(text), -1) {
		count, _ := strconv.ParseFloat(part[1], 64) // A count that is too large comes out as infinity.
		age += count * float64(ageUnits[part[2]])
	}
	return time.Duration(min(age, float64(MaxResetAge)))
}
