package peer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"
)

// gatewayName is the name in every gateway's certificate. An address would not do, because gateways' addresses come from
// Postgres and may be anything.
const gatewayName = "gateway.silt.invalid"

// NewTLS returns a gateway's configuration for mutual TLS, both as client and as server. The cluster's secret is the key of
// the certificate authority, so each gateway issues its own certificate. No certificate expires, so a wrong clock cannot cut
// gateways off from each other.
func NewTLS(secret []byte) (*tls.Config, error) {
	if len(secret) != ed25519.SeedSize {
		return nil, fmt.Errorf("the cluster's peer secret has %d bytes, not %d", len(secret), ed25519.SeedSize)
	}
	authorityKey := ed25519.NewKeyFromSeed(secret)
	from, until := time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Silt cluster"}, SubjectKeyId: []byte("silt"), NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	authority, err := issue(template, template, authorityKey, authorityKey)
	if err != nil {
		return nil, err
	}
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	own, err := issue(&x509.Certificate{
		DNSNames: []string{gatewayName}, NotBefore: from, NotAfter: until, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority, key, authorityKey)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: key}},
		RootCAs: trusted, ServerName: gatewayName, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		DynamicRecordSizingDisabled: true,
	}, nil
}

func issue(template, issuer *x509.Certificate, key, issuerKey ed25519.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
