package view

// index maps a key to a set, and keeps no empty sets.
type index[T comparable] map[string]map[T]struct{}

// set adds a member under a key, or removes it. It ignores the empty key.
func (x index[T]) set(key string, member T, present bool) {
	if key != "" {
		setMember(x, key, member, present)
	}
}

func setMember[K, T comparable](sets map[K]map[T]struct{}, key K, member T, present bool) {
	switch {
	case present && sets[key] == nil:
		sets[key] = map[T]struct{}{member: {}}
	case present:
		sets[key][member] = struct{}{}
	default:
		delete(sets[key], member)
		if len(sets[key]) == 0 {
			delete(sets, key)
		}
	}
}
