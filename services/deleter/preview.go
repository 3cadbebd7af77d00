package deleter

import (
	"context"
	"errors"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/jobs"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// previewTime limits one answer. After that time it takes on no further target, and the caller asks again for the rest.
const previewTime = time.Second

// Previewer answers the questions of `plan`. Those of one plan come in parts, which share the lists that the reader keeps.
type Previewer struct {
	Live *live.Reader
}

// Preview says what live reads show against deleting each of some objects under a rule. It writes nothing.
func (p Previewer) Preview(ctx context.Context, query *pb.RemovalQuery) (*pb.RemovalAnswer, error) {
	until := time.Now().Add(previewTime)
	under := jobs.All.NewRuleSet()
	under.Put(query.GetRule())
	if len(under.Deleting()) != 1 {
		return nil, errors.New("the rule is of no kind that has a brake")
	}
	inspector := gate.Inspector{
		Live:   p.Live,
		Rule:   under.Deleting()[0],
		Compat: query.GetCompat(),
		Now:    p.Live.Now(),
	}
	mentions := gate.NewMentionSearch(inspector.Live)
	answer := &pb.RemovalAnswer{}
	for _, target := range query.GetTargets() {
		objection, contents, err := inspector.Inspect(ctx, live.Known(target))
		if err != nil {
			return nil, err
		}
		mention, err := mentions.Objection(ctx, inspector.Rule.Compiled(), target.GetRef())
		if err != nil {
			return nil, err
		}
		if objection == nil || mention.Keeps() {
			objection = mention
		}
		outlook := &pb.RemovalAnswer_Outlook{Notes: contents.Notes(target.GetRef())}
		if objection != nil {
			outlook.Result = objection.Verdict.Result
			outlook.Reason = objection.Verdict.Reason
			outlook.Message = objection.Verdict.Message
		}
		answer.Outlooks = append(answer.Outlooks, outlook)
		if time.Now().After(until) {
			break
		}
	}
	return answer, nil
}
