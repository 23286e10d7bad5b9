package tables

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// A file's tier is the logarithm of its rows to the base fanIn. So many files of one tier make one of a higher tier.
	fanIn = 6
	// A day is over once the table has had so many snapshots since the day last got a file.
	quietSnapshots = 60
	// A day is sparse if it has less than sparseBytes. Once there are more than maxSparseDays, the older half become one file.
	sparseBytes, maxSparseDays = 256 << 10, 2 * freeDays
	maxMergeFiles              = 512
)

// A candidate is what planning needs to know of a data file.
type candidate struct {
	index       int // The caller's.
	day         day
	rows, bytes int64
	sequence    int64 // Of the snapshot that added it.
}

// planMerge returns some files that should become one, and the day of that file. It returns no files if the table is in good shape.
// sequence is that of the table's newest snapshot.
//
// Every merge within a day multiplies the rows of a file, so a row is rewritten only a few times.
func planMerge(files []candidate, sequence, fullFile int64) (day, []candidate) {
	days := map[day][]candidate{}
	for _, f := range files {
		days[f.day] = append(days[f.day], f)
	}
	var sparse []day
	for _, d := range slices.Sorted(maps.Keys(days)) {
		small := slices.DeleteFunc(slices.Clone(days[d]), func(f candidate) bool { return f.bytes >= fullFile })
		slices.SortStableFunc(small, func(a, b candidate) int { return cmp.Compare(a.rows, b.rows) })
		inputs := crowdedTier(small, fullFile)
		if inputs == nil && sequence-newest(days[d]) >= quietSnapshots {
			inputs = leftovers(untilFull(small, fullFile))
		}
		if inputs != nil {
			return d, inputs
		}
		if d != anyDay && bytesOf(days[d]) < min(sparseBytes, fullFile) {
			sparse = append(sparse, d)
		}
	}
	if len(sparse) <= maxSparseDays {
		return 0, nil
	}
	slices.SortStableFunc(sparse, func(a, b day) int { return cmp.Compare(newest(days[a]), newest(days[b])) })
	var inputs []candidate
	for _, d := range sparse[:len(sparse)-maxSparseDays/2] {
		inputs = append(inputs, days[d]...)
	}
	return anyDay, untilFull(inputs, fullFile)
}

// crowdedTier returns the files of the lowest tier that has fanIn of them, or enough for a full file. The files are sorted by rows.
func crowdedTier(files []candidate, fullFile int64) []candidate {
	for len(files) > 0 {
		n := 1
		for n < len(files) && tierOf(files[n]) == tierOf(files[0]) {
			n++
		}
		if n >= fanIn || bytesOf(files[:n]) >= fullFile {
			return untilFull(files[:n], fullFile)
		}
		files = files[n:]
	}
	return nil
}

func tierOf(f candidate) (tier int) {
	for rows := f.rows; rows >= fanIn; rows /= fanIn {
		tier++
	}
	return tier
}

// leftovers returns as many of the first files as can be merged so that the largest grows by half. That keeps a trickle of late
// records from having a day's large file rewritten for each. The files are sorted by rows.
func leftovers(files []candidate) (inputs []candidate) {
	var rows int64
	for i, f := range files {
		if i > 0 && f.rows <= 2*rows {
			inputs = files[:i+1]
		}
		rows += f.rows
	}
	return inputs
}

// untilFull returns as many of the first files as it takes to make a full one, or all of them.
func untilFull(files []candidate, fullFile int64) []candidate {
	var bytes int64
	for i, f := range files {
		if bytes += f.bytes; bytes >= fullFile || i+1 == maxMergeFiles {
			return files[:i+1]
		}
	}
	return files
}

func bytesOf(files []candidate) (bytes int64) {
	for _, f := range files {
		bytes += f.bytes
	}
	return bytes
}

func newest(files []candidate) (sequence int64) {
	for _, f := range files {
		sequence = max(sequence, f.sequence)
	}
	return sequence
}
