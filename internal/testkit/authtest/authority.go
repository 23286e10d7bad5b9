// Package authtest provides a certificate authority and an OpenID Connect issuer for a gateway under test to trust.
package authtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Certificate is a certificate and its key, both in memory and in PEM files.
type Certificate struct {
	File, KeyFile string

	tb   testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority returns a self-signed certificate that can issue others.
func NewAuthority(tb testing.TB) *Certificate {
	tb.Helper()
	return sign(tb, nil, time.Hour, &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
}

// Issue returns a certificate that is good for a client, and for a server on loopback.
func (c *Certificate) Issue(subject pkix.Name) *Certificate {
	c.tb.Helper()
	return c.IssueFor(subject, time.Hour)
}

// IssueFor is Issue for a certificate that expires after the given time.
func (c *Certificate) IssueFor(subject pkix.Name, lifetime time.Duration) *Certificate {
	c.tb.Helper()
	return sign(c.tb, c, lifetime, &x509.Certificate{
		Subject: subject, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// Client returns the TLS settings of a client that trusts this authority. The client presents own, unless that is nil.
func (c *Certificate) Client(own *Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(c.cert)
	if own != nil {
		// With config.Certificates, Go would not send a certificate whose authority the server does not name.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{own.cert.Raw}, PrivateKey: own.key}, nil
		}
	}
	return config
}

func sign(tb testing.TB, issuer *Certificate, lifetime time.Duration, template *x509.Certificate) *Certificate {
	tb.Helper()
	dir := tb.TempDir()
	c := &Certificate{File: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"), tb: tb, cert: template, key: newKey(tb)}
	if issuer == nil {
		issuer = c
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().Add(-time.Hour), time.Now().Add(lifetime), true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, c.key.Public(), issuer.key)
	must(tb, err)
	c.cert, err = x509.ParseCertificate(der)
	must(tb, err)
	key, err := x509.MarshalPKCS8PrivateKey(c.key)
	must(tb, err)
	must(tb, os.WriteFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(tb, os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return c
}

func newKey(tb testing.TB) *ecdsa.PrivateKey {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	return key
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
