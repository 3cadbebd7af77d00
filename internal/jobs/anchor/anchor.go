// Package anchor decides which anchors have lost their owner.
//
// An anchor is a ConfigMap that owns what was installed in its cluster, and names an owner that may be in another.
// A case is about one anchor under one rule.
package anchor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// uidPattern is wider than a UUID, which Kubernetes does not promise. It keeps out what a broken template leaves.
var uidPattern = regexp.MustCompile(`^[\w.:-]+$`)

// OwnerOf returns the owner that a ConfigMap names. If there is none, the finding reports a damaged anchor, or is nil
// for a ConfigMap that is no anchor: what an anchor owns often has the same label.
func OwnerOf(rule *rules.Anchor, configMap *pb.Object) (*pb.Ref, *policy.Finding) {
	ref, uid, name := configMap.GetRef(), configMap.GetFields()[rule.UID.Key], configMap.GetLabels()[rule.NameLabel]
	named := name != "" && ref.GetName() == name+rule.NameSuffix
	damaged := func(format string, args ...any) (*pb.Ref, *policy.Finding) {
		return nil, &policy.Finding{Verdict: ledger.Say(ledger.Skipped, ledger.InvalidAnchor, format+", so it is kept", args...)}
	}
	switch {
	case uid == nil || uid.GetMissing() && !named:
		return nil, nil
	case !named:
		return damaged("its name is not its label %s=%q followed by %q", rule.NameLabel, name, rule.NameSuffix)
	case uid.GetText() == "":
		return damaged("it has no UID at %s", rule.UID.Path)
	case !uidPattern.MatchString(uid.GetText()):
		return damaged("%s is %.60q, which is no UID", rule.UID.Path, uid.GetText())
	default:
		return &pb.Ref{ApiVersion: rule.Owner.APIVersion, Kind: rule.Owner.Name, Namespace: ref.GetNamespace(), Name: name, Uid: uid.GetText()}, nil
	}
}

// Judge compares the owner that an anchor in a cluster names with the object that has the name, which is nil only if
// there is known to be none. It returns nil if the anchor is in use.
func Judge(rule *rules.Anchor, cluster string, named *pb.Ref, owner *pb.Object) *policy.Finding {
	who := "its owner " + ledger.Describe(named) + " in cluster " + rule.OwnerCluster
	// One basis for both, since the owner has been gone all along if another takes its name.
	gone := strings.Join([]string{"gone", rule.OwnerCluster, rule.Owner.Key(), named.GetUid()}, " ")
	if owner == nil {
		return &policy.Finding{Basis: gone, Verdict: ledger.Say(ledger.Done, ledger.OwnerGone, "%s is gone; it had the UID %s", who, named.GetUid())}
	}
	if !strings.EqualFold(owner.GetRef().GetUid(), named.GetUid()) {
		return &policy.Finding{Basis: gone, Verdict: ledger.Say(ledger.Done, ledger.OwnerReplaced, "%s has the UID %s, and the anchor names %s", who, owner.GetRef().GetUid(), named.GetUid())}
	}
	if rule.ClusterList == nil {
		return nil
	}
	switch list := owner.GetFields()[rule.ClusterList.Key]; {
	case list.GetProblem() != "":
		return &policy.Finding{Verdict: ledger.Say(ledger.Skipped, ledger.OwnerUnknown, "%s has a malformed list of clusters, so it is kept: %s", who, list.GetProblem())}
	case list == nil || list.GetMissing():
		return &policy.Finding{Verdict: ledger.Say(ledger.Skipped, ledger.OwnerUnknown, "%s has no list of clusters at %s, so it is kept", who, rule.ClusterList.Path)}
	case slices.ContainsFunc(list.GetItems(), func(listed string) bool { return strings.EqualFold(listed, cluster) }):
		return nil
	default:
		return &policy.Finding{
			Basis: "unlisted " + named.GetUid(), Epoch: owner.GetFieldsVersion(),
			Verdict: ledger.Say(ledger.Done, ledger.ClusterNotListed, "%s does not list cluster %s", who, cluster),
		}
	}
}
