package api

import (
	"context"
	"slices"
)

// distinct keeps one item for each key, as Kafka does: in the first one's place, with the last one's value.
// It also says which keys were repeated.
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

// fewRepeats is for what Kafka answers as often as it is named. It keeps a small request from getting a huge answer that way.
func FewRepeats[T any, K comparable](items []T, key func(T) K) []T {
	const maxRepeats = 4
	seen := map[K]int{}
	return slices.DeleteFunc(items, func(item T) bool {
		seen[key(item)]++
		return seen[key(item)] > maxRepeats
	})
}

// eachID calls fn for each id. One hold covers them all, however many find their coordinator unavailable.
func EachID(ctx context.Context, ids []string, fn func(ctx context.Context, id string)) {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	for _, id := range FewRepeats(ids, func(id string) string { return id }) {
		fn(ctx, id)
	}
}

func FilterAllows[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}
