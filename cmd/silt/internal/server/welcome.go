package server

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/gateway"
)

const welcome = `
Silt is running. Ctrl-C stops it.

  Kafka    %[1]s
  Console  http://%[2]s/
  Schemas  http://%[2]s/registry
%[7]s  Metrics  http://%[2]s/metrics
  Data     %[3]s

%[4]sTry it from another terminal, or with any Kafka client:

  echo hello | %[6]s produce greetings%[5]s
  %[6]s consume greetings%[5]s

`

// welcome prints where the cluster is, and two commands with which to try it.
func (c *DevCommand) welcome(gateways []gateway.Info) {
	nth := 0
	if c.Security.ACLs { // Only admin may do anything yet, so show a listener at which it can log in.
		nth = max(0, slices.IndexFunc(c.Listen, func(l string) bool { return strings.Contains(strings.ToLower(l), "sasl_") }))
	}
	var addresses []string
	for _, g := range gateways {
		addresses = append(addresses, g.Listeners[nth])
	}
	variables, options := c.clientOptions(c.Listen[nth], addresses[0])
	if variables != "" {
		variables = "Export these in your shell:\n\n" + variables + "\n"
	}
	var catalog string
	if c.Tables {
		catalog = "  Tables   http://" + gateways[0].HTTP + "/iceberg\n"
	}
	fmt.Printf(welcome, strings.Join(addresses, ","), gateways[0].HTTP, c.Data, variables, options, ownName(), catalog)
}

// clientOptions returns what a client command needs to reach a listener: the variables to export, and the flags. Secrets, and files
// that only the user knows of, are asked for as variables. listen is the listener as it was typed, and bound is its address.
func (c *DevCommand) clientOptions(listen, bound string) (variables, options string) {
	protocol, address, found := strings.Cut(strings.ToLower(strings.TrimSpace(listen)), "://")
	if !found || protocol == "plaintext" {
		if bound == cli.DefaultBroker {
			return "", ""
		}
		return "", " -b " + bound
	}
	// If a host name was typed, show that name: the certificate will be for it, and not for its IP address.
	if host, _, _ := net.SplitHostPort(address); host != "" && net.ParseIP(host) == nil {
		_, port, _ := net.SplitHostPort(bound)
		bound = net.JoinHostPort(host, port)
	}
	options = " -b " + bound
	ask := func(variable, meaning string) { variables += fmt.Sprintf("  %-17s %s\n", variable, meaning) }
	if strings.HasSuffix(protocol, "ssl") {
		options += " --tls"
		ask("SILT_CA", "the file of the authority that signed --tls-cert, or that file if it is self-signed")
	}
	if protocol == "ssl" && c.Security.TLSClientCA != "" {
		ask("SILT_CLIENT_CERT", "the file of a client's certificate whose subject is in --superusers")
		ask("SILT_CLIENT_KEY", "the file of its key")
	}
	if strings.HasPrefix(protocol, "sasl_") {
		options += " --user admin"
		ask("SILT_PASSWORD", "the one from --admin-password")
	}
	return variables, options
}

// ownName returns the name by which this program was started, such as bin/silt, quoted for a shell if need be.
func ownName() string {
	if strings.ContainsAny(os.Args[0], " \t'\"\\$&;|<>()*?#`") {
		return "'" + strings.ReplaceAll(os.Args[0], "'", `'\''`) + "'"
	}
	return os.Args[0]
}
