package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	connectTimeout = 10 * time.Second
	defaultBroker  = "127.0.0.1:9092"
)

// connectionFlags are those of the commands that are Kafka clients.
type connectionFlags struct {
	Brokers []string `short:"b" default:"${broker}" placeholder:"HOST:PORT" help:"Gateways, or any Kafka brokers (${default})."`
	Zone    string   `placeholder:"NAME" help:"Keep to Silt's gateways in this zone."`

	TLS        bool   `name:"tls" help:"Use TLS. --ca and --client-cert imply it."`
	CA         string `name:"ca" type:"existingfile" placeholder:"FILE" help:"Trust these authorities, in PEM, and not the system's."`
	ClientCert string `type:"existingfile" and:"certificate" placeholder:"FILE" help:"A certificate to show, in PEM."`
	ClientKey  string `type:"existingfile" and:"certificate" placeholder:"FILE" help:"Its key."`

	User      string   `placeholder:"NAME" help:"Log in as this user."`
	Password  password `placeholder:"PASSWORD" help:"Its password. As a variable, it stays out of the list of processes."`
	Mechanism string   `default:"SCRAM-SHA-512" help:"How to log in: SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN."`
}

func (f connectionFlags) options() ([]kgo.Opt, error) {
	id := "silt"
	if zone := strings.TrimSpace(f.Zone); zone != "" {
		id += ",silt_zone=" + zone
	}
	brokers := strings.Fields(strings.Join(f.Brokers, " "))
	options := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ClientID(id), kgo.MetadataMinAge(100 * time.Millisecond)}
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
	if f.User != "" || f.Password != "" {
		login, err := f.login()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(login))
	}
	return options, nil
}

func (f connectionFlags) tlsConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if f.CA != "" {
		authorities, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--ca: %s holds no certificate in PEM", f.CA)
		}
	}
	if f.ClientCert != "" {
		own, err := tls.LoadX509KeyPair(f.ClientCert, f.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

func (f connectionFlags) login() (sasl.Mechanism, error) {
	credentials := scram.Auth{User: f.User, Pass: strings.TrimRight(string(f.Password), "\r\n")}
	if credentials.User == "" || credentials.Pass == "" {
		return nil, errors.New("a login needs both --user and --password, or SILT_PASSWORD")
	}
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

// connect asks a broker at once, because the client would otherwise meet a wrong address or login with retries.
func connect(ctx context.Context, options []kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err = client.Ping(ctx); err == nil {
		return client, nil
	}
	client.Close()
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return nil, fmt.Errorf("the login was refused; check --user, --password and --mechanism: %w", err)
	}
	return nil, fmt.Errorf("no broker answers; check --brokers, and whether they need --tls or --user: %w", err)
}
