package docs

import (
	"strings"
	"testing"
)

func TestTheEmbeddingPageShowsTheTestedCode(t *testing.T) {
	_, rest, _ := strings.Cut(read(t, repository, "docs/use/embedding.md"), "```go\n")
	snippet, _, found := strings.Cut(rest, "```")
	if !found || !strings.Contains(read(t, repository, "examples/embedded/embedded_test.go"), snippet) {
		t.Error("the first Go block of docs/use/embedding.md must be a copy from examples/embedded/embedded_test.go")
	}
}
