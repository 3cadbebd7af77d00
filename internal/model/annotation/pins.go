package annotation

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Pin records one pinned container.
type Pin struct {
	// Image is what the user wrote.
	Image string `json:"image"`
	// Pin is what Sexton wrote in its place.
	Pin string `json:"pin"`
}

// Pins maps container names to their pins.
type Pins map[string]Pin

// ParsePins reads the value of Pinned. A damaged record proves nothing, so the pins then count as the user's.
func ParsePins(value string) Pins {
	var pins Pins
	if json.Unmarshal([]byte(value), &pins) != nil || pins == nil {
		return Pins{}
	}
	return pins
}

// Of returns the pin for a container that has an image, or the zero Pin. A container that is new or renamed gets that of
// another with the same image, so that one pod does not run two builds.
func (p Pins) Of(container, image string) Pin {
	for _, name := range append([]string{container}, slices.Sorted(maps.Keys(p))...) {
		if image != "" && p[name].Image == image {
			return p[name]
		}
	}
	return Pin{}
}

// String returns the value of Pinned.
func (p Pins) String() string {
	value, _ := json.Marshal(p) // Strings can always be encoded.
	return string(value)
}

// AdmissionPins maps images, as a template spells them, to the digests that the admission policy adds to them.
type AdmissionPins map[string]string

// AdmissionPinPattern matches one item of Digests. The admission policy has the same pattern.
const AdmissionPinPattern = `^[^@]+@(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$`

var admissionPin = regexp.MustCompile(AdmissionPinPattern)

// ParseAdmissionPins reads the value of Digests as the admission policy does: it passes over an item that is malformed,
// and the first item for an image counts.
func ParseAdmissionPins(value string) AdmissionPins {
	pins := AdmissionPins{}
	for item := range strings.SplitSeq(value, ",") {
		if image, digest, _ := strings.Cut(item, "@"); pins[image] == "" && admissionPin.MatchString(item) {
			pins[image] = digest
		}
	}
	return pins
}

// String returns the value of Digests: IMAGE@DIGEST, with commas between. It is not JSON, since a policy cannot read that.
func (p AdmissionPins) String() string {
	var items []string
	for _, image := range slices.Sorted(maps.Keys(p)) {
		items = append(items, image+"@"+p[image])
	}
	return strings.Join(items, ",")
}

// Repins counts how often in a row Sexton has put a workload's pins back.
type Repins struct {
	Count int
	// Last is on the cluster's clock.
	Last time.Time
}

// ParseRepins reads the value of Repinned. A damaged one counts as none, and the next repin replaces it.
func ParseRepins(value string) Repins {
	number, date, _ := strings.Cut(value, " ")
	count, _ := strconv.Atoi(number)
	last, _ := time.Parse(time.RFC3339, date)
	return Repins{Count: max(count, 0), Last: last}
}

// String returns the value of Repinned.
func (r Repins) String() string {
	return strconv.Itoa(r.Count) + " " + r.Last.UTC().Format(time.RFC3339)
}
