package planner

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A repository's list of tags is scheduled and stored as a tag is, under the name imagename.ListOf. One list answers the
// selections of all cases that watch it.

const (
	// listsPerHost bounds the lists that are under way at one registry.
	listsPerHost = 4
	// A new selection is listed for at once, but listPause after the last list. That doubles with each failure in a row.
	listPause        = time.Second
	longestListPause = 10 * time.Minute
)

// pauseAfterList returns how long new selections wait, after so many lists in a row have failed.
func pauseAfterList(failures int) time.Duration {
	return max(listPause, backoff.Delay(failures+1, listPause, longestListPause))
}

// startListIfDue begins a list if its interval has passed, or if a case wants a selection that the record does not have.
func (l *loop) startListIfDue(ctx context.Context, record pushes.Record, before *pb.Tag, demand tagDemand) {
	scheduled := l.lookUps.tags[record.Name()]
	selections, leftOut := pushes.ToSelect(before, demand.selections)
	hasNew := slices.ContainsFunc(selections, func(asked *pb.Selection) bool { return pushes.Selected(before, asked) == nil })
	isDue := hasNew && time.Now().After(scheduled.newSelectionsWait) || scheduled.isPollDue(demand.interval)
	if len(selections) == 0 || !isDue {
		return
	}
	demand.selections = selections
	l.lookUps.start(ctx, record.Name(), listsPerHost, func() lookUpResult {
		listed := l.list(ctx, record, before, demand)
		listed.IsPartial = leftOut > 0
		storedAt, err := l.updateTag(ctx, record, nil, func(stored *pb.Tag) *pb.Tag {
			return pushes.WithList(stored, listed, demand.renew)
		})
		return lookUpResult{image: record.Name(), storedAt: storedAt, err: err, listFailed: listed.LookUp.GetProblem() != ""}
	})
}

// list asks the registry for the selections. It runs beside the loop, and logs only the first problem of a series.
func (p *Planner) list(ctx context.Context, record pushes.Record, before *pb.Tag, demand tagDemand) pushes.Listed {
	began := timestamppb.Now()
	answer := p.ask(ctx, record, demand, nil)
	if answer.GetProblem() == "" {
		lookUpsCounter.WithLabelValues("found").Inc()
	} else if ctx.Err() == nil {
		lookUpsCounter.WithLabelValues("failed").Inc()
		if before.GetLookUp().GetProblem() == "" {
			p.Log.WarnContext(ctx, "cannot list a repository's tags; new versions go unnoticed unless they are announced",
				"image", record.Name(), "error", answer.GetProblem())
		}
	}
	return pushes.Listed{
		LookUp:     &pb.LookUp{Time: began, Problem: answer.GetProblem(), Missing: answer.GetMissing()},
		Selections: answer.GetSelections(),
	}
}
