package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/silt/silt/internal/testkit/repo"
)

// publish replaces what stands between a workload's two marks in the page, and draws its charts beside that.
func publish(name string, t table) error {
	root, err := repo.Root()
	if err != nil {
		return err
	}
	text := t.markdown()
	for _, c := range t.charts {
		file := "images/" + c.name + ".svg"
		if err := c.draw(t.results, filepath.Join(root, "docs", file)); err != nil {
			return fmt.Errorf("draw %s: %w", file, err)
		}
		text += fmt.Sprintf("\n![%s](%s)", c.title, "../"+file)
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
