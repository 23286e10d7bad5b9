package cli

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"

	"github.com/silt/silt/internal/show"
)

// JSONFlag is the flag of the commands that can print JSON in place of text.
type JSONFlag struct {
	JSON bool `name:"json" help:"Print JSON."`
}

// Print writes result as JSON if --json is given. Otherwise it writes the tables, with a blank line between them.
func (f JSONFlag) Print(result any, tables ...*show.Table) error {
	if f.JSON {
		return show.JSON(os.Stdout, result)
	}
	for i, table := range tables {
		if i > 0 {
			fmt.Println()
		}
		if err := table.Print(os.Stdout); err != nil {
			return err
		}
	}
	return nil
}

// PrintList is [JSONFlag.Print] for a list that may be empty. An empty list is [] in JSON. As text, it is the sentence none, which
// goes to standard error so that a script reads no line.
func PrintList[T any](f JSONFlag, list []T, table *show.Table, none string) error {
	switch {
	case len(list) > 0:
		return f.Print(list, table)
	case f.JSON:
		return f.Print([]T{})
	}
	fmt.Fprintln(os.Stderr, none)
	return nil
}

// Count returns a number with its noun, such as "1 record" or "2 records".
func Count(n int64, noun string) string { return english.Plural(int(n), noun, "") }
