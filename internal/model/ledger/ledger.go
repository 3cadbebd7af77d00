// Package ledger is the vocabulary of Sexton's explanations. Each action, skip and failure has one reason, the same
// in the ledger, the log, metrics, spans and Kubernetes Events. Users depend on these spellings.
package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Verdict is a result with its explanation.
type Verdict struct {
	Result, Reason, Message string
}

// Say builds a Verdict with a formatted message. The message may quote a server, and only valid UTF-8 can be stored.
func Say(result, reason, format string, args ...any) *Verdict {
	return &Verdict{Result: result, Reason: reason, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "?")}
}

// WithResult returns the same explanation with another result.
func (v *Verdict) WithResult(result string) *Verdict {
	return &Verdict{Result: result, Reason: v.Reason, Message: v.Message}
}

// VerdictOf returns the verdict in an entry or a standing.
func VerdictOf(record interface {
	GetResult() string
	GetReason() string
	GetMessage() string
},
) *Verdict {
	return &Verdict{Result: record.GetResult(), Reason: record.GetReason(), Message: record.GetMessage()}
}

// Error lets a verdict stop a write.
func (v *Verdict) Error() string { return v.Reason + ": " + v.Message }

// Final reports whether a command with this outcome will not be attempted again.
func Final(outcome *pb.Outcome) bool {
	if outcome.GetPersists() && Dead(outcome) {
		return false
	}
	result := outcome.GetEntry().GetResult()
	return result == Done || result == Skipped || result == Failed
}

// Dead reports whether the outcome is a dead letter that nobody has answered.
func Dead(outcome *pb.Outcome) bool {
	return outcome.GetEntry().GetResult() == Failed && outcome.GetResolution() == pb.Outcome_RESOLUTION_UNSPECIFIED
}

// ID derives an id from what identifies a thing, so that a replay arrives at the same one.
func ID(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}

// FactID is the id of the event that carries a fact, and so the cause of what is decided on it.
func FactID(fact *pb.Object) string {
	return ID(append(slices.Sorted(maps.Keys(fact.GetFields())), fact.GetRef().GetUid(), fact.GetResourceVersion())...)
}

// NeedsAttention reports whether an entry tells of something that only a person can put right.
func NeedsAttention(entry *pb.Entry) bool {
	return entry.GetResult() == Failed ||
		slices.Contains([]string{Forbidden, Rejected, EmptySelector, InvalidSelector, InvalidInventory, NotOwned, KindRemoved, RuleNotReady, Contested,
			InvalidAnchor, WrongCluster, Brake, ClusterReplaced, ClusterRenamed, UnknownOrder, Expiring, Flapping, InvalidAnnotation, Unsupported,
			ProtectedContents, WouldPullHeldImage, ClockSkew}, entry.GetReason())
}

// RuleKey is the KIND/NAME of a rule.
func RuleKey(rule *pb.RuleRef) string {
	return rule.GetKind() + "/" + rule.GetName()
}

// RuleKeys returns the KIND/NAME of each rule.
func RuleKeys(rules []*pb.RuleRef) []string {
	var keys []string
	for _, rule := range rules {
		keys = append(keys, RuleKey(rule))
	}
	return keys
}

// LeadRule returns the name of the first rule in keys, which is the one that an entry names.
func LeadRule(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	_, name, _ := strings.Cut(keys[0], "/")
	return name
}

// NamesRule reports whether a user's NAME or KIND/NAME means one of the rules in keys.
func NamesRule(typed string, keys ...string) bool {
	typed = strings.Replace(typed, ".sexton.dev/", "/", 1) // as kubectl prints it
	return slices.ContainsFunc(keys, func(key string) bool {
		_, name, _ := strings.Cut(key, "/")
		return typed == name || strings.EqualFold(typed, key)
	})
}

// Describe names an object for people: "Deployment shop/web".
func Describe(ref *pb.Ref) string {
	if ref.GetNamespace() == "" {
		return strings.TrimSpace(ref.GetKind() + " " + ref.GetName())
	}
	return ref.GetKind() + " " + ref.GetNamespace() + "/" + ref.GetName()
}

// ForCommand returns the ledger entry of a command, without id, time and trace.
func ForCommand(command *pb.Command, verdict *Verdict) *pb.Entry {
	rules := RuleKeys(command.GetRules())
	entry := &pb.Entry{
		Cluster: command.GetCluster(), Rule: LeadRule(rules), Rules: rules,
		Action: command.GetAction(), Target: command.GetTarget(), Cause: command.GetCause(), Owner: OwnerOf(command), Sender: command.GetSender(), Pushed: command.GetPushed(),
		Result: verdict.Result, Reason: verdict.Reason, Message: verdict.Message,
	}
	entry.Workload = command.GetRemoval().GetWorkload()
	if command.GetSubject().GetUid() != command.GetTarget().GetUid() {
		entry.Workload = command.GetSubject()
	}
	return entry
}

// ForStanding returns a case's standing in the form of a ledger entry.
func ForStanding(decided *pb.Case, standing *pb.Standing) *pb.Entry {
	return &pb.Entry{
		Id: standing.GetId(), Time: standing.GetSince(), Cluster: decided.GetCluster(), Rule: LeadRule(standing.GetRules()), Rules: standing.GetRules(),
		Action: cmp.Or(decided.GetErrand().GetAction(), Refresh), Target: decided.GetSubject(), Cause: standing.GetCause(),
		Result: standing.GetResult(), Reason: standing.GetReason(), Message: standing.GetMessage(),
	}
}
