package client

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/show"
)

// accessFlags are the encryption and the login that a cluster needs.
type accessFlags struct {
	TLS        bool   `name:"tls" help:"Use TLS. ${dashes=--}ca and ${dashes=--}client-cert imply it."`
	CA         string `name:"ca" type:"path" placeholder:"FILE" help:"Trust these authorities, in PEM, and not the system's."`
	ClientCert string `type:"path" and:"certificate" placeholder:"FILE" help:"A certificate to show, in PEM."`
	ClientKey  string `type:"path" and:"certificate" placeholder:"FILE" help:"Its key."`

	User         string       `placeholder:"NAME" help:"Log in as this user."`
	Password     cli.Password `placeholder:"PASSWORD" help:"Its password. As a variable, it stays out of the list of processes. Without one, a terminal is asked."`
	PasswordFile string       `placeholder:"FILE" help:"In place of ${dashes=--}password, a file that holds it."`
	Mechanism    string       `default:"SCRAM-SHA-512" help:"How to log in: SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN."`

	knownPassword string // It keeps a terminal from being asked twice, for the brokers and for the registry.
}

func (f *accessFlags) logsIn() bool { return f.User != "" || f.Password != "" || f.PasswordFile != "" }

func (e endpoint) accessOptions() (options []kgo.Opt, _ error) {
	if e.TLS || e.CA != "" || e.ClientCert != "" {
		config, err := e.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if e.logsIn() {
		login, err := e.login()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(login))
	}
	return options, nil
}

func (e endpoint) tlsConfig() (config *tls.Config, err error) {
	config = new(tls.Config)
	if e.CA != "" {
		if config.RootCAs, err = auth.ReadAuthorities(e.dashes+"ca", e.CA); err != nil {
			return nil, err
		}
	}
	if e.ClientCert != "" {
		own, err := auth.ReadKeyPair(e.dashes+"client-cert", e.ClientCert, e.dashes+"client-key", e.ClientKey)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

func (e endpoint) password() (_ string, err error) {
	if e.knownPassword == "" {
		e.knownPassword, err = e.readPassword()
	}
	return e.knownPassword, err
}

// readPassword takes the file's over --password, unless only the latter was typed. A flag counts as typed if it differs from its variable.
func (e endpoint) readPassword() (string, error) {
	flag := e.dashes + "password"
	variable := "SILT" + strings.ToUpper(strings.ReplaceAll(flag[1:], "-", "_"))
	onlyPasswordTyped := string(e.Password) != os.Getenv(variable) && e.PasswordFile == os.Getenv(variable+"_FILE")
	switch {
	case e.User == "":
	case e.PasswordFile != "" && !onlyPasswordTyped:
		return cli.ReadPasswordFile(flag+"-file", e.PasswordFile)
	case e.Password != "":
		return e.Password.Line(flag)
	case cli.CanAsk():
		return cli.AskPassword(fmt.Sprintf("Password of %s: ", show.Name(e.User)))
	}
	return "", fmt.Errorf("a login needs both %suser and %[2]s, %[2]s-file or %s", e.dashes, flag, variable)
}

func (e endpoint) login() (sasl.Mechanism, error) {
	line, err := e.password()
	if err != nil {
		return nil, err
	}
	credentials := scram.Auth{User: e.User, Pass: line}
	switch strings.ToUpper(strings.TrimSpace(e.Mechanism)) {
	case "SCRAM-SHA-512":
		return credentials.AsSha512Mechanism(), nil
	case "SCRAM-SHA-256":
		return credentials.AsSha256Mechanism(), nil
	case "PLAIN":
		return plain.Auth{User: credentials.User, Pass: credentials.Pass}.AsMechanism(), nil
	}
	return nil, fmt.Errorf("%smechanism is SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN, not %q", e.dashes, e.Mechanism)
}
