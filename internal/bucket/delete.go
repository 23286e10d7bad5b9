package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// maxNamedFailures keeps the error of a Delete to one readable line.
const maxNamedFailures = 10

// verdicts are a store's answers to a bulk delete, by key. A nil error means that the key is gone.
type verdicts map[string]error

var errNoVerdict = errors.New("the store's answer left the key out")

func (c *client) Delete(ctx context.Context, keys []string) (gone []string, err error) {
	var failures []error
	for batch := range slices.Chunk(keys, maxKeys) {
		d := newDeletion(c.driver, batch)
		_, err := c.deletes.call(ctx, int64(len(batch))*keyWeight, d.send)
		outcomes, answered := d.result()
		for _, key := range batch {
			switch outcome, known := outcomes[key]; {
			case known && outcome == nil:
				gone = append(gone, key)
			case known && len(failures) < maxNamedFailures:
				failures = append(failures, fmt.Errorf("%q: %w", key, outcome))
			}
		}
		// More batches would only add to the load of a store that is down or throttling.
		if err != nil && (!answered || ctx.Err() != nil) {
			failures = append(failures, err)
			break
		}
	}
	if len(gone) == len(keys) {
		return gone, nil
	}
	err = fmt.Errorf("delete failed for %d of %d keys", len(keys)-len(gone), len(keys))
	separator := ":"
	for _, failure := range failures {
		err, separator = fmt.Errorf("%w%s %w", err, separator, failure), ";"
	}
	return gone, err
}

// deletion carries one batch through its attempts, each of which asks only for the keys still in doubt.
type deletion struct {
	driver driver
	keys   []string // Valid and distinct.

	mu       sync.Mutex // An attempt that timed out may still be running.
	outcomes verdicts
	answered bool // The store has given verdicts.
}

func newDeletion(store driver, batch []string) *deletion {
	d := &deletion{driver: store, outcomes: verdicts{}}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(batch))) {
		if validKey(key) {
			d.keys = append(d.keys, key)
		} else {
			d.outcomes[key] = errBadKey
		}
	}
	return d
}

// send makes one attempt at the keys that are still in doubt. If some keys fail, it returns one of their errors, and prefers
// an error that is worth another attempt.
func (d *deletion) send(ctx context.Context) (struct{}, error) {
	keys := d.inDoubt()
	if len(keys) == 0 {
		return struct{}{}, nil
	}
	answers, err := d.driver.remove(ctx, keys)
	if err != nil {
		return struct{}{}, err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.answered = true
	var passing, final error
	for _, key := range keys {
		if d.decided(key) {
			continue
		}
		outcome, given := answers[key]
		if !given {
			outcome = errNoVerdict
		}
		d.outcomes[key] = outcome
		if isFinal(outcome) {
			final = outcome
		} else if outcome != nil {
			passing = outcome
		}
	}
	return struct{}{}, cmp.Or(passing, final)
}

func (d *deletion) inDoubt() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.keys), d.decided)
}

func (d *deletion) decided(key string) bool {
	outcome, known := d.outcomes[key]
	return known && (outcome == nil || isFinal(outcome))
}

func (d *deletion) result() (outcomes verdicts, answered bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.outcomes), d.answered
}
