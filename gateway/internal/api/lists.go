package api

import (
	"context"
	"slices"
)

// Distinct keeps one item for each key, as Kafka does: the last item with a key takes the position of the first. It also returns
// the keys that were repeated.
func Distinct[T any, K comparable](items []T, key func(T) K) (kept []T, repeated map[K]bool) {
	if len(items) < 2 {
		return items, nil
	}
	kept, repeated = make([]T, 0, len(items)), map[K]bool{}
	indexes := make(map[K]int, len(items))
	for _, item := range items {
		k := key(item)
		if i, ok := indexes[k]; ok {
			kept[i], repeated[k] = item, true
			continue
		}
		indexes[k] = len(kept)
		kept = append(kept, item)
	}
	return kept, repeated
}

// FewRepeats drops an item once its key has appeared four times. It is for the APIs that Kafka answers once for each time that
// something is named, where a small request could otherwise get a huge response.
func FewRepeats[T any, K comparable](items []T, key func(T) K) []T {
	const maxRepeats = 4
	seen := map[K]int{}
	return slices.DeleteFunc(items, func(item T) bool {
		seen[key(item)]++
		return seen[key(item)] > maxRepeats
	})
}

// EachID calls fn for each id. All the calls share one timeout, so a request takes no longer when many of its ids have to wait
// for a coordinator.
func EachID(ctx context.Context, ids []string, fn func(ctx context.Context, id string)) {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	for _, id := range FewRepeats(ids, func(id string) string { return id }) {
		fn(ctx, id)
	}
}

// FilterAllows reports whether a request's filter has the value. An empty filter allows everything.
func FilterAllows[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}
