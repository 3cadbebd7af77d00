package refresh

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// filter returns a new list of the items for which a condition holds.
func filter[T any](items []T, holds func(T) bool) []T {
	var kept []T
	for i, item := range items {
		if !holds(item) {
			continue
		}
		if kept == nil {
			kept = make([]T, 0, len(items)-i)
		}
		kept = append(kept, item)
	}
	return kept
}

// firstOf returns the first item for which a condition holds, or nil.
func firstOf[T any](items []*T, holds func(*T) bool) *T {
	if i := slices.IndexFunc(items, holds); i >= 0 {
		return items[i]
	}
	return nil
}

func count[T any](items []T, holds func(T) bool) (n int32) {
	for _, item := range items {
		if holds(item) {
			n++
		}
	}
	return n
}

func equalAll[T proto.Message](a, b []T) bool {
	return slices.EqualFunc(a, b, func(x, y T) bool { return proto.Equal(x, y) })
}
