package jobtest

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Compacted returns a log as the state stream keeps it once removals have expired: the last record of each key.
func Compacted(log []proto.Message) (kept []proto.Message) {
	seen := map[stateKey]bool{}
	for _, record := range slices.Backward(log) {
		key := keyOf(record)
		if _, isRemoval := record.(*pb.Removed); !seen[key] && !isRemoval {
			kept = append(kept, record)
		}
		seen[key] = true
	}
	slices.Reverse(kept)
	return kept
}

// stateKey is what a record replaces or removes in the state.
type stateKey struct {
	kind, cluster, id string
}

func keyOf(record proto.Message) stateKey {
	switch r := record.(type) {
	case *pb.Object:
		return stateKey{"object", r.GetCluster(), r.GetRef().GetUid()}
	case *pb.Cluster:
		return stateKey{"cluster", r.GetName(), ""}
	case *pb.Identity:
		return stateKey{"identity", r.GetCluster(), ""}
	case *pb.Term:
		return stateKey{"term", r.GetCluster(), r.GetService()}
	case *pb.Tag:
		return stateKey{"tag", "", r.GetImage()}
	case *pb.Case:
		return stateKey{"case", r.GetCluster(), r.GetKey().GetJob() + " " + r.GetKey().GetUid()}
	case *pb.Outcome:
		return stateKey{"outcome", r.GetCluster(), r.GetId()}
	case *pb.Answer:
		return stateKey{"answer", r.GetCluster(), r.GetId()}
	case *pb.Ruling:
		return stateKey{"ruling", r.GetCluster(), r.GetTicket()}
	case *pb.RuleReport:
		return stateKey{"report", r.GetCluster(), r.GetRule().GetUid()}
	case *pb.Downtime:
		return stateKey{"downtime", r.GetCluster(), ""}
	case *pb.Removed:
		return keyOf(removedBy(r))
	default:
		return stateKey{kind: string(proto.MessageName(record))}
	}
}

// removedBy returns a record with just the key of what was removed.
func removedBy(removal *pb.Removed) proto.Message {
	cluster := removal.GetCluster()
	switch r := removal.GetRecord().(type) {
	case *pb.Removed_Object:
		return &pb.Object{Cluster: cluster, Ref: r.Object}
	case *pb.Removed_CaseKey:
		return &pb.Case{Cluster: cluster, Key: r.CaseKey}
	case *pb.Removed_OutcomeId:
		return &pb.Outcome{Cluster: cluster, Id: r.OutcomeId}
	case *pb.Removed_AnswerId:
		return &pb.Answer{Cluster: cluster, Id: r.AnswerId}
	case *pb.Removed_RulingTicket:
		return &pb.Ruling{Cluster: cluster, Ticket: r.RulingTicket}
	case *pb.Removed_ReportRuleUid:
		return &pb.RuleReport{Cluster: cluster, Rule: &pb.RuleRef{Uid: r.ReportRuleUid}}
	case *pb.Removed_Downtime:
		return &pb.Downtime{Cluster: cluster}
	default:
		return &pb.Cluster{Name: cluster}
	}
}
