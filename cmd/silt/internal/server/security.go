package server

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/gateway"
)

type superusersFlag struct {
	Superusers []string `sep:";" group:"Security" placeholder:"User:NAME" help:"Principals besides User:admin to whom no ACL applies, with semicolons between."`
}

type certificateFlags struct {
	TLSCert string `name:"tls-cert" group:"Security" placeholder:"FILE" help:"The certificate chain of --web and of a gateway's ssl:// and sasl_ssl:// listeners, in PEM. It is read again when it changes."`
	TLSKey  string `name:"tls-key" group:"Security" placeholder:"FILE" help:"Its key."`
}

type securityFlags struct {
	certificateFlags
	TLSClientCA string `name:"tls-client-ca" placeholder:"FILE" help:"Clients of an ssl:// listener need a certificate from one of these authorities."`

	AdminPassword     cli.Password `placeholder:"PASSWORD" help:"Create the superuser admin, or reset its password. A cluster applies each value once."`
	AdminPasswordFile string       `placeholder:"FILE" help:"The same, from a file."`
	ACLs              bool         `name:"acls" help:"Make ACLs bind anonymous clients too, from now on and on every gateway of the cluster."`
	superusersFlag
	PublicLag     bool `help:"Name groups and topics in the metrics of lag and traffic, which anyone can read, even if the cluster has logins or ACLs."`
	PublicClients bool `help:"Name principals and client ids in the metrics of traffic, which anyone can read, even if the cluster has logins or ACLs."`

	OAuthIssuer     string        `name:"oauth-issuer" placeholder:"URL" help:"Accept OAUTHBEARER logins with tokens from this OpenID Connect issuer."`
	OAuthAudience   string        `name:"oauth-audience" placeholder:"NAME" help:"Whom a token must be meant for."`
	OAuthClaim      string        `name:"oauth-claim" default:"sub" help:"The claim that names a token's user."`
	SessionLifetime time.Duration `placeholder:"DURATION" help:"How often SASL clients must log in again (only when a token expires)."`
}

// adminPassword returns the password from --admin-password or --admin-password-file, or "" if neither is given.
func (f securityFlags) adminPassword() (string, error) {
	flag, text, file := "--admin-password", string(f.AdminPassword), strings.TrimSpace(f.AdminPasswordFile)
	switch {
	case text == "" && file == "":
		return "", nil
	case text != "" && file != "":
		return "", errors.New("give --admin-password or --admin-password-file, not both")
	case file != "":
		contents, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("--admin-password-file: %w", err)
		}
		flag, text = "--admin-password-file", string(contents)
	}
	line, err := cli.Password(text).Line(flag)
	if line != strings.TrimSpace(line) {
		return "", errors.New(flag + ": the password begins or ends with a space, which may not be meant; remove it")
	}
	return line, err
}

func (f securityFlags) config() (gateway.Security, error) {
	adminPassword, err := f.adminPassword()
	return gateway.Security{
		TLSCert: strings.TrimSpace(f.TLSCert), TLSKey: strings.TrimSpace(f.TLSKey), TLSClientCA: strings.TrimSpace(f.TLSClientCA),
		AdminPassword: adminPassword, Superusers: f.Superusers, ACLs: f.ACLs, PublicLag: f.PublicLag, PublicClients: f.PublicClients,
		OAuthIssuer: f.OAuthIssuer, OAuthAudience: f.OAuthAudience, OAuthClaim: f.OAuthClaim, SessionLifetime: f.SessionLifetime,
	}, err
}
