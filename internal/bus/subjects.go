package bus

import (
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	statePrefix   = "sexton.state."
	commandPrefix = "sexton.command."
	ledgerPrefix  = "sexton.ledger."
	historyPrefix = "sexton.history."
	copyPrefix    = "sexton.copy."

	controlsSubject    = statePrefix + "controls"
	progressSubject    = "sexton.query.progress"
	objectQueryPrefix  = "sexton.query.object."
	versionQueryPrefix = "sexton.query.version."
	serviceQueryPrefix = "sexton.query.service."

	// maxToken leaves room for a worker's name in a consumer's, which may have 255 bytes.
	maxToken = 200
)

// token makes any text one token of a subject, a key or a consumer's name. Distinct texts give distinct tokens.
func token(text string) string {
	if text == "" {
		return "_"
	}
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, b := range []byte(text) {
		if b == '-' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "_%02x", b)
		}
	}
	if escaped.Len() > maxToken {
		return escaped.String()[:maxToken/2] + "__" + ledger.ID(text)
	}
	return escaped.String()
}

// anyIfEmpty is the token of a filter.
func anyIfEmpty(text string) string {
	if text == "" {
		return "*"
	}
	return token(text)
}

func join(prefix string, texts ...string) string {
	tokens := make([]string, len(texts))
	for i, text := range texts {
		tokens[i] = token(text)
	}
	return prefix + strings.Join(tokens, ".")
}

// subjectOf returns the one subject that a record belongs on. In the state stream it is the record's key.
func subjectOf(record proto.Message) string {
	switch r := record.(type) {
	case *pb.Object:
		return join(statePrefix+"object.", r.GetCluster(), kinds.KeyOf(r.GetRef()), r.GetRef().GetUid())
	case *pb.Cluster:
		return join(statePrefix+"cluster.", r.GetName())
	case *pb.Tag:
		return join(statePrefix+"tag.", r.GetImage())
	case *pb.Cursor:
		return join(statePrefix+"cursor.", r.GetSource())
	case *pb.Controls:
		return controlsSubject
	case *pb.Term:
		return join(statePrefix+"term.", r.GetCluster(), r.GetService())
	case *pb.Case:
		return join(statePrefix+"case.", r.GetCluster(), r.GetKey().GetJob(), r.GetKey().GetUid())
	case *pb.Outcome:
		return join(statePrefix+"outcome.", r.GetCluster(), r.GetId())
	case *pb.RuleReport:
		return join(statePrefix+"report.", r.GetCluster(), r.GetRule().GetUid())
	case *pb.Ruling:
		return join(statePrefix+"ruling.", r.GetCluster(), r.GetTicket())
	case *pb.Answer:
		return join(statePrefix+"answer.", r.GetCluster(), r.GetId())
	case *pb.Downtime:
		return join(statePrefix+"downtime.", r.GetCluster())
	case *pb.Identity:
		return join(statePrefix+"identity.", r.GetCluster())
	case *pb.Mark:
		return join(statePrefix+"mark.", r.GetCluster())
	case *pb.Removed:
		return subjectOf(removedRecord(r))
	case *pb.Checkpoint:
		return checkpointSubject
	case *pb.Command:
		return join(commandPrefix, r.GetCluster(), services.WorkerFor(r.GetAction()), r.GetId())
	case *pb.Copy:
		return join(copyPrefix, r.GetCluster(), r.GetWorker(), r.GetId(), strconv.Itoa(int(r.GetPart())))
	case *pb.Entry:
		target := r.GetTarget()
		return join(ledgerPrefix, r.GetCluster(), target.GetNamespace(), target.GetKind(), target.GetName())
	default:
		return ""
	}
}

// removedRecord returns a record with just the key of what was removed.
func removedRecord(removed *pb.Removed) proto.Message {
	cluster := removed.GetCluster()
	switch r := removed.GetRecord().(type) {
	case *pb.Removed_Object:
		return &pb.Object{Cluster: cluster, Ref: r.Object}
	case *pb.Removed_CaseKey:
		return &pb.Case{Cluster: cluster, Key: r.CaseKey}
	case *pb.Removed_OutcomeId:
		return &pb.Outcome{Cluster: cluster, Id: r.OutcomeId}
	case *pb.Removed_ReportRuleUid:
		return &pb.RuleReport{Cluster: cluster, Rule: &pb.RuleRef{Uid: r.ReportRuleUid}}
	case *pb.Removed_RulingTicket:
		return &pb.Ruling{Cluster: cluster, Ticket: r.RulingTicket}
	case *pb.Removed_AnswerId:
		return &pb.Answer{Cluster: cluster, Id: r.AnswerId}
	case *pb.Removed_Downtime:
		return &pb.Downtime{Cluster: cluster}
	case *pb.Removed_TagImage:
		return &pb.Tag{Image: r.TagImage}
	case *pb.Removed_ClusterState:
		return &pb.Cluster{Name: cluster}
	default:
		return nil
	}
}

// Filter selects records of the state stream. In the functions below, an empty cluster means all.
type Filter string

// Everything selects the whole state.
const Everything Filter = statePrefix + ">"

// Objects selects the facts about a cluster's objects.
func Objects(cluster string) Filter {
	return Filter(statePrefix + "object." + anyIfEmpty(cluster) + ".>")
}

// ObjectsOfKind selects the facts about one kind, given by its key.
func ObjectsOfKind(cluster, kind string) Filter {
	return Filter(statePrefix + "object." + anyIfEmpty(cluster) + "." + token(kind) + ".*")
}

// Clusters selects the watchers' accounts of their clusters.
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
func Report(cluster, uid string) Filter { return Filter(join(statePrefix+"report.", cluster, uid)) }

// LedgerFilter selects entries by their target. Empty fields select all.
type LedgerFilter struct {
	Cluster, Namespace, Kind, Name string
	// ClusterScoped selects those that have no namespace.
	ClusterScoped bool
	// WithUntargeted adds the entries that have no target, such as pauses: the cluster's, and those of all clusters.
	WithUntargeted bool

	// subject, if set, is the one subject to select.
	subject string
}

// Untargeted selects just the entries that have no target and name this cluster, or with "" no cluster.
func Untargeted(cluster string) LedgerFilter {
	return LedgerFilter{subject: subjectOf(&pb.Entry{Cluster: cluster})}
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
	subjects := []string{ledgerPrefix + strings.Join([]string{anyIfEmpty(f.Cluster), namespace, anyIfEmpty(f.Kind), anyIfEmpty(f.Name)}, ".")}
	if !f.WithUntargeted {
		return subjects
	}
	if f.Namespace != "" || f.Kind != "" || f.Name != "" {
		subjects = append(subjects, join(ledgerPrefix+anyIfEmpty(f.Cluster)+".", "", "", ""))
	}
	if f.Cluster != "" {
		subjects = append(subjects, Untargeted("").subject)
	}
	return subjects
}
