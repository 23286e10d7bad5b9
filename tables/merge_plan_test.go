package tables

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// A model is a table of which only the sizes of the files exist.
type model struct {
	files               []candidate
	sequence            int64
	appended, rewritten int64 // Rows.
}

const modelRowBytes, modelFooterBytes = 200, 3000

func (m *model) add(d day, rows int64) {
	m.sequence++
	m.files = append(m.files, candidate{index: int(m.sequence), day: d, rows: rows, bytes: rows*modelRowBytes + modelFooterBytes, sequence: m.sequence})
}

func (m *model) commit(t *testing.T, d day, rows int64) {
	m.add(d, rows)
	m.appended += rows
	for {
		d, inputs := planMerge(m.files, m.sequence, defaultSizes.fullFile)
		if inputs == nil {
			return
		}
		if len(inputs) < 2 || bytesOf(inputs) >= 2*defaultSizes.fullFile {
			t.Fatalf("a merge of %v", inputs)
		}
		var merged int64
		for _, f := range inputs {
			merged += f.rows
		}
		m.files = slices.DeleteFunc(m.files, func(f candidate) bool { return slices.Contains(inputs, f) })
		m.rewritten += merged
		m.add(d, merged)
	}
}

const commitsPerDay = 24 * 60

func TestADayOfCommitsLeavesFewFilesAndRewritesEachRowAFewTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, rows := range map[string]func() int64{
		"one row":        func() int64 { return 1 },
		"1,000 rows":     func() int64 { return 1000 },
		"2 GiB in a day": func() int64 { return 2 << 30 / commitsPerDay / modelRowBytes },
		"uneven":         func() int64 { return 1 << random.IntN(15) },
	} {
		var m model
		var most int
		for range commitsPerDay {
			m.commit(t, 0, rows())
			most = max(most, len(m.files))
		}
		rewrites := float64(m.rewritten) / float64(m.appended)
		t.Logf("%s: %d files, at most %d, and %.1f rewrites", name, len(m.files), most, rewrites)
		if most > 50 || rewrites > 5 {
			t.Errorf("%s: up to %d files, and each row was rewritten %.1f times", name, most, rewrites)
		}
	}
}

func TestADayThatIsOverIsMergedOnceHoweverManyRecordsComeLate(t *testing.T) {
	var m model
	for range 200 {
		m.commit(t, 0, 1000)
	}
	ofFirstDay := func() []candidate {
		return slices.DeleteFunc(slices.Clone(m.files), func(f candidate) bool { return f.day != 0 })
	}
	var large candidate
	for late := range 10 {
		for range quietSnapshots {
			m.commit(t, 1, 1)
		}
		if late == 0 {
			large = ofFirstDay()[0]
		}
		if files := ofFirstDay(); large.rows != 200_000 || !slices.Contains(files, large) || len(files) > 3 {
			t.Fatalf("after %d late records the day has %v", late, files)
		}
		m.commit(t, 0, 1)
	}
}

func TestOneWildTimestampInEachCommitDoesNotLeaveAFileForEach(t *testing.T) {
	var m model
	for d := range day(400) {
		if m.commit(t, d, 1); len(m.files) > maxSparseDays+fanIn {
			t.Fatalf("%d files after %d commits", len(m.files), d+1)
		}
	}
}
