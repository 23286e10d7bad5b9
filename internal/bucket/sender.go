package bucket

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// An attempt may take attemptTimeout and a call callTimeout, each plus timeoutPerMiB.
	attemptTimeout = 3 * time.Second
	callTimeout    = 10 * time.Second
	timeoutPerMiB  = 250 * time.Millisecond

	maxAttempts  = 6
	firstBackoff = 50 * time.Millisecond // Doubles with every attempt.
)

// request asks the store once and returns the bytes that it moved. It may run twice at a time.
type request func(ctx context.Context) ([]byte, error)

// sender sees the requests of one operation through: it times them out, hedges and retries them.
type sender struct {
	metrics opMetrics
	hedger  *hedger
}

// call makes attempts until one succeeds, the store's answer is final, or attempts or time run out.
func (s *sender) call(ctx context.Context, size int64, req request) ([]byte, error) {
	transfer := time.Duration(size/mib) * timeoutPerMiB
	deadline := time.Now().Add(callTimeout + transfer)

	for attempts := 1; ctx.Err() == nil; attempts++ {
		data, err := s.attempt(ctx, min(attemptTimeout+transfer, time.Until(deadline)), size, req)
		if err == nil || isFinal(err) {
			return data, err
		}
		if ctx.Err() != nil {
			break
		}
		pause := backoff(attempts)
		if attempts == maxAttempts || pause >= time.Until(deadline) {
			return nil, fmt.Errorf("gave up after %d attempts: %w", attempts, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// backoff is jittered so that gateways which failed together do not return together.
func backoff(attempts int) time.Duration {
	longest := firstBackoff << (attempts - 1)
	return longest/2 + rand.N(longest/2)
}

type response struct {
	data []byte
	err  error
}

// attempt sends req, and once more if it is slow, and returns the first conclusive response. It does
// not wait for the requests that it cancels, because a disk cannot be interrupted.
func (s *sender) attempt(ctx context.Context, timeout time.Duration, size int64, req request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	start := time.Now()
	slow := time.After(s.hedger.threshold(size))
	responses := make(chan response, 2)
	go s.send(ctx, req, responses)

	for inFlight := 1; ; {
		select {
		case <-slow:
			if s.hedger.spend() {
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
				return nil, errNoAnswer
			}
			if inFlight--; inFlight == 0 || isFinal(r.err) {
				return nil, r.err
			}
		case <-ctx.Done():
			return nil, errNoAnswer
		}
	}
}

func (s *sender) send(ctx context.Context, req request, responses chan<- response) {
	start := time.Now()
	data, err := req(ctx)
	s.metrics.observe(resultOf(ctx, err), len(data), time.Since(start))
	responses <- response{data, err}
}
