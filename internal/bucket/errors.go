package bucket

import (
	"errors"
	"io/fs"
)

var (
	// ErrNotFound means that the bucket is there and the object is not.
	ErrNotFound = errors.New("no such object")
	// ErrTruncated means that the object ends before the range does.
	ErrTruncated = errors.New("the object is shorter than the range")

	errNoBucket = errors.New("the bucket does not exist")
	errDenied   = errors.New("access denied")
	errRejected = errors.New("the store rejected the request")
	errNoAnswer = errors.New("the store did not answer in time")
)

// Unreachable reports whether an error of Open or of a request may pass without anyone changing the configuration.
func Unreachable(err error) bool { return !isFinal(err) }

// isFinal reports whether err is the store's considered answer, which asking again would not change.
func isFinal(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, errNoBucket) || errors.Is(err, errDenied) ||
		errors.Is(err, errRejected) || errors.Is(err, fs.ErrPermission)
}
