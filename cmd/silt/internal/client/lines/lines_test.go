package lines

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestALineThatAFailedReadCutShortIsNoRecord(t *testing.T) {
	broken := errors.New("the disk failed")
	got := slices.Collect(Format{}.Read(io.MultiReader(strings.NewReader("whole\nha"), iotest.ErrReader(broken)), 100))
	if len(got) != 2 || string(got[0].Record.Value) != "whole" || !errors.Is(got[1].Err, broken) {
		t.Fatalf("got %+v, want the whole line and then the error", got)
	}
}

func readOne(f Format, text string) Line {
	lines := slices.Collect(f.Read(strings.NewReader(text), 1000))
	return lines[len(lines)-1]
}

func TestTheMarkOfASecondFileEntersNoKey(t *testing.T) {
	for f, line := range map[*Format]string{{KeySeparator: ":"}: "ann:tea\n", {JSON: true}: `{"key":"ann","value":"tea"}` + "\n"} {
		if got := readOne(*f, "\ufeff"+line+"\ufeff\n\ufeff"+line); got.Err != nil || got.Number != 3 || string(got.Record.Key) != "ann" {
			t.Errorf("%q: got %+v, want the key ann on line 3", line, got)
		}
	}
}

func TestJSONIsStoredAsWrittenOrRefused(t *testing.T) {
	for written, key := range map[string]string{`\ud83d\uDE00`: "😀", `\\ud83d`: `\ud83d`, `\ufffd`: "\ufffd", `\ufeffa`: "\ufeffa"} {
		if got := readOne(Format{JSON: true}, `{"value":"","key":"`+written+`"}`+"\n\t\n"); got.Err != nil || string(got.Record.Key) != key {
			t.Errorf("%s: got %+v, want the key %q", written, got, key)
		}
	}
	for line, complaint := range map[string]string{
		`{"value":"\ud83d"}`:                                   "surrogate",
		`{"value":"\ude00\ud83d"}`:                             "surrogate",
		`{"value":"\ud83d\u0041"}`:                             "surrogate",
		`{"value":"","headers":[{"key":"\uDC00","value":""}]}`: "surrogate",
		`{"value":"tea","value":null}`:                         "twice",
		`{"value":"","headers":[{"value":"till"}]}`:            "a header has no key",
	} {
		if got := readOne(Format{JSON: true}, line); got.Err == nil || !strings.Contains(got.Err.Error(), complaint) {
			t.Errorf("%s: got %+v, want a complaint with %q", line, got, complaint)
		}
	}
}

func TestTimestampsAsProgramsWriteThem(t *testing.T) {
	read := func(timestamp string) Line {
		return readOne(Format{JSON: true}, `{"value":"","timestamp":`+timestamp+`}`)
	}
	utc := time.Date(2026, time.December, 29, 9, 30, 0, 0, time.UTC)
	for timestamp, want := range map[string]time.Time{
		`"2026-12-29T09:30:00Z"`:         utc,
		`"2026-12-29 09:30:00.000+0000"`: utc,
		`"2026-12-29 09:30:00+00"`:       utc,
		`"2026-12-29 15:00:00 +0530"`:    utc,
		`"2026-12-29T04:30-05"`:          utc,
		`"2026-12-29 09:30:00,250 UTC"`:  utc.Add(250 * time.Millisecond),
		`"2026-12-29 09:30:00"`:          time.Date(2026, time.December, 29, 9, 30, 0, 0, time.Local),
		`1798536600001`:                  utc.Add(time.Millisecond),
		`1.7985366e12`:                   utc,
		`0`:                              time.UnixMilli(0),
		`null`:                           {},
		`""`:                             {},
	} {
		if got := read(timestamp); got.Err != nil || !got.Record.Timestamp.Equal(want) {
			t.Errorf("%s: got %+v, want %v", timestamp, got, want)
		}
	}
	for timestamp, complaint := range map[string]string{
		`1798536600`: "seconds", `1798536600.25`: "seconds", `1798536600000000`: "not a time", `1e300`: "not a time",
		`"01/02/2026"`: "not a time", `"2026-12-29 09:30:00 CST"`: "not a time", `"15m"`: "not a time", `true`: "not a time",
	} {
		if got := read(timestamp); got.Err == nil || !strings.Contains(got.Err.Error(), complaint) {
			t.Errorf("%s: got %+v, want a complaint with %q", timestamp, got, complaint)
		}
	}
}
