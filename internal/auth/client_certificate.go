package auth

import (
	"crypto/x509"
	"slices"
	"time"
)

// A ClientCertificate is what the client of one open connection has shown.
type ClientCertificate struct {
	files *Certificates
	chain []*x509.Certificate

	// The chain was last verified against these authorities, and that verdict holds until it expires.
	trusted *x509.CertPool
	expires time.Time
}

// Watch takes the chain that a client sent in its handshake.
func (c *Certificates) Watch(chain []*x509.Certificate) *ClientCertificate {
	return &ClientCertificate{files: c, chain: chain}
}

// Check fails once a new handshake would: when a certificate of the chain has expired, or its authority has left the file.
// It is cheap enough for every request.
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
