package bucket

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
)

var (
	// ErrNotFound means that the bucket is there and the object is not.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that the key already holds another object.
	ErrExists = errors.New("the key already holds another object")
	// ErrTruncated means that the object ends before the range does.
	ErrTruncated = errors.New("the object is shorter than the range")

	errNoBucket = errors.New("the bucket does not exist")
	errDenied   = errors.New("access denied")
	errRejected = errors.New("the store rejected the request")
	errNoAnswer = errors.New("the store did not answer in time")

	errUnsupported = fmt.Errorf("%w, which it does not implement", errRejected)
)

// A configError is a mistake in the settings of this process, such as a missing access key, which waiting cannot fix.
type configError struct{ error }

// Unreachable reports whether an error of Open or of a request may go away without a change of configuration.
func Unreachable(err error) bool { return !isFinal(err) }

// isFinal reports whether a retry would get the same error, because the store gave a definite answer or the configuration is wrong.
func isFinal(err error) bool {
	_, misconfigured := errors.AsType[configError](err)
	return misconfigured || errors.Is(err, ErrNotFound) || errors.Is(err, errNoBucket) || errors.Is(err, errDenied) ||
		errors.Is(err, errRejected) || errors.Is(err, ErrExists) || errors.Is(err, fs.ErrPermission)
}

// isTLSMismatch reports whether the store's certificate is not trusted, or the store does not speak TLS.
func isTLSMismatch(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, http.ErrSchemeMismatch)
}
