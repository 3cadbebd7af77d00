package annotation

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/support/typo"
)

const (
	product = "sexton"
	domain  = "sexton.dev"
	// shortName is the longest name of which only one edit still counts as a misspelling. Longer ones allow two.
	shortName = 5
)

// settings lists the keys that users write, and records those that Sexton does.
var (
	settings = []string{Protect, TTL, Expires, RenewedAt, Refresh, Reload, ReloadKeys, Follow, Poll, Paused, Mode, Window, Notify}
	records  = []string{RefreshedFor, Pinned, Digests, Repinned, RolledBack, AdoptedBy, Restored, RestoredFrom}
)

// otherWords lists names that mean something of their own, however close they are to one of the settings.
var otherWords = []string{"project", "product", "pool", "role", "allow", "flow", "node", "code", "model", "more", "move"}

// protectWords lists what people write for Protect when they guess.
var protectWords = []string{"keep", "ignore", "skip", "exclude", "retain", "preserve", "do-not-delete", "no-delete"}

// keepWords lists further words that make a label read as if it were meant to keep its object.
var keepWords = []string{
	"protect", "protected", "delete", "touch", "hold", "lock", "locked", "pin", "permanent", "persist", "persistent", "important",
	"critical", "safe", "save", "spare", "stay", Forever, Never,
}

// Unknown reports whether a key is addressed to Sexton, which has no such key. likely is the one that was probably
// meant, or "" if none is close.
func Unknown(key string) (likely string, unknown bool) {
	if strings.EqualFold(key, domain) { // The name is probably in the value.
		return "", true
	}
	name, certain := nameIn(strings.ToLower(key))
	if name == "" || slices.Contains(settings, key) || slices.Contains(records, key) {
		return "", false
	}
	likely = closestSetting(name)
	return likely, certain || likely != ""
}

// nameIn returns what follows the prefix in a key that may be addressed to Sexton, or "". Unless it is certain, the key
// may also be somebody else's, such as seaton.dev/team.
func nameIn(key string) (name string, certain bool) {
	prefix, name, qualified := strings.Cut(key, "/")
	// The name may come first, as in protect.sexton.dev and protect.sexton.dev/enabled.
	if before, ours := strings.CutSuffix(prefix, "."+domain); ours && (!qualified || closestSetting(before) == Protect) {
		return before, true
	}
	if !qualified {
		return nameWithoutSlash(key)
	}
	ending, ours := strings.CutPrefix(prefix, product+".")
	switch {
	case prefix == product || ours && !strings.Contains(ending, "."): // This takes in sexton.io too.
		return name, true
	case strings.Contains(prefix, product) || typo.Within(1, prefix, domain):
		return name, false
	default:
		return "", false
	}
}

// nameWithoutSlash is nameIn for a key such as sexton-protect or sexton.dev.protect.
func nameWithoutSlash(key string) (name string, certain bool) {
	rest, ours := strings.CutPrefix(key, product)
	if !ours || rest == "" {
		return "", false
	}
	afterDomain := strings.TrimPrefix(rest[1:], "dev")
	return strings.TrimLeft(afterDomain, "._-"), strings.HasPrefix(key, domain+".")
}

// closestSetting returns the key that a name is probably meant for, or "".
func closestSetting(name string) string {
	if slices.Contains(otherWords, name) || slices.Contains(records, domain+"/"+name) {
		return ""
	}
	if slices.Contains(protectWords, name) {
		return Protect
	}
	// These would otherwise pass for longer forms of Reload or Refresh, and with a value of "false" turn those off.
	if strings.HasPrefix(name, "re") && strings.Contains(name, "key") || typo.Within(2, name, "reload-keys") {
		return ReloadKeys
	}
	for _, key := range settings {
		known := strings.TrimPrefix(key, domain+"/")
		edits := 2
		if len(known) <= shortName {
			edits = 1
		}
		// A longer or a shorter form counts too, such as protection or renewed.
		sameStem := strings.HasPrefix(name, known) || len(name) >= shortName && strings.HasPrefix(name, known[:min(len(known), shortName)])
		if sameStem || typo.Within(edits, name, known) {
			return key
		}
	}
	return ""
}
