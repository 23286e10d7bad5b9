package main

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/silt/silt/gateway"
)

const welcome = `
Silt is running. Ctrl-C stops it.

  Kafka    %[1]s
  Metrics  http://%[2]s/metrics
  Data     %[3]s

%[4]sTry it with any Kafka client:

  echo hello | kcat -P %[5]s -t greetings
  kcat -C %[5]s -t greetings -e

`

func (c *devCommand) welcome(gateways []gateway.Info) {
	nth := 0
	if c.Security.ACLs { // Only admin may do anything yet.
		nth = max(0, slices.IndexFunc(c.Listen, func(l string) bool { return strings.Contains(strings.ToLower(l), "sasl_") }))
	}
	var addresses []string
	for _, g := range gateways {
		addresses = append(addresses, g.Listeners[nth])
	}
	variables, options := c.kcatOptions(c.Listen[nth], addresses[0])
	if variables != "" {
		variables = "Set these in your shell:\n\n" + variables + "\n"
	}
	fmt.Printf(welcome, strings.Join(addresses, ","), gateways[0].HTTP, c.Data, variables, options)
}

// kcatOptions leaves to variables what must not be printed, and what only the user knows.
func (c *devCommand) kcatOptions(listen, bound string) (variables, options string) {
	protocol, address, found := strings.Cut(strings.ToLower(strings.TrimSpace(listen)), "://")
	if !found || protocol == "plaintext" {
		return "", "-b " + bound
	}
	// A certificate is for the name that was typed, rather than for its address.
	if host, _, _ := net.SplitHostPort(address); host != "" && net.ParseIP(host) == nil {
		_, port, _ := net.SplitHostPort(bound)
		bound = net.JoinHostPort(host, port)
	}
	options = "-b " + bound + " -X security.protocol=" + protocol
	ask := func(setting, variable, meaning string) {
		options += fmt.Sprintf(` -X %s="$%s"`, setting, variable)
		variables += fmt.Sprintf("  %-9s %s\n", variable, meaning)
	}
	if strings.HasSuffix(protocol, "ssl") {
		ask("ssl.ca.location", "CA", "the file of the authority that signed --tls-cert, or that file if it is self-signed")
	}
	if protocol == "ssl" && c.Security.TLSClientCA != "" {
		ask("ssl.certificate.location", "CERT", "the file of a client's certificate")
		ask("ssl.key.location", "KEY", "the file of its key")
	}
	if strings.HasPrefix(protocol, "sasl_") {
		options += " -X sasl.mechanism=SCRAM-SHA-256 -X sasl.username=admin"
		ask("sasl.password", "PASSWORD", "the one from --admin-password")
	}
	return variables, options
}
