// Package typo tells whether one word may be a slip for another.
package typo

// Within reports whether so many edits turn a into b. An edit adds, drops or changes a letter, or swaps two.
func Within(edits int, a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	if edits == 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	if swapped && Within(edits-1, a[2:], b[2:]) {
		return true
	}
	return Within(edits-1, a[1:], b) || Within(edits-1, a, b[1:]) || Within(edits-1, a[1:], b[1:])
}
