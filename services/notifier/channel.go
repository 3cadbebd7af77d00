package notifier

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/planning/team"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// everything, alone in one of a channel's lists, is no limit.
const everything = "*"

// channel is a place to send to, and what it is to be sent.
type channel struct {
	name string
	// service is the scheme of the URL. Only send has the rest, so that no formatting of a channel can print it.
	service string
	send    sender
	// events is empty for all that needs a person.
	events                      []string
	namespaces, clusters, rules []string
	// fingerprint covers all that the file says of it.
	fingerprint string
}

func (c *channel) isSame(other *channel) bool { return c.fingerprint == other.fingerprint }

func isAll(list []string) bool { return slices.Contains(list, everything) }

// covers reports whether an entry is about the channel's objects, whatever its result.
func (c *channel) covers(entry *pb.Entry) bool {
	if slices.Contains(entry.GetNotify(), c.name) {
		return true
	}
	namesRule := func(rule string) bool { return ledger.NamesRule(rule, entry.GetRules()...) }
	hasNamespace := isAll(c.namespaces) || len(c.namespaces) > 0 && namespaces.Set(c.namespaces).HasObject(entry.GetTarget())
	hasCluster := isAll(c.clusters) || slices.Contains(c.clusters, entry.GetCluster())
	hasRule := isAll(c.rules) || slices.ContainsFunc(c.rules, namesRule)
	return hasNamespace && hasCluster && hasRule
}

// wants reports whether an entry's result or reason is among the channel's events.
func (c *channel) wants(entry *pb.Entry) bool {
	if len(c.events) == 0 {
		return needsPerson(entry)
	}
	// A result with a capital has the form of a reason, and would otherwise never match.
	return slices.ContainsFunc(c.events, func(event string) bool {
		return event == everything || event == entry.GetReason() || strings.EqualFold(event, entry.GetResult())
	})
}

func needsPerson(entry *pb.Entry) bool {
	return ledger.NeedsAttention(entry) || entry.GetResult() == ledger.Held || ledger.IsHold(entry.GetReason())
}

// shown returns an entry as the channel may see it, or nil. Every message is made of what this returns, and of nothing else.
func (c *channel) shown(entry *pb.Entry) *pb.Entry {
	entry = proto.CloneOf(entry)
	entry.Notify = nil
	if isAll(c.namespaces) {
		return entry
	}
	// An entry that names the channel may be from another namespace or cluster than its own.
	readers := team.Filter{Namespaces: append(slices.Clone(c.namespaces), namespaces.Of(entry.GetTarget()))}
	if !isAll(c.clusters) {
		readers.Clusters = append(slices.Clone(c.clusters), entry.GetCluster())
	}
	return readers.Entry(entry)
}
