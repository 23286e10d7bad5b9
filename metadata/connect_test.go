package metadata

import (
	"strings"
	"testing"
)

func TestPasswordThatSpoilsTheURLIsNotShown(t *testing.T) {
	for _, url := range []string{
		"postgres://silt:se@cret@127.0.0.1:1/silt",
		"postgres://127.0.0.1:1/cret@127.0.0.1/silt",
		"postgres://silt:se%cret@127.0.0.1:1/silt",
	} {
		if err := Migrate(t.Context(), url); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
