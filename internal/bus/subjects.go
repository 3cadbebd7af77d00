package bus

import (
	"errors"
	"fmt"
	"slices"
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

	controlsSubject   = statePrefix + "controls"
	checkpointSubject = "sexton.checkpoint"

	progressSubject    = "sexton.query.progress"
	witnessQueryPrefix = "sexton.query.witness."
	objectQueryPrefix  = "sexton.query.object."
	versionQueryPrefix = "sexton.query.version."
	serviceQueryPrefix = "sexton.query.service."

	registryQueryPrefix = "sexton.query.registry."

	// maxToken is the longest token. It leaves room for a worker's name in the name of a consumer, which may have 255
	// bytes.
	maxToken = 200
)

// token makes any text one token of a subject, a key or a consumer's name. Distinct texts give distinct tokens.
func token(text string) string {
	if text == "" {
		return "_"
	}
	if len(text) <= maxToken && !slices.ContainsFunc([]byte(text), func(b byte) bool { return !isPlain(b) }) {
		return text
	}
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, b := range []byte(text) {
		if isPlain(b) {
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

// isPlain reports whether a byte stands for itself in a token.
func isPlain(b byte) bool {
	isLetter := 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
	isDigit := '0' <= b && b <= '9'
	return isLetter || isDigit || b == '-'
}

// join makes a subject of a prefix and a token for each text.
func join(prefix string, texts ...string) string {
	tokens := make([]string, len(texts))
	for i, text := range texts {
		tokens[i] = token(text)
	}
	return prefix + strings.Join(tokens, ".")
}

// stateSubject returns the subject in the state for one sort of record, such as "case", and the parts of its key.
func stateSubject(sort string, key ...string) string { return join(statePrefix+sort+".", key...) }

// ErrNoSubject means that this release does not know where a record belongs, such as a command of an unknown action.
var ErrNoSubject = errors.New("the record belongs on no subject")

// subjectOf returns the one subject that a record belongs on.
func subjectOf(record proto.Message) (string, error) {
	switch r := record.(type) {
	case *pb.Command:
		return commandSubject(r)
	case *pb.Entry:
		return entrySubject(r), nil
	case *pb.Copy:
		return copySubject(r), nil
	case *pb.Checkpoint:
		return checkpointSubject, nil
	case *pb.Removed:
		return keyOf(removedRecord(r))
	default:
		return keyOf(record)
	}
}

// belongsOn reports whether a subject is a record's own, or the one under which history keeps its past versions.
func belongsOn(record proto.Message, subject string) bool {
	own, err := subjectOf(record)
	if err != nil {
		return false
	}
	if past, isPast := strings.CutPrefix(subject, historyPrefix); isPast {
		return own == statePrefix+past
	}
	return own == subject
}

func commandSubject(command *pb.Command) (string, error) {
	worker := services.WorkerFor(command.GetAction())
	if worker == "" {
		return "", fmt.Errorf("%w: no worker has the action %.100q", ErrNoSubject, command.GetAction())
	}
	return join(commandPrefix, command.GetCluster(), worker, command.GetId()), nil
}

func entrySubject(entry *pb.Entry) string {
	target := entry.GetTarget()
	return join(ledgerPrefix, entry.GetCluster(), target.GetNamespace(), target.GetKind(), target.GetName())
}

func copySubject(part *pb.Copy) string {
	return join(copyPrefix, part.GetCluster(), part.GetWorker(), part.GetId(), strconv.Itoa(int(part.GetPart())))
}

// keyOf returns the subject of a record of the state. A later record with the same key replaces it.
func keyOf(record proto.Message) (string, error) {
	switch r := record.(type) {
	case *pb.Object:
		return stateSubject("object", r.GetCluster(), kinds.KeyOf(r.GetRef()), r.GetRef().GetUid()), nil
	case *pb.Cluster:
		return stateSubject("cluster", r.GetName()), nil
	case *pb.Tag:
		return stateSubject("tag", r.GetImage()), nil
	case *pb.Cursor:
		return stateSubject("cursor", r.GetSource()), nil
	case *pb.Controls:
		return controlsSubject, nil
	case *pb.Term:
		return stateSubject("term", r.GetCluster(), r.GetService()), nil
	case *pb.Case:
		return stateSubject("case", r.GetCluster(), r.GetKey().GetJob(), r.GetKey().GetUid()), nil
	case *pb.Outcome:
		return stateSubject("outcome", r.GetCluster(), r.GetId()), nil
	case *pb.RuleReport:
		return stateSubject("report", r.GetCluster(), r.GetRule().GetUid()), nil
	case *pb.Ruling:
		return stateSubject("ruling", r.GetCluster(), r.GetTicket()), nil
	case *pb.Answer:
		return stateSubject("answer", r.GetCluster(), r.GetId()), nil
	case *pb.Downtime:
		return stateSubject("downtime", r.GetCluster()), nil
	case *pb.Identity:
		return stateSubject("identity", r.GetCluster()), nil
	case *pb.Mark:
		return stateSubject("mark", r.GetCluster()), nil
	default:
		return "", fmt.Errorf("%w: the state has no place for %T", ErrNoSubject, record)
	}
}

// removedRecord returns a record with just the key of what was removed, or nil if this release does not know what that is.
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
