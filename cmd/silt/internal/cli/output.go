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

// Count returns a number with its noun, such as "1 record" or "2 records".
func Count(n int64, noun string) string { return english.Plural(int(n), noun, "") }
