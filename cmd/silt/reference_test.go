package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/silt/silt/cmd/internal/cli"
)

var update = flag.Bool("update", false, "rewrite docs/reference/flags.md")

const (
	regenerate = "go test ./cmd/silt -run TestTheFlagReferenceMatchesTheBinary -update"

	referenceHead = "# Flags\n\nThis page is generated from the binary's own help, by `" + regenerate + "`.\n\n" +
		"A flag wins over its variable. One that is shown with `,...` takes a list with commas between.\n" +
		"Brackets in a flag's meaning say what applies when it is left out.\n"
)

func TestTheFlagReferenceMatchesTheBinary(t *testing.T) {
	const path = "../../docs/reference/flags.md"
	page := reference(newParser(new(commandLine)).Model.Node)
	tables := cli.TablesParser(new(cli.TablesFlags)).Model
	page += "\n## silt-tables, the program\n\n" + tables.Help + "\n" + table(rows(tables.Flags[1:])) // The first is --help.
	if *update {
		if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if written, err := os.ReadFile(path); err != nil || string(written) != page {
		t.Errorf("%s is out of date (%v): run `%s`", path, err, regenerate)
	}
}

func commands(parent *kong.Node) (all []*kong.Node) {
	for _, child := range parent.Children {
		all = append(append(all, child), commands(child)...)
	}
	return all
}

// reference renders the page. Each group of flags gets one table at the end, however many commands take that group.
func reference(root *kong.Node) string {
	page := referenceHead + "\nEvery command takes these:\n" + table(rows(root.Flags))
	var titles []string
	shared := map[string][]string{}
	for _, command := range commands(root) {
		page += heading(command)
		groups := map[string][]*kong.Flag{}
		var own []string
		for _, arg := range command.Positional {
			own = append(own, row("`"+strings.ToUpper(arg.Name)+"`", "", arg))
		}
		for _, f := range command.Flags {
			title := cmp.Or(f.Group, new(kong.Group)).Title
			groups[title] = append(groups[title], f)
			if title != "" && !slices.Contains(titles, title) {
				titles = append(titles, title)
			}
		}
		page += table(append(own, rows(groups[""])...))
		for _, title := range titles {
			page += mention(title, groups[title], shared)
		}
	}
	for _, title := range titles {
		page += "\n## " + title + "\n" + table(shared[title])
	}
	return page
}

func heading(command *kong.Node) string {
	usage := command.FullPath()
	for _, arg := range command.Positional {
		if name := strings.ToUpper(arg.Name); arg.Required {
			usage += " " + name
		} else {
			usage += " [" + name + "]"
		}
	}
	text := fmt.Sprintf("\n%s %s\n\n%s", strings.Repeat("#", 1+len(strings.Fields(command.Path()))), usage, command.Help)
	if command.DefaultCmd != nil {
		text += fmt.Sprintf(" Alone, it is `%s`. Its flags apply to each command below.", command.DefaultCmd.FullPath())
	}
	return text + "\n"
}

// mention adds a command's flags to their group's table in shared, and returns a sentence that links to that table. The sentence
// names the flags if the command takes only some of the group's.
func mention(title string, flags []*kong.Flag, shared map[string][]string) string {
	if len(flags) == 0 {
		return ""
	}
	var names []string
	for i, r := range rows(flags) {
		names = append(names, "`--"+flags[i].Name+"`")
		if !slices.Contains(shared[title], r) {
			shared[title] = append(shared[title], r)
		}
	}
	which := "the flags"
	if len(flags) < len(shared[title]) {
		which = strings.Join(names, ", ")
	}
	return fmt.Sprintf("\nIt takes %s under [%s](#%s).\n", which, title, strings.ToLower(title))
}

func rows(flags []*kong.Flag) (all []string) {
	for _, f := range flags {
		name := "--" + f.Name
		switch {
		case f.Tag.Negatable != "":
			name = "--[no-]" + f.Name
		case f.PlaceHolder != "":
			name += " " + f.FormatPlaceHolder()
		}
		if f.Short != 0 {
			name = fmt.Sprintf("-%c, %s", f.Short, name)
		}
		all = append(all, row(code(name), code(strings.Join(f.Envs, ", ")), f.Value))
	}
	return all
}

func row(name, variable string, v *kong.Value) string {
	value := code(v.Default)
	if v.Required {
		value = "required"
	}
	help := strings.NewReplacer("|", `\|`, `\`, `\\`, "<", `\<`).Replace(v.Help)
	return fmt.Sprintf("| %s | %s | %s | %s |\n", name, variable, value, help)
}

func table(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n| flag | variable | default | meaning |\n| --- | --- | --- | --- |\n" + strings.Join(rows, "")
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
