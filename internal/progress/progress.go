// Package progress tells a transfer that is slow from one that has stopped.
//
// A deadline cannot do that. On a slow or shared link it ends every attempt, and the bytes that they moved are wasted. So
// the code that moves bytes reports them through its context, and the code that waits gives up only when reports stop.
package progress

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrStalled is the cause with which a context from [WithStallTimeout] ends when its timeout passes.
var ErrStalled = errors.New("no bytes moved in time")

type observerKey struct{}

// Observe returns a context on which [Report] calls moved, and then reports to ctx as well. Calls of moved may be concurrent.
func Observe(ctx context.Context, moved func()) context.Context {
	return context.WithValue(ctx, observerKey{}, func() {
		moved()
		Report(ctx)
	})
}

// Report says that the work of ctx has moved bytes.
func Report(ctx context.Context) {
	if moved, ok := ctx.Value(observerKey{}).(func()); ok {
		moved()
	}
}

// WithStallTimeout returns a context that ends, with the cause [ErrStalled], once the timeout passes without a report.
func WithStallTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(ErrStalled) })
	return Observe(ctx, func() { timer.Reset(timeout) }), func() {
		timer.Stop()
		cancel(nil)
	}
}

// Body returns a body that reports to ctx whenever bytes are read from it.
func Body(ctx context.Context, body io.ReadCloser) io.ReadCloser { return reportingBody{body, ctx} }

type reportingBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b reportingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		Report(b.ctx)
	}
	return n, err
}
