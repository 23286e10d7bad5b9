package bucket

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/progress"
)

const (
	// An attempt ends once it has moved no bytes for attemptTimeout, and no attempt begins after callTimeout. Both grow by
	// timeoutPerMiB for each MiB of the request.
	attemptTimeout = 3 * time.Second
	callTimeout    = 10 * time.Second
	timeoutPerMiB  = 250 * time.Millisecond

	maxAttempts  = 6
	firstBackoff = 50 * time.Millisecond // Doubles with every attempt.
)

// A request asks the store once. A hedge runs it twice at the same time. If its result is a []byte or parts, the metrics
// count that as the bytes moved.
type request[T any] func(ctx context.Context) (T, error)

// A sender sends the requests of one operation, such as put or get. It times them out, hedges them and retries them.
type sender[T any] struct {
	metrics   opMetrics
	hedger    *hedger
	uplink    *uplink // Nil but for PUTs that may be hedged.
	allowance allowance
}

// call makes attempts until one succeeds, the store's answer is final, or attempts or time run out.
func (s *sender[T]) call(ctx context.Context, size int64, req request[T]) (T, error) {
	var none T
	deadline := time.Now().Add(callTimeout + transferTime(size))

	for attempts := 1; ctx.Err() == nil; attempts++ {
		data, err := s.attempt(ctx, size, deadline, req)
		if err == nil || isFinal(err) {
			return data, err
		}
		if ctx.Err() != nil {
			break
		}
		pause := backoff(attempts)
		if attempts == maxAttempts || pause >= time.Until(deadline) {
			return none, fmt.Errorf("gave up after %d attempts: %w", attempts, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return none, ctx.Err()
}

func transferTime(size int64) time.Duration { return time.Duration(size/mib) * timeoutPerMiB }

// attempt runs a request, with its hedge, for as long as bytes move. It then adjusts the allowance by the outcome.
func (s *sender[T]) attempt(ctx context.Context, size int64, deadline time.Time, req request[T]) (T, error) {
	usual, stretch := attemptTimeout+transferTime(size), s.allowance.stretch(size)
	ctx, cancel := progress.WithStallTimeout(ctx, min(usual, time.Until(deadline))+time.Duration(stretch-1)*usual)
	defer cancel()

	var moved atomic.Bool
	start := time.Now()
	data, err := s.race(progress.Observe(ctx, func() { moved.Store(true) }), size, req)
	switch {
	case err == nil && time.Since(start) < time.Duration(stretch)*usual/4:
		s.allowance.halve(size, stretch)
	// The timeout grows only if some bytes moved. A request that moved none met an outage, and a longer timeout would only
	// delay the recovery.
	case err != nil && moved.Load() && errors.Is(context.Cause(ctx), progress.ErrStalled):
		s.allowance.double(size, stretch)
	}
	return data, err
}

// backoff returns the pause after a failed attempt. It has jitter so that gateways which failed together do not retry together.
func backoff(attempts int) time.Duration {
	longest := firstBackoff << (attempts - 1)
	return longest/2 + rand.N(longest/2)
}

type response[T any] struct {
	data T
	err  error
}

// race sends req, and once more if it is slow, and returns the first conclusive response. It does
// not wait for the other request, because a disk cannot be interrupted.
func (s *sender[T]) race(ctx context.Context, size int64, req request[T]) (_ T, err error) {
	var none T
	start, upload := time.Now(), s.uplink.begin(size)
	defer func() { s.uplink.end(upload, err == nil) }()
	slow := time.After(s.hedger.threshold(size))
	responses := make(chan response[T], 2)
	go s.send(ctx, req, responses)

	for inFlight := 1; ; {
		select {
		case <-slow:
			if s.uplink.explains(upload) {
				slow = time.After(minThreshold)
			} else if s.hedger.spend(size) {
				s.metrics.hedges.Inc()
				inFlight++
				go s.send(ctx, req, responses)
			}
		case r := <-responses:
			if r.err == nil {
				s.hedger.observe(size, time.Since(start))
				return r.data, nil
			}
			if ctx.Err() != nil {
				return none, errNoAnswer
			}
			inFlight--
			if inFlight == 0 || isFinal(r.err) {
				return none, r.err
			}
		case <-ctx.Done():
			return none, errNoAnswer
		}
	}
}

func (s *sender[T]) send(ctx context.Context, req request[T], responses chan<- response[T]) {
	start := time.Now()
	data, err := req(ctx)
	moved := 0
	switch data := any(data).(type) {
	case []byte:
		moved = len(data)
	case parts:
		moved = int(data.size())
	}
	s.metrics.observe(resultOf(ctx, err), moved, time.Since(start))
	responses <- response[T]{data, err}
}
