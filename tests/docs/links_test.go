// Package docs checks the repository's Markdown pages.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var repository = os.DirFS("../..")

func TestEveryRelativeLinkResolves(t *testing.T) {
	for _, broken := range brokenLinks(t, repository) {
		t.Error(broken)
	}
}

func TestTheIndexLinksToEveryPage(t *testing.T) {
	linked := links(read(t, repository, "docs/README.md"))
	for _, page := range pages(t, repository) {
		name, inManual := strings.CutPrefix(page, "docs/")
		if inManual && name != "README.md" && !slices.Contains(linked, name) {
			t.Errorf("docs/README.md does not link to %s", name)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#silt-dev-the-users-way) [b](docs/a.md#twice-1) [c](docs) [d](https://example.com)\n" +
			"`[code](x)` [e](docs/gone.md) [f](docs/a.md#comment) [g](#twice)\n")},
		"docs/a.md": {Data: []byte("# `silt dev`: the user's way\n## Twice\n## Twice\n```sh\n# comment\n[code](x)\n```\n[h](../README.md)\n")},
	}
	want := []string{
		"README.md: docs/gone.md: no such file",
		"README.md: docs/a.md#comment: no such heading",
		"README.md: #twice: no such heading",
	}
	if got := brokenLinks(t, files); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// brokenLinks describes each relative link that leads to a missing file, or to a missing heading of a page.
func brokenLinks(t *testing.T, files fs.FS) (broken []string) {
	t.Helper()
	for _, page := range pages(t, files) {
		for _, link := range links(read(t, files, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(files, target); err != nil {
				broken = append(broken, fmt.Sprintf("%s: %s: no such file", page, link))
			} else if anchor != "" && path.Ext(target) == ".md" && !slices.Contains(anchors(read(t, files, target)), anchor) {
				broken = append(broken, fmt.Sprintf("%s: %s: no such heading", page, link))
			}
		}
	}
	return broken
}

// pages lists the Markdown files. It skips hidden folders, and those that make's targets write.
func pages(t *testing.T, files fs.FS) (found []string) {
	t.Helper()
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || name == "dist" || name == "silt-data"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			found = append(found, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	// A link with a colon in it has a scheme, so it is not relative.
	relativeLink = regexp.MustCompile(`\]\(([^:)]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ +(.*\S)`)
	punctuation  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// links returns the targets of a page's relative links and images.
func links(page string) (targets []string) {
	prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(page, ""), "")
	for _, match := range relativeLink.FindAllStringSubmatch(prose, -1) {
		targets = append(targets, match[1])
	}
	return targets
}

// anchors returns the names that GitHub gives a page's headings. A repeated name gets a number: "-1", "-2" and so on.
func anchors(page string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		repeats := seen[name]
		seen[name]++
		if repeats > 0 {
			name = fmt.Sprintf("%s-%d", name, repeats)
		}
		names = append(names, name)
	}
	return names
}

func read(t *testing.T, files fs.FS, name string) string {
	t.Helper()
	content, err := fs.ReadFile(files, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
