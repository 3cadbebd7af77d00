package compat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	keelPolicy      = "keel.sh/policy"
	keelOldPolicy   = "keel.observer/policy"
	keelMatchTag    = "keel.sh/matchTag"
	keelOldMatchTag = "keel.sh/match-tag"
	keelTrigger     = "keel.sh/trigger"
	keelSchedule    = "keel.sh/pollSchedule"
	keelInit        = "keel.sh/initContainers"
	keelVolumes     = "keel.sh/imageVolumes"
	keelContainers  = "keel.sh/monitorContainers"
	keelApprovals   = "keel.sh/approvals"
	keelPullSecret  = "keel.sh/imagePullSecret"
)

var (
	// keelExtras change nothing about which pods restart, or when.
	keelExtras = []string{"keel.sh/notify", "keel.sh/releaseNotes"}
	// keelKnown lists the keys that are not refused as unknown.
	// The last two count only with approvals and semver policies, which are refused by themselves.
	keelKnown = slices.Concat(keelExtras, []string{
		keelPolicy, keelOldPolicy, keelMatchTag, keelOldMatchTag, keelTrigger, keelSchedule, keelInit, keelContainers, keelApprovals,
		keelVolumes, keelPullSecret, "keel.sh/approvalDeadline", "keel.sh/matchPreRelease",
	})
)

// KeelTerms is what a workload asks of Keel. The zero value is nothing.
type KeelTerms struct {
	Unhonoured
	// Refresh is set for the policy force with matchTag, and Never for the policy never.
	Refresh, Never bool
	// Follow is the text of the policy by which containers move to other tags, for versions.ParseAny, or "".
	Follow string
	// Poll is 0 for none.
	Poll time.Duration
	// PullSecret names a Secret in the workload's namespace, to look its tags up with.
	PullSecret string

	withInit, withVolumes bool
	containers            *regexp.Regexp
}

// ReadKeel reads a workload's own labels and annotations.
func ReadKeel(labels, annotations map[string]string) KeelTerms {
	source := annotations
	if firstKey(source, keelPolicy, keelOldPolicy) == "" {
		source = labels
	}
	policyKey := firstKey(source, keelPolicy, keelOldPolicy)
	if policy := source[policyKey]; policy == "" || policy == "never" {
		return KeelTerms{Never: policy == "never"}
	}
	terms := KeelTerms{withInit: annotations[keelInit] == "true", withVolumes: annotations[keelVolumes] == "true"}
	terms.checkPolicy(source, policyKey)
	if needsVotes(labels[keelApprovals]) || needsVotes(annotations[keelApprovals]) {
		terms.refuse(keelApprovals, "is not supported; use a RefreshRule with mode: Approve in its place")
	}
	if cmp.Or(annotations[keelTrigger], labels[keelTrigger]) == "poll" {
		terms.readSchedule(cmp.Or(annotations[keelSchedule], "@every 1m"))
	}
	var err error
	if terms.containers, err = regexp.Compile(cmp.Or(annotations[keelContainers], labels[keelContainers])); err != nil {
		terms.refuse(keelContainers, "is no regular expression")
	}
	terms.refuseOthers(Keel, keelKnown, labels, annotations)
	if terms.Refused {
		return terms
	}
	for _, key := range Keys(Keel, labels, annotations) {
		if slices.Contains(keelExtras, key) {
			terms.ignore(key)
		}
	}
	terms.Refresh = true
	terms.PullSecret = strings.TrimSpace(cmp.Or(labels[keelPullSecret], annotations[keelPullSecret]))
	return terms
}

// checkPolicy refuses every policy but force with matchTag, the only one under which a workload keeps its tag.
func (k *KeelTerms) checkPolicy(source map[string]string, key string) {
	if source[key] != "force" {
		k.refuse(key, "is %.60q, and Sexton never moves a workload to another tag", source[key])
	} else if source[firstKey(source, keelMatchTag, keelOldMatchTag)] != "true" {
		k.refuse(key, `is force without %s: "true" beside it, and Sexton never moves a workload to another tag`, keelMatchTag)
	}
}

func needsVotes(approvals string) bool { return approvals != "" && approvals != "0" }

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

// Follows reports whether Keel would look at a container's image. Terms that ask for no refresh rule no container out.
func (k KeelTerms) Follows(container *pb.Container) bool {
	if !k.Refresh {
		return true
	}
	if kinds.IsVolume(container) {
		return k.withVolumes && k.containers.MatchString(strings.TrimPrefix(container.GetName(), kinds.VolumePrefix))
	}
	return (k.withInit || !container.GetInit()) && k.containers.MatchString(container.GetName())
}
