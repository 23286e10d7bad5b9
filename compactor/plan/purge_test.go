package plan

import (
	"slices"
	"testing"
)

func TestPurgesTakeWhatIsPastTheWindowOrBeyondTheLimitOldestFirst(t *testing.T) {
	const window, now = 100, 1000
	for name, c := range map[string]struct{ kept, want []Kept }{
		"by age":          {[]Kept{{Since: 900}, {Since: 901}, {Since: 5}}, []Kept{{Since: 900}, {Since: 5}}},
		"a whole cluster": {[]Kept{{Since: 998, Partitions: MaxKeptPartitions - 1}, {Since: 999, Partitions: 1}}, nil},
		"more than a cluster": {
			[]Kept{{Since: 997, Partitions: 1}, {Since: 999, Partitions: MaxKeptPartitions - 1}, {Since: 998, Partitions: 1}},
			[]Kept{{Since: 997, Partitions: 1}},
		},
	} {
		if got := Purges(c.kept, window, now); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
