package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadKeyPair reads a certificate chain and its key. Its errors name the flag that gave the file.
func ReadKeyPair(certFlag, certFile, keyFlag, keyFile string) (tls.Certificate, error) {
	chain, err := readPEM(certFlag, certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFlag, keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("%s and %s: %w", certFlag, keyFlag, err)
	}
	return pair, nil
}

// ReadAuthorities reads the certificates to trust. Its errors name the flag that gave the file.
func ReadAuthorities(flag, file string) (*x509.CertPool, error) {
	text, err := readPEM(flag, file)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	if !trusted.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s: %s has no PEM certificate", flag, file)
	}
	return trusted, nil
}

func readPEM(flag, file string) ([]byte, error) {
	// If the flag holds the PEM text itself, the error from opening it as a file would print the private key.
	if strings.Contains(file, "-----BEGIN") {
		return nil, errors.New(flag + " takes the name of a file, not its contents")
	}
	text, err := os.ReadFile(file)
	if err == nil { // Windows PowerShell saves a command's output as UTF-16.
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if bytes.Contains(text, []byte("ENCRYPTED PRIVATE KEY-----")) || bytes.Contains(text, []byte("Proc-Type: 4,ENCRYPTED")) {
		return nil, fmt.Errorf("%s: %s needs a passphrase; `openssl pkey` can remove it", flag, file)
	}
	// A byte order mark would hide the block that follows it, and joining files can leave one anywhere.
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil), nil
}
