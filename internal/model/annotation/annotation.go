// Package annotation holds the annotations that Sexton reads and writes, and their formats.
//
// A label or a misspelt key in the place of an annotation can keep Sexton away from an object, and never causes a write.
package annotation

import (
	"strings"
	"time"
)

// The keys of the annotations.
const (
	// Refresh opts in, and may choose the strategy.
	Refresh = "sexton.dev/refresh"
	// Reload opts in for changes of ConfigMaps and Secrets, and may choose the strategy.
	Reload = "sexton.dev/reload"
	// ReloadKeys says whether a change of any key reloads, or only one of a key that the pods read.
	ReloadKeys = "sexton.dev/reload-keys"
	// TTL is an object's time to live, from its creation or from RenewedAt. Expires is the time of its end, and wins over TTL.
	TTL       = "sexton.dev/ttl"
	RenewedAt = "sexton.dev/renewed-at"
	Expires   = "sexton.dev/expires"
	// Poll says how often to ask the registry about the tags of a workload that has opted in.
	Poll = "sexton.dev/poll"
	// Follow opts in for new versions of a workload's images, and says which.
	Follow = "sexton.dev/follow"
	// Protect keeps Sexton away from an object or a namespace.
	Protect = "sexton.dev/protect"
	// Paused pauses a workload or a namespace, and on kube-system the cluster.
	Paused = "sexton.dev/paused"
	// Mode and Window, on a workload or a namespace, tighten what its rules allow.
	Mode   = "sexton.dev/mode"
	Window = "sexton.dev/window"
	// Notify, on a workload or a namespace, names further channels for its entries.
	Notify = "sexton.dev/notify"
	// RefreshedFor holds a stamp. On the template it restarts the pods. The copy on the workload stays if the template is reverted.
	RefreshedFor = "sexton.dev/refreshed-for"
	// Pinned holds Pins. It is on the template, so that a rollback restores a pin together with its record.
	Pinned = "sexton.dev/pinned"
	// Digests, on a template, holds AdmissionPins.
	Digests = "sexton.dev/digests"
	// Repinned, on a workload, holds Repins.
	Repinned = "sexton.dev/repinned"
	// RolledBack, on a workload, holds Rollbacks.
	RolledBack = "sexton.dev/rolled-back"
	// AdoptedBy, on a pod, holds the UID of the controller that Sexton gave it.
	AdoptedBy = "sexton.dev/adopted-by"
	// Restored lists the rules, as KIND/NAME, that must leave alone what `sexton undo` has brought back.
	Restored = "sexton.dev/restored"
	// RestoredFrom holds the id of the delete that was undone.
	RestoredFrom = "sexton.dev/restored-from"
)

// Read lists the annotations that facts carry.
var Read = []string{
	Refresh, Reload, ReloadKeys, Follow, TTL, RenewedAt, Expires, Poll, Protect, Paused, RefreshedFor, Repinned, RolledBack, Restored,
	Mode, Window, Notify,
}

// The values that Protect has in the fact of an object that Sexton could not take in whole.
const (
	TooLarge  = "too large for Sexton"
	Malformed = "malformed for Sexton"
)

// Restrains reads the value of Protect or Paused. Anything but an empty value or a plain no counts, since whoever
// typed "True" or "yes" wants to be left alone.
func Restrains(value string) bool {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "", "false", "no", "off", "0":
		return false
	default:
		return true
	}
}

// Reloads reports whether annotations have a value of Reload that is no opt-out.
func Reloads(annotations map[string]string) bool {
	return Restrains(annotations[Reload]) && !strings.EqualFold(strings.TrimSpace(annotations[Reload]), Never)
}

// Stamp names one refresh: when it was decided, which orders the refreshes of a workload, and its cause.
func Stamp(decided time.Time, cause string) string {
	return decided.UTC().Format("2006-01-02T15:04:05.000000Z") + " " + cause
}

// StampTime returns the time in a stamp, or the zero time if it has none.
func StampTime(stamp string) time.Time {
	text, _, _ := strings.Cut(stamp, " ")
	decided, _ := time.Parse(time.RFC3339Nano, text)
	return decided
}
