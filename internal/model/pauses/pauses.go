// Package pauses compares the scopes of pauses, and adds, lifts and restores them. It does no I/O.
//
// A scope is a cluster, a rule and a set of namespaces, each of which may be empty for all. Who paused, when and why is no part
// of it. A hold is a pause of everything that Sexton makes itself. It stands beside an operator's pause of everything.
package pauses

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// maxResumes is how many lifted scopes the controls remember, besides those of namespaces. It is small, because every worker
// reads them before every write.
const maxResumes = 200

// Scope returns just the scope of a pause.
func Scope(pause *pb.Pause) *pb.Pause {
	return &pb.Pause{Cluster: pause.GetCluster(), Rule: pause.GetRule(), Namespaces: pause.GetNamespaces()}
}

// Namespaces returns those that a pause is for.
func Namespaces(pause *pb.Pause) namespaces.Set { return pause.GetNamespaces() }

// Find returns the pause that has just this scope, or nil. A hold is found only by its reason.
func Find(all []*pb.Pause, scope *pb.Pause) *pb.Pause {
	for _, pause := range all {
		if IsInSamePlace(pause, scope) && pause.GetRule() == scope.GetRule() && pause.GetReason() == scope.GetReason() {
			return pause
		}
	}
	return nil
}

// IsInSamePlace reports whether two scopes have the same cluster and namespaces.
func IsInSamePlace(a, b *pb.Pause) bool {
	return a.GetCluster() == b.GetCluster() && slices.Equal(a.GetNamespaces(), b.GetNamespaces())
}

// isInPlaceOf reports whether a scope's cluster and namespaces are among those of another.
func isInPlaceOf(inner, outer *pb.Pause) bool {
	return Reaches(outer, inner.GetCluster()) && Namespaces(outer).Includes(Namespaces(inner))
}

// Reaches reports whether a pause holds anything back in a cluster.
func Reaches(pause *pb.Pause, cluster string) bool {
	return pause.GetCluster() == "" || pause.GetCluster() == cluster
}

// Within reports whether a pause holds nothing back outside a scope, whose rule may be as a user typed it.
func Within(pause, scope *pb.Pause) bool {
	return isInPlaceOf(pause, scope) && (scope.GetRule() == "" || ledger.NamesRule(scope.GetRule(), pause.GetRule()))
}

// Covering returns a pause that holds back all of a scope, or nil. The rule may be as a user typed it.
func Covering(all []*pb.Pause, scope *pb.Pause) *pb.Pause {
	for _, pause := range all {
		if isInPlaceOf(scope, pause) && (pause.GetRule() == "" || ledger.NamesRule(scope.GetRule(), pause.GetRule())) {
			return pause
		}
	}
	return nil
}

// Add returns the controls with a further pause.
func Add(stored *pb.Controls, pause *pb.Pause) *pb.Controls {
	return &pb.Controls{Pauses: append(slices.Clone(stored.GetPauses()), pause), Resumes: without(stored.GetResumes(), pause)}
}

// Lift returns the controls without some pauses. The controls remember the lifted scopes, so that those are not taken for lost.
func Lift(stored *pb.Controls, lifted []*pb.Pause) *pb.Controls {
	resumes := without(stored.GetResumes(), lifted...)
	for _, pause := range lifted {
		resume := Scope(pause)
		resume.Reason, resume.Time, resume.Team = pause.GetReason(), pause.GetTime(), pause.GetTeam()
		resumes = append(resumes, resume)
	}
	return &pb.Controls{Pauses: without(stored.GetPauses(), lifted...), Resumes: newestResumes(resumes)}
}

// Lost returns those of the pauses in a rule's status that the controls know nothing of, as after the bus has lost its
// data. A status is out of date if its watcher was down during a resume.
func Lost(stored *pb.Controls, mirrored []*pb.Pause) []*pb.Pause {
	return without(mirrored, slices.Concat(stored.GetPauses(), stored.GetResumes())...)
}

func without(all []*pb.Pause, scopes ...*pb.Pause) []*pb.Pause {
	return slices.DeleteFunc(slices.Clone(all), func(pause *pb.Pause) bool { return Find(scopes, pause) != nil })
}

// Origin says who paused, when and why, as in "it was paused by". It returns "" if that is not known.
func Origin(pause *pb.Pause) string {
	if pause.GetTime() == nil {
		return ""
	}
	at := pause.GetTime().AsTime().Format(time.RFC3339)
	if IsHold(pause) {
		return fmt.Sprintf("held since %s with reason %s", at, pause.GetReason())
	}
	return fmt.Sprintf("paused by %s at %s%s", ledger.Who(pause.GetActor()), at, ledger.Because(pause.GetNote()))
}

// About makes an entry one about a pause. It has no target, and names a cluster, a rule and namespaces only if the pause
// does. All entries about one pause have one cause.
func About(entry *pb.Entry, pause *pb.Pause) *pb.Entry {
	entry = proto.CloneOf(entry)
	entry.Cluster = pause.GetCluster()
	entry.Namespaces = pause.GetNamespaces()
	parts := []string{ledger.Pause, pause.GetCluster(), pause.GetRule(), pause.GetTime().AsTime().Format(time.RFC3339Nano)}
	entry.Cause = ledger.ID(append(parts, pause.GetNamespaces()...)...)
	if pause.GetRule() != "" {
		entry.Rules = []string{pause.GetRule()}
		entry.Rule = ledger.LeadRule(entry.GetRules())
	}
	return entry
}

// IsEntry reports whether an entry tells of a pause or a resume.
func IsEntry(entry *pb.Entry) bool {
	return entry.GetAction() == ledger.Pause || entry.GetAction() == ledger.Resume
}

// ScopeOf returns the scope that the entry of a pause or a resume is about.
func ScopeOf(entry *pb.Entry) *pb.Pause {
	scope := &pb.Pause{Cluster: entry.GetCluster(), Namespaces: entry.GetNamespaces()}
	if len(entry.GetRules()) > 0 {
		scope.Rule = entry.GetRules()[0]
	}
	return scope
}
