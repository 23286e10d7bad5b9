package auth

import (
	"crypto/x509"
	"slices"
	"time"
)

// A ClientCertificate is the certificate chain that the client of one open connection has presented.
type ClientCertificate struct {
	files *Certificates
	chain []*x509.Certificate

	// The chain was last verified against the authorities in trusted. That result holds until expires, or until the authorities change.
	trusted *x509.CertPool
	expires time.Time
}

// Watch returns the ClientCertificate for the chain that a client sent in its TLS handshake.
func (c *Certificates) Watch(chain []*x509.Certificate) *ClientCertificate {
	return &ClientCertificate{files: c, chain: chain}
}

// Check fails if a new handshake with this chain would fail: when one of its certificates has expired,
// or its authority has been removed from the CA file. It is cheap enough to call for every request.
func (c *ClientCertificate) Check() error {
	_, trusted := c.files.current()
	if trusted == c.trusted && time.Now().Before(c.expires) {
		return nil
	}
	options := x509.VerifyOptions{Roots: trusted, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range c.chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	verified, err := c.chain[0].Verify(options)
	if err != nil {
		return err
	}
	first := slices.MinFunc(verified[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	c.trusted, c.expires = trusted, first.NotAfter
	return nil
}
