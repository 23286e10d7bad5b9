package main

import "fmt"

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Each script has the shell run silt with the line so far in COMP_LINE, which kongplete answers.
// Its own installer guesses the shell from the login, and adds a flag that does nothing.
var completionScripts = map[string]string{
	"bash": "complete -o default -C silt silt",
	"zsh":  "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }\nautoload -Uz bashcompinit && bashcompinit\ncomplete -o default -C silt silt",
	"fish": "complete -c silt -f -a '(env COMP_LINE=(commandline -cp) silt)'\ncomplete -c silt -F -n '__fish_seen_subcommand_from produce inspect'",
}

func (c *completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
