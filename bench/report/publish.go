package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/silt/silt/internal/testkit/repo"
)

// Publish writes a table into docs/reference/performance.md, replacing what stands between the named workload's two marks. It draws
// the table's charts into docs/images.
func Publish(name string, t Table) error {
	root, err := repo.Root()
	if err != nil {
		return err
	}
	text := t.Markdown()
	for _, c := range t.charts {
		file := "images/" + c.Name + ".svg"
		if err := c.draw(t.Results, filepath.Join(root, "docs", file)); err != nil {
			return fmt.Errorf("draw %s: %w", file, err)
		}
		text += fmt.Sprintf("\n![%s](%s)", c.Title, "../"+file)
	}
	path := filepath.Join(root, "docs/reference/performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	const closing = "<!-- /bench -->"
	opening := "<!-- bench " + name + " -->"
	before, rest, _ := strings.Cut(string(page), opening)
	old, after, found := strings.Cut(rest, closing)
	if !found || strings.Contains(old, "<!--") {
		return fmt.Errorf("%s lacks %s and %s", path, opening, closing)
	}
	return os.WriteFile(path, []byte(before+opening+"\n"+strings.TrimSpace(text)+"\n"+closing+after), 0o644)
}
