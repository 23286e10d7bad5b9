package cli

import "github.com/alecthomas/kong"

// HelpCommand is silt help.
type HelpCommand struct {
	Command []string `arg:"" optional:"" help:"The command, such as topics create."`
}

// Run prints what --help after the command prints, and exits.
func (c *HelpCommand) Run(parser *kong.Kong) error {
	_, err := parser.Parse(append(c.Command, "--help"))
	parser.FatalIfErrorf(WithoutStrayArgument(err))
	return nil
}
