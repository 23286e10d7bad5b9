package cli

import "fmt"

// CompletionCommand is silt completion.
type CompletionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// completionScripts make each shell run silt with the line typed so far in COMP_LINE, and kongplete then prints the completions.
// Kongplete's own installer is not used, because it guesses the shell from the user's login and adds a flag that does nothing.
var completionScripts = map[string]string{
	"bash": "complete -o default -C silt silt",
	"zsh":  "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }\nautoload -Uz bashcompinit && bashcompinit\ncomplete -o default -C silt silt",
	"fish": "complete -c silt -f -a '(env COMP_LINE=(commandline -cp) silt)'\ncomplete -c silt -F -n '__fish_seen_subcommand_from produce inspect'",
}

// Run prints the shell's script.
func (c *CompletionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
