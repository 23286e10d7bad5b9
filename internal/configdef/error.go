package configdef

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Error is why configs were refused, in the terms of a Kafka response.
type Error struct {
	Code    *kerr.Error
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unwrap lets errors.Is match the code.
func (e *Error) Unwrap() error { return e.Code }

// Refuse returns an *Error.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
