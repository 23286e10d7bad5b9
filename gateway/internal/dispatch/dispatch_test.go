package dispatch

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table of APIs in docs/reference/compatibility.md")

func TestManualListsTheDispatchTable(t *testing.T) {
	const path, header = "../../../docs/reference/compatibility.md", "| API | Key | Lowest | Highest |\n| --- | --- | --- | --- |\n"
	kafkaNames := strings.NewReplacer("ID", "Id", "SASL", "Sasl", "ACL", "Acl", "SCRAM", "Scram", "Assignments", "Reassignments")
	apis := Table(Handlers{})
	var table strings.Builder
	table.WriteString(header)
	for _, key := range slices.Sorted(maps.Keys(apis)) {
		fmt.Fprintf(&table, "| %s | %d | %d | %d |\n", kafkaNames.Replace(key.Name()), key, apis[key].Min, apis[key].Max)
	}

	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := string(regexp.MustCompile(regexp.QuoteMeta(header) + `(\|.*\n)*`).Find(page))
	switch {
	case listed == "":
		t.Fatalf("%s has no table that starts with:\n%s", path, header)
	case *update:
		if err := os.WriteFile(path, []byte(strings.Replace(string(page), listed, table.String(), 1)), 0o600); err != nil {
			t.Fatal(err)
		}
	case listed != table.String():
		t.Errorf("the table of APIs in %s is out of date: run `make docs`", path)
	}
}
