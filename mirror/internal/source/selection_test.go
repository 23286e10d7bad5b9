package source

import (
	"strings"
	"testing"
)

func TestTopicsAreSelectedByTheirWholeNames(t *testing.T) {
	cluster := Cluster{Topics: map[string]Topic{"hidden": {Internal: true}}}
	for _, name := range strings.Fields("__consumer_offsets _schemas a aa aaa orders orders-dlq") {
		cluster.Topics[name] = Topic{}
	}
	for _, c := range []struct{ topics, exclude, want string }{
		{".*", "", "_schemas a aa aaa orders orders-dlq"},
		{"orders", "", "orders"},
		{"a|orders", "", "a orders"},
		{"\ufeff a , orders\r\n", "", "a orders"},
		{"a{2,3},_.*", "", "_schemas aa aaa"},
		{"orders.*", ".*-dlq", "orders"},
	} {
		s, err := ParseSelection(c.topics, c.exclude)
		if got := strings.Join(s.Of(cluster), " "); err != nil || got != c.want {
			t.Errorf("%q without %q selects %q, %v; want %q", c.topics, c.exclude, got, err, c.want)
		}
	}
	for _, wrong := range []string{"*", " ", "a)|(b"} {
		if _, err := ParseSelection(wrong, ""); err == nil || !strings.Contains(err.Error(), "--topics") {
			t.Errorf("%q: got %v, want a refusal that names the flag", wrong, err)
		}
	}
}
