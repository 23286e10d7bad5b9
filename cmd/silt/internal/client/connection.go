package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/silt/silt/cmd/silt/internal/cli"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/show"
)

const (
	connectTimeout = 10 * time.Second
	// stragglerWait is how long the other --brokers get once one has answered.
	stragglerWait = 200 * time.Millisecond
)

// connectionFlags are those of the commands that are Kafka clients.
type connectionFlags struct {
	Brokers []string `short:"b" default:"${broker}" placeholder:"HOST:PORT" help:"Gateways, or any Kafka brokers (${default})."`
	Zone    string   `placeholder:"NAME" help:"Keep to Silt's gateways in this zone."`

	TLS        bool   `name:"tls" help:"Use TLS. --ca and --client-cert imply it."`
	CA         string `name:"ca" type:"path" placeholder:"FILE" help:"Trust these authorities, in PEM, and not the system's."`
	ClientCert string `type:"path" and:"certificate" placeholder:"FILE" help:"A certificate to show, in PEM."`
	ClientKey  string `type:"path" and:"certificate" placeholder:"FILE" help:"Its key."`

	User         string       `placeholder:"NAME" help:"Log in as this user."`
	Password     cli.Password `placeholder:"PASSWORD" help:"Its password. As a variable, it stays out of the list of processes. Without one, a terminal is asked."`
	PasswordFile string       `placeholder:"FILE" help:"In place of --password, a file that holds it."`
	Mechanism    string       `default:"SCRAM-SHA-512" help:"How to log in: SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN."`

	knownPassword string // It keeps a terminal from being asked twice, for the brokers and for the registry.
}

func (f *connectionFlags) brokers() []string { return strings.Fields(strings.Join(f.Brokers, " ")) }

func (f *connectionFlags) options() ([]kgo.Opt, error) {
	id := "silt"
	if zone := strings.TrimSpace(f.Zone); zone != "" {
		id += ",silt_zone=" + zone
	}
	brokers := f.brokers()
	options := []kgo.Opt{kgo.ClientID(id), kgo.MetadataMinAge(100 * time.Millisecond)}
	if len(brokers) == 0 || strings.Contains(strings.Join(brokers, ""), "/") {
		return nil, errors.New("--brokers takes HOST:PORT with no protocol before it; --tls and --user choose that")
	}
	if f.TLS || f.CA != "" || f.ClientCert != "" {
		config, err := f.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if f.logsIn() {
		login, err := f.login()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(login))
	}
	return options, nil
}

func (f *connectionFlags) tlsConfig() (config *tls.Config, err error) {
	config = new(tls.Config)
	if f.CA != "" {
		if config.RootCAs, err = auth.ReadAuthorities("--ca", f.CA); err != nil {
			return nil, err
		}
	}
	if f.ClientCert != "" {
		own, err := auth.ReadKeyPair("--client-cert", f.ClientCert, "--client-key", f.ClientKey)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

func (f *connectionFlags) logsIn() bool {
	return f.User != "" || f.Password != "" || f.PasswordFile != ""
}

func (f *connectionFlags) password() (_ string, err error) {
	if f.knownPassword == "" {
		f.knownPassword, err = f.readPassword()
	}
	return f.knownPassword, err
}

// readPassword takes the file's over --password, unless only the latter was typed. A flag counts as typed if it differs from its variable.
func (f *connectionFlags) readPassword() (string, error) {
	onlyPasswordTyped := string(f.Password) != os.Getenv("SILT_PASSWORD") && f.PasswordFile == os.Getenv("SILT_PASSWORD_FILE")
	switch {
	case f.User == "":
	case f.PasswordFile != "" && !onlyPasswordTyped:
		return cli.ReadPasswordFile("--password-file", f.PasswordFile)
	case f.Password != "":
		return f.Password.Line("--password")
	case cli.CanAsk():
		return cli.AskPassword(fmt.Sprintf("Password of %s: ", show.Name(f.User)))
	}
	return "", errors.New("a login needs both --user and --password, --password-file or SILT_PASSWORD")
}

func (f *connectionFlags) login() (sasl.Mechanism, error) {
	line, err := f.password()
	if err != nil {
		return nil, err
	}
	credentials := scram.Auth{User: f.User, Pass: line}
	switch strings.ToUpper(strings.TrimSpace(f.Mechanism)) {
	case "SCRAM-SHA-512":
		return credentials.AsSha512Mechanism(), nil
	case "SCRAM-SHA-256":
		return credentials.AsSha256Mechanism(), nil
	case "PLAIN":
		return plain.Auth{User: credentials.User, Pass: credentials.Pass}.AsMechanism(), nil
	}
	return nil, fmt.Errorf("--mechanism is SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN, not %q", f.Mechanism)
}

// connect returns a client that a broker has answered, with the options to make more.
func (f *connectionFlags) connect(ctx context.Context, more ...kgo.Opt) (*kgo.Client, []kgo.Opt, error) {
	options, err := f.options()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	options = append(options, more...)
	seeds := f.brokers()
	if len(seeds) > 1 {
		if seeds, err = answering(ctx, options, seeds); err != nil {
			return nil, nil, err
		}
	}
	client, err := ping(ctx, options, seeds...)
	return client, append(options, kgo.SeedBrokers(seeds...)), err
}

// answering returns the brokers that answer first, or soon after. A client asks its seeds in turn, so one that hangs would hold up
// the command again and again.
func answering(ctx context.Context, options []kgo.Opt, brokers []string) (answered []string, err error) {
	type result struct {
		broker string
		err    error
	}
	results := make(chan result, len(brokers))
	for _, broker := range brokers {
		go func() {
			client, err := ping(ctx, options, broker)
			if err == nil {
				client.Close()
			}
			results <- result{broker, err}
		}()
	}
	var enough <-chan time.Time
	for range brokers {
		select {
		case <-enough:
			return answered, nil
		case r := <-results:
			if err = r.err; errors.Is(err, kerr.SaslAuthenticationFailed) {
				return nil, err
			} else if err == nil {
				answered, enough = append(answered, r.broker), time.After(stragglerWait)
			}
		}
	}
	if len(answered) == 0 {
		return nil, err
	}
	return answered, nil
}

// ping makes a client and pings a broker at once. Without the ping, a wrong address or login would show only after many retries.
func ping(ctx context.Context, options []kgo.Opt, seeds ...string) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(slices.Clip(options), kgo.SeedBrokers(seeds...))...)
	if err != nil {
		return nil, err
	}
	if err = client.Ping(ctx); err == nil {
		return client, nil
	}
	client.Close()
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return nil, fmt.Errorf("the login was refused; check --user, --password and --mechanism: %w", err)
	}
	return nil, fmt.Errorf("no broker answers; check --brokers, and whether they need --tls or --user: %w", err)
}
