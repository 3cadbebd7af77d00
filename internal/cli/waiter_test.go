package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// answerOf returns an answer with a workload in each of some states.
func answerOf(states ...string) *pb.ProgressResponse {
	progress := &pb.ProgressResponse{}
	counts := map[string]*int32{
		pushes.Ready: &progress.Ready, pushes.Pending: &progress.Pending, pushes.Failed: &progress.Failed, pushes.Ignored: new(int32),
	}
	for _, state := range states {
		*counts[state]++
		progress.Workloads = append(progress.Workloads, &pb.WorkloadProgress{Workload: &pb.Ref{Uid: state, Name: state}, State: state})
	}
	return progress
}

func TestWhenAWaitEnds(t *testing.T) {
	const timeout = time.Minute
	ready, pending := answerOf(pushes.Ready), answerOf(pushes.Ready, pushes.Pending)
	mixed, asleep := answerOf(pushes.Failed, pushes.Pending), answerOf(pushes.Ignored)
	silent, narrowed := answerOf(pushes.Ready), answerOf(pushes.Ready)
	asleep.Workloads[0].Result = ledger.Waiting
	silent.Unknown = []string{"cluster eu: no watcher is running"}
	narrowed.OnlyNamespaces, narrowed.UnmatchedNamespaces = []string{"staging", "typo"}, []string{"typo"}
	type answers = []*pb.ProgressResponse
	for name, c := range map[string]struct {
		waiter waiter
		// The last answer is repeated. Nil stands for a gateway that lacks the method.
		answers answers
		fails   bool
		says    string
		takes   time.Duration
	}{
		"a tag, at the first failure": {waiter{byTag: true}, answers{mixed}, true, "1 of 2 workloads failed", 0},
		"a push, after every verdict": {waiter{}, answers{mixed}, true, "timed out", timeout},
		"a silent cluster":            {waiter{byTag: true}, answers{silent}, true, "no watcher is running", timeout},
		"no match":                    {waiter{byTag: true}, answers{answerOf()}, true, "none uses this repository", noMatchDelay},
		"only one at zero replicas":   {waiter{byTag: true}, answers{asleep}, true, "waiting for ignored", timeout},
		"a workload that goes":        {waiter{byTag: true}, answers{pending, ready}, false, "1 workload ready", absenceDelay},
		"a workload between pods":     {waiter{byTag: true}, answers{pending, ready, pending}, true, "timed out", timeout},
		"a gateway without wait":      {waiter{byTag: true}, answers{nil}, true, "as new as this program", unknownDelay},
		"a proxy without its gateway": {waiter{byTag: true}, answers{pending, nil}, true, "timed out", timeout},
		"a gateway that ignores -n":   {waiter{namespaces: []string{"staging"}}, answers{ready}, true, "ignores -n", 0},
		"a namespace that is a typo":  {waiter{namespaces: narrowed.GetOnlyNamespaces()}, answers{narrowed}, false, "namespace typo", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var printed strings.Builder
				cmd := &cobra.Command{}
				cmd.SetOut(&printed)
				cmd.SetErr(&printed)
				c.waiter.client, c.waiter.timeout = &client{printer: newPrinter(cmd, "")}, timeout
				ask := func(context.Context) (*pb.ProgressResponse, error) {
					answer := c.answers[0]
					c.answers = c.answers[min(1, len(c.answers)-1):]
					if answer == nil {
						return nil, connect.NewError(connect.CodeUnimplemented, errors.New("404"))
					}
					return answer, nil
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				began := time.Now()
				err := c.waiter.await(ctx, []*followedImage{{name: "web:1.5", ask: ask}})
				if err != nil {
					printed.WriteString(err.Error())
				}
				took := time.Since(began)
				if (err != nil) != c.fails || !strings.Contains(printed.String(), c.says) || (took-c.takes).Abs() > 2*pollEvery {
					t.Errorf("after %s it has said:\n%s", took, &printed)
				}
			})
		})
	}
}
