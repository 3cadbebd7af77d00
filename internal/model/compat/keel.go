package compat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	keelPolicy, keelOldPolicy     = "keel.sh/policy", "keel.observer/policy"
	keelMatchTag, keelOldMatchTag = "keel.sh/matchTag", "keel.sh/match-tag"
	keelTrigger, keelSchedule     = "keel.sh/trigger", "keel.sh/pollSchedule"
	keelInit, keelContainers      = "keel.sh/initContainers", "keel.sh/monitorContainers"
	keelApprovals                 = "keel.sh/approvals"
)

var (
	// keelExtras change nothing about which pods restart, or when.
	keelExtras = []string{"keel.sh/notify", "keel.sh/releaseNotes", "keel.sh/imagePullSecret"}
	// The last two count only with approvals and semver policies, which are refused by themselves.
	keelKnown = slices.Concat(keelExtras, []string{
		keelPolicy, keelOldPolicy, keelMatchTag, keelOldMatchTag, keelTrigger, keelSchedule, keelInit, keelContainers, keelApprovals,
		"keel.sh/approvalDeadline", "keel.sh/matchPreRelease",
	})
)

// KeelTerms is what a workload asks of Keel. The zero value is nothing.
type KeelTerms struct {
	Findings
	// Refresh is set for the policy force with matchTag, and Never for the policy never.
	Refresh, Never bool
	// Poll is 0 for none.
	Poll time.Duration

	withInit   bool
	containers *regexp.Regexp
}

// ReadKeel reads a workload's own labels and annotations.
func ReadKeel(labels, annotations map[string]string) (k KeelTerms) {
	source := annotations
	if firstKey(source, keelPolicy, keelOldPolicy) == "" {
		source = labels
	}
	switch key := firstKey(source, keelPolicy, keelOldPolicy); {
	case source[key] == "" || source[key] == "never":
		return KeelTerms{Never: source[key] == "never"}
	case source[key] != "force":
		k.refuse(key, "is %.60q, and Sexton never moves a workload to another tag", source[key])
	case source[firstKey(source, keelMatchTag, keelOldMatchTag)] != "true":
		k.refuse(key, `is force without %s: "true" beside it, and Sexton never moves a workload to another tag`, keelMatchTag)
	}
	if slices.ContainsFunc([]string{labels[keelApprovals], annotations[keelApprovals]}, func(votes string) bool { return votes != "" && votes != "0" }) {
		k.refuse(keelApprovals, "is not supported; use a RefreshRule with mode: Approve in its place")
	}
	if cmp.Or(annotations[keelTrigger], labels[keelTrigger]) == "poll" {
		k.readSchedule(cmp.Or(annotations[keelSchedule], "@every 1m"))
	}
	var err error
	if k.containers, err = regexp.Compile(cmp.Or(annotations[keelContainers], labels[keelContainers])); err != nil {
		k.refuse(keelContainers, "is no regular expression")
	}
	k.refuseOthers(Keel, keelKnown, labels, annotations)
	for _, key := range Keys(Keel, labels, annotations) {
		if slices.Contains(keelExtras, key) && !k.Refused {
			k.ignore(key)
		}
	}
	k.Refresh, k.withInit = !k.Refused, annotations[keelInit] == "true"
	return k
}

// firstKey returns the first of the keys that is there, or "".
func firstKey(all map[string]string, keys ...string) string {
	for _, key := range keys {
		if _, there := all[key]; there {
			return key
		}
	}
	return ""
}

// readSchedule refuses a cron expression, since it may be what keeps restarts to the night.
func (k *KeelTerms) readSchedule(schedule string) {
	length, every := strings.CutPrefix(strings.TrimSpace(schedule), "@every ")
	if poll, err := time.ParseDuration(strings.TrimSpace(length)); every && err == nil {
		k.Poll = max(poll, time.Second)
	} else {
		k.refuse(keelSchedule, "is %.60q; use the form @every 5m, and a RefreshRule's window for the time of day", schedule)
	}
}

// Follows reports whether Keel would look at a container's image.
func (k KeelTerms) Follows(container *pb.Container) bool {
	return !k.Refresh || (k.withInit || !container.GetInit()) && k.containers.MatchString(container.GetName())
}
