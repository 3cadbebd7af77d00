package bus

import (
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Filter selects records of the state stream. In the functions below, an empty cluster means all.
type Filter string

// Everything selects the whole state.
const Everything Filter = statePrefix + ">"

// inHistory returns the subjects under which history keeps what the filter selects.
func (f Filter) inHistory() string { return historyPrefix + strings.TrimPrefix(string(f), statePrefix) }

// anyIfEmpty returns the token for a text, or the wildcard if the text is empty.
func anyIfEmpty(text string) string {
	if text == "" {
		return "*"
	}
	return token(text)
}

// Objects selects the facts about a cluster's objects.
func Objects(cluster string) Filter {
	return Filter(statePrefix + "object." + anyIfEmpty(cluster) + ".>")
}

// ObjectsOfKind selects the facts about one kind, given by its key.
func ObjectsOfKind(cluster, kind string) Filter {
	return Filter(statePrefix + "object." + anyIfEmpty(cluster) + "." + token(kind) + ".*")
}

// Clusters selects what the watchers say of the state of their clusters.
func Clusters(cluster string) Filter { return Filter(statePrefix + "cluster." + anyIfEmpty(cluster)) }

// Identities selects which cluster each name stands for.
func Identities(cluster string) Filter {
	return Filter(statePrefix + "identity." + anyIfEmpty(cluster))
}

// Cases selects the planner's decisions.
func Cases(cluster string) Filter { return Filter(statePrefix + "case." + anyIfEmpty(cluster) + ".>") }

// Outcomes selects the latest outcomes of commands, dead letters included.
func Outcomes(cluster string) Filter {
	return Filter(statePrefix + "outcome." + anyIfEmpty(cluster) + ".*")
}

// Reports selects the planner's reports on rules.
func Reports(cluster string) Filter {
	return Filter(statePrefix + "report." + anyIfEmpty(cluster) + ".*")
}

// Rulings selects what operators have approved, rejected and asked for.
func Rulings(cluster string) Filter {
	return Filter(statePrefix + "ruling." + anyIfEmpty(cluster) + ".*")
}

// Answers selects what operators have said and the planner has yet to deal with.
func Answers(cluster string) Filter {
	return Filter(statePrefix + "answer." + anyIfEmpty(cluster) + ".*")
}

// Downtimes selects how long each cluster has gone unseen.
func Downtimes(cluster string) Filter { return Filter(statePrefix + "downtime." + anyIfEmpty(cluster)) }

// These select what belongs to no cluster.
const (
	Tags     Filter = statePrefix + "tag.*"
	Controls Filter = controlsSubject
)

// Report selects the report on one rule.
func Report(cluster, uid string) Filter { return Filter(stateSubject("report", cluster, uid)) }

// LedgerFilter selects entries by their target. Empty fields select all.
type LedgerFilter struct {
	Cluster, Namespace, Kind, Name string
	// ClusterScoped selects those that have no namespace.
	ClusterScoped bool
	// WithUntargeted adds the entries that have no target, such as pauses: the cluster's, and those of all clusters.
	WithUntargeted bool
	// WithNamespaceItself adds the entries about the Namespace, if there is one.
	WithNamespaceItself bool

	// subject, if set, is the one subject to select.
	subject string
}

// Untargeted selects just the entries that have no target and name this cluster, or with "" no cluster.
func Untargeted(cluster string) LedgerFilter {
	return LedgerFilter{subject: entrySubject(&pb.Entry{Cluster: cluster})}
}

// subjects returns filters of which none includes another, as a consumer needs them.
func (f LedgerFilter) subjects() []string {
	if f.subject != "" {
		return []string{f.subject}
	}
	namespace := anyIfEmpty(f.Namespace)
	if f.ClusterScoped {
		namespace = token("")
	}
	tokens := []string{anyIfEmpty(f.Cluster), namespace, anyIfEmpty(f.Kind), anyIfEmpty(f.Name)}
	subjects := []string{ledgerPrefix + strings.Join(tokens, ".")}
	if f.WithNamespaceItself && f.Namespace != "" {
		subjects = append(subjects, join(ledgerPrefix+anyIfEmpty(f.Cluster)+".", "", kinds.Namespace, f.Namespace))
	}
	if !f.WithUntargeted {
		return subjects
	}
	// Each of these is added only if the first filter does not cover it: the cluster's entries, and those of all clusters.
	if f.Namespace != "" || f.Kind != "" || f.Name != "" {
		subjects = append(subjects, join(ledgerPrefix+anyIfEmpty(f.Cluster)+".", "", "", ""))
	}
	if f.Cluster != "" {
		subjects = append(subjects, Untargeted("").subject)
	}
	return subjects
}
