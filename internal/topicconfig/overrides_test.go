package topicconfig_test

import (
	"errors"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/topicconfig"
)

const throttled = "leader.replication.throttled.replicas"

func wantRefusal(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if _, ok := errors.AsType[*configdef.Error](err); !ok || !errors.Is(err, want) {
		t.Errorf("got %v, want %s", err, want.Message)
	}
}

func TestValuesAreKeptInNormalForm(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"retention.ms", " +007 ", "7"},
		{"retention.ms", "1\x00", "1"},
		{"retention.bytes", "-9", "-9"},
		{"segment.bytes", "1048576", "1048576"},
		{"internal.segment.bytes", "5", "5"},
		{"compression.gzip.level", "-1", "-1"},
		{"compression.type", " gzip ", "gzip"},
		{"preallocate", " TRUE", "true"},
		{"remote.storage.enable", "FALSE", "false"},
		{"cleanup.policy", "delete , compact,delete", "delete,compact"},
		{"cleanup.policy", " ", ""},
		{"min.cleanable.dirty.ratio", "1", "1.0"},
		{"min.cleanable.dirty.ratio", "0", "0.0"},
		{"min.cleanable.dirty.ratio", ".0010", "0.001"},
		{"min.cleanable.dirty.ratio", "1e-4", "1.0E-4"},
		{"min.cleanable.dirty.ratio", ".00012345", "1.2345E-4"},
		{throttled, " * ", "*"},
		{throttled, "0:1, 0:1,,1:2", "0:1,0:1,,1:2"},
		{"durability", "object", "object"},
		{"iceberg.mode", " schema\r\n", "schema"},
	} {
		got, err := topicconfig.New(map[string]*string{c.name: &c.value})
		if err != nil || !maps.Equal(got, topicconfig.Overrides{c.name: c.want}) {
			t.Errorf("%s=%q: got %v (%v), want %q", c.name, c.value, got, err, c.want)
		}
	}
}

func TestRefusesInvalidValues(t *testing.T) {
	for name, values := range map[string][]string{
		"":                               {"1"},
		"message.format.version":         {"3.0"},
		"retention.ms":                   {"", "-2", "1.0", "1_000", "1\x002", "9223372036854775808"},
		"segment.bytes":                  {"1048575", "2147483648"},
		"max.decompressed.message.bytes": {"0", "2147483640"},
		"compression.gzip.level":         {"-2", "00", "10"},
		"compression.type":               {"GZIP", "none"},
		"preallocate":                    {"1", ""},
		"cleanup.policy":                 {"COMPACT", "compact,", ","},
		"min.cleanable.dirty.ratio":      {"-0.1", "1.1", "NaN", "half"},
		throttled:                        {"*,0:1", "0 : 1", "-1:1", "\xff", strings.Repeat("1:1,", 9000)},
		"remote.storage.enable":          {"True"},
		"durability":                     {"Quorum", "disk"},
		"iceberg.mode":                   {"true", ""},
		"iceberg.commit.interval.ms":     {"99", "86400001"},
	} {
		for _, value := range values {
			t.Run(name, func(t *testing.T) {
				_, err := topicconfig.New(map[string]*string{name: &value})
				wantRefusal(t, err, kerr.InvalidConfig)
			})
		}
	}
}

func TestNewTopicCannotHaveANullConfig(t *testing.T) {
	_, err := topicconfig.New(map[string]*string{"retention.ms": nil})
	wantRefusal(t, err, kerr.InvalidConfig)
}

func TestMinCompactionLagCannotExceedMax(t *testing.T) {
	o, err := topicconfig.New(map[string]*string{"min.compaction.lag.ms": new("5"), "max.compaction.lag.ms": new("5")})
	if err != nil {
		t.Fatal(err)
	}
	_, err = o.Apply([]configdef.Change{set("min.compaction.lag.ms", "6")})
	wantRefusal(t, err, kerr.InvalidConfig)
	_, err = topicconfig.New(map[string]*string{"min.compaction.lag.ms": new("6"), "max.compaction.lag.ms": new("5")})
	wantRefusal(t, err, kerr.InvalidConfig)
}

func TestSettings(t *testing.T) {
	want := topicconfig.Settings{
		MaxMessageBytes: 1048588, MaxDecompressedBytes: 2147483639, Copies: 2,
		TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: 3_600_000,
		RetentionMs: 604_800_000, RetentionBytes: -1, DeleteRetentionMs: 86_400_000, MaxCompactionLagMs: math.MaxInt64, MinDirtyRatio: 0.5,
		SegmentMs: 604_800_000, TableMode: topicconfig.NoTable, TableCommitInterval: time.Minute,
	}
	if got := topicconfig.Overrides(nil).Settings(); got != want {
		t.Errorf("by default: got %+v, want %+v", got, want)
	}

	o := topicconfig.Overrides{
		"max.message.bytes":               "1",
		"max.decompressed.message.bytes":  "2",
		"cleanup.policy":                  "delete,compact",
		"message.timestamp.type":          "LogAppendTime",
		"message.timestamp.before.max.ms": "3",
		"message.timestamp.after.max.ms":  "4",
		"retention.ms":                    "5",
		"retention.bytes":                 "6",
		"delete.retention.ms":             "7",
		"min.compaction.lag.ms":           "8",
		"max.compaction.lag.ms":           "9",
		"segment.ms":                      "10",
		"min.cleanable.dirty.ratio":       "0.25",
		"min.insync.replicas":             "3",
		"iceberg.mode":                    "raw",
		"iceberg.commit.interval.ms":      "1000",
	}
	want = topicconfig.Settings{
		MaxMessageBytes: 1, MaxDecompressedBytes: 2, Copies: 3, Compacted: true, LogAppendTime: true,
		TimestampBeforeMaxMs: 3, TimestampAfterMaxMs: 4,
		RetentionMs: 5, RetentionBytes: 6, DeleteRetentionMs: 7, MinCompactionLagMs: 8, MaxCompactionLagMs: 9, MinDirtyRatio: 0.25,
		SegmentMs: 10, TableMode: topicconfig.RawTable, TableCommitInterval: time.Second,
	}
	if got := o.Settings(); got != want {
		t.Errorf("overridden: got %+v, want %+v", got, want)
	}
	o["cleanup.policy"] = "compact"
	if got := o.Settings(); got.RetentionMs >= 0 || got.RetentionBytes >= 0 {
		t.Errorf("retention applies without the delete policy: %+v", got)
	}
}
