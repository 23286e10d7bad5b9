package bucket

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// This file holds what the two drivers of the S3 protocol share.

// maxIdleConnections replaces the SDKs' 10 and 16, with which a burst of reads would dial anew.
const maxIdleConnections = 256

func tuneTransport(transport *http.Transport) {
	transport.MaxIdleConns = maxIdleConnections
	transport.MaxIdleConnsPerHost = maxIdleConnections
	// HTTP/2 would send a hedge down the very connection that is slow.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil // The AWS SDK's already offers HTTP/2.
	}
}

func rangeHeader(position, length int64) string {
	return fmt.Sprintf("bytes=%d-%d", position, position+length-1)
}

// readRange reads the answer to a ranged GET. Content-Range is what tells an object that ends early
// from a connection that does, and it exposes a proxy that ignored the range.
func readRange(body io.Reader, contentRange string, position, length int64) ([]byte, error) {
	var first, last, size int64
	_, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &first, &last, &size)
	if err != nil || first != position || last < first || last+1 != min(position+length, size) {
		return nil, fmt.Errorf("asked for %s, the store sent the range %q", rangeHeader(position, length), contentRange)
	}
	data := make([]byte, last+1-first)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, fmt.Errorf("read the response: %w", err)
	}
	return data, nil
}

// errPastEnd is S3's answer to a range of which the object has nothing.
var errPastEnd = errors.New("the range starts past the end of the object")

// failedRead is the result of a GET that brought no range.
func failedRead(err error) ([]byte, error) {
	if errors.Is(err, errPastEnd) {
		return []byte{}, nil
	}
	return nil, err
}

// responseError translates an S3 error response. The code is empty if the body held none, as when
// something other than the store answered: its 404 says nothing about the object.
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
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch", "OperationAborted":
		return true // These come as 400 or 409, yet blame the journey and not the request.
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

// errNoListing keeps a 200 from something other than the store from passing for an empty folder.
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
		return failure.Err
	}
	return err
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
