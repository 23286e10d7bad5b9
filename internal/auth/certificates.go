package auth

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// reloadInterval is how long the TLS files are used before they are read again.
const reloadInterval = time.Second

// Certificates is a process's TLS files. They are read again as they are used, so a renewal needs no restart.
type Certificates struct {
	certFile, keyFile, clientCAFile string
	log                             *slog.Logger

	mu      sync.Mutex
	read    time.Time
	failing bool
	own     tls.Certificate
	trusted *x509.CertPool
}

// LoadCertificates reads the files, and fails if any of them is missing or invalid. clientCAFile may be empty.
func LoadCertificates(certFile, keyFile, clientCAFile string, log *slog.Logger) (*Certificates, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	c := &Certificates{certFile: certFile, keyFile: keyFile, clientCAFile: clientCAFile, log: log}
	return c, c.load()
}

func (c *Certificates) load() error {
	c.read = time.Now()
	own, err := ReadKeyPair("--tls-cert", c.certFile, "--tls-key", c.keyFile)
	if err != nil {
		return err
	}
	trusted := x509.NewCertPool()
	if c.clientCAFile != "" {
		if trusted, err = ReadAuthorities("--tls-client-ca", c.clientCAFile); err != nil {
			return err
		}
	}
	c.own = own
	if !trusted.Equal(c.trusted) { // A new pool makes every open connection verify its certificate again.
		c.trusted = trusted
	}
	return nil
}

// current returns the certificate and the trusted authorities, and first reads the files again if that is due.
// If they have become invalid, it returns their last valid contents.
func (c *Certificates) current() (own tls.Certificate, trusted *x509.CertPool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > reloadInterval {
		err := c.load()
		if err != nil && !c.failing {
			c.log.Warn("cannot reload the TLS files; the last good ones stay in use", "err", err)
		}
		c.failing = err != nil
	}
	return c.own, c.trusted
}

// Config returns the TLS config for a listener. If mutual is set, clients must present a certificate.
func (c *Certificates) Config(mutual bool) *tls.Config {
	if mutual {
		return c.config(tls.RequireAndVerifyClientCert)
	}
	return c.config(tls.NoClientCert)
}

// ConfigWithOptionalClients is Config for a port whose clients may present a certificate, if there is an authority for them.
func (c *Certificates) ConfigWithOptionalClients() *tls.Config {
	return c.config(tls.VerifyClientCertIfGiven)
}

func (c *Certificates) config(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		own, trusted := c.current()
		config := &tls.Config{
			MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{own}, DynamicRecordSizingDisabled: true,
			SessionTicketsDisabled: true, // A resumed TLS session would skip the check against the current files.
		}
		if clients == tls.RequireAndVerifyClientCert || c.clientCAFile != "" {
			config.ClientAuth, config.ClientCAs = clients, trusted
		}
		return config, nil
	}}
}

// keywords are the attributes that RFC 2253 names.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

// special matches the characters that Java escapes in a subject, which are more than RFC 2253 asks for.
var special = regexp.MustCompile(`^[ \r]+|[ \r]+$|[,=+<>#;"\\]`)

func escape(value string) string {
	value = special.ReplaceAllStringFunc(value, func(s string) string { return `\` + strings.Join(strings.Split(s, ""), `\`) })
	return strings.ReplaceAll(value, "\x00", `\00`)
}

// attributeSET is one component of a subject. Package asn1 decodes it as a set because the type's name ends in SET.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// Subject formats a certificate's subject as Kafka does, so that ACLs written for Kafka still match.
// Go's pkix.Name.String reorders the attributes, and drops or renames some.
func Subject(cert *x509.Certificate) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(cert.RawSubject, &sets); err != nil {
		return "", err
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, a := range set {
			text := fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes)
			var value string
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); err == nil && keywords[a.Type.String()] != "" {
				text = keywords[a.Type.String()] + "=" + escape(value)
			}
			attributes = append(attributes, text)
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}
