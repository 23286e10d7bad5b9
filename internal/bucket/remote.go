package bucket

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/silt/silt/internal/progress"
)

// This file holds what the two drivers of the S3 protocol share.

// maxIdleConnections replaces the SDKs' defaults of 10 and 16, with which every burst of reads would open new connections.
const maxIdleConnections = 256

func tuneTransport(transport *http.Transport) {
	transport.MaxIdleConns = maxIdleConnections
	transport.MaxIdleConnsPerHost = maxIdleConnections
	transport.DisableCompression = true // Otherwise Go asks for gzip itself, and unpacks what it gets.
	// Use HTTP/1 only. HTTP/2 would send a hedge over the same connection as the slow request.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil // The AWS SDK's TLS config already offers HTTP/2.
	}
}

// roundTripFunc is an HTTP transport, and an HTTP client as the AWS SDK wants one.
type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
func (f roundTripFunc) Do(r *http.Request) (*http.Response, error)        { return f(r) }

// reportingProgress wraps send so that the bodies of requests and responses report their progress to the request's context.
func reportingProgress(send roundTripFunc) roundTripFunc {
	return func(r *http.Request) (*http.Response, error) {
		ctx := r.Context()
		if r.ContentLength > 0 {
			r = r.WithContext(ctx) // A copy, because a transport must not change its caller's request.
			r.Body = progress.Body(ctx, r.Body)
		}
		response, err := send(r)
		if err == nil {
			response.Body = progress.Body(ctx, response.Body)
		}
		return response, err
	}
}

// errPastEnd is S3's answer to a range of which the object has nothing.
var errPastEnd = errors.New("the range starts past the end of the object")

// responseError translates an S3 error response. The code is empty if the body held none, as when a proxy answered and not
// the store. Such a 404 says nothing about the object.
func responseError(status int, code, message string) error {
	answer := fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))
	if code != "" {
		answer = oneLine(fmt.Sprintf("HTTP %d %s: %.200s", status, code, message))
	}
	switch {
	case code == "NoSuchKey":
		return ErrNotFound
	case code == "NoSuchBucket":
		return errNoBucket
	case status == http.StatusRequestedRangeNotSatisfiable:
		return errPastEnd
	case status == http.StatusPreconditionFailed: // The only condition that Silt sends is If-None-Match.
		return ErrExists
	case status == http.StatusNotImplemented, code == "NotImplemented": // Some stores send this code with a 400.
		return fmt.Errorf("%w: %s", errUnsupported, answer)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: %s", errDenied, answer)
	case isTransient(status, code):
		return errors.New(answer)
	default:
		return fmt.Errorf("%w: %s", errRejected, answer)
	}
}

func isTransient(status int, code string) bool {
	switch code {
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch", "OperationAborted", "ConditionalRequestConflict":
		return true // These come as 400 or 409, but the request itself is sound and may succeed next time.
	}
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// keyError translates the failure of one key inside the 200 of a bulk delete.
func keyError(code, message string) error {
	answer := oneLine(fmt.Sprintf("%s: %.200s", code, message))
	switch code {
	case "NoSuchKey":
		return nil
	case "NoSuchBucket":
		return errNoBucket
	case "AccessDenied":
		return fmt.Errorf("%w: %s", errDenied, answer)
	case "InternalError", "ServiceUnavailable", "SlowDown", "SlowDownWrite", "RequestTimeout", "OperationAborted":
		return errors.New(answer)
	default:
		return fmt.Errorf("%w: %s", errRejected, answer)
	}
}

// errNoListing is for a 200 that did not come from the store, which must not be mistaken for an empty folder.
var errNoListing = errors.New("the answer is not a listing")

// keyPrefix is what precedes every key in the store.
func (l Location) keyPrefix() string {
	if l.prefix == "" {
		return ""
	}
	return l.prefix + "/"
}

// transportError strips the SDK's wrapping from a failure to get any response.
func transportError(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if isTLSMismatch(err) {
		return configError{err}
	}
	return err
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
