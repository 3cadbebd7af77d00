package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Answer answers a query with the client's credentials, by a request that begins after a time. The zero time means now. An
// answer has the query's selections even if it has a problem, which shows that they were understood.
func (c *Client) Answer(ctx context.Context, query *pb.RegistryQuery, after time.Time) *pb.RegistryAnswer {
	answer := &pb.RegistryAnswer{}
	var err error
	switch asked := query.GetComparison(); {
	case imagename.IsList(query.GetImage()):
		answer.Selections, err = c.Select(ctx, imagename.Repository(query.GetImage()), query.GetSelections())
	case asked != nil:
		answer.Result, err = c.Compare(ctx, query.GetImage(), asked.GetPushed(), asked.GetReported())
	default:
		var found Resolution
		found, err = c.Resolve(ctx, query.GetImage(), after)
		answer.Digest, answer.Children = found.Digest, found.Children
	}
	if err != nil {
		_, noLogin := errors.AsType[*NoLoginError](err)
		_, missing := errors.AsType[missingError](err)
		return &pb.RegistryAnswer{Problem: cut(err.Error()), NoLogin: noLogin, Missing: missing, Selections: query.GetSelections()}
	}
	return answer
}

// AskWatcher has a cluster's watcher answer a query with the pull secrets that it names.
type AskWatcher func(context.Context, *pb.RegistryQuery) (*pb.RegistryAnswer, error)

// Ask answers a query with its pull secrets, if it names any, and failing that with the client's own credentials. The kubelet
// too falls back on those of its node. So no look-up that works without pull secrets fails because of them.
func (c *Client) Ask(ctx context.Context, watcher AskWatcher, query *pb.RegistryQuery, after time.Time) *pb.RegistryAnswer {
	if len(query.GetPullSecrets()) == 0 {
		return c.Answer(ctx, query, after)
	}
	withSecrets, err := watcher(ctx, query)
	if err == nil && len(withSecrets.GetSelections()) != len(query.GetSelections()) {
		err = fmt.Errorf("the watcher of cluster %s is of a release that lists no tags with pull secrets; upgrade it", query.GetCluster())
	}
	if err != nil {
		withSecrets = &pb.RegistryAnswer{Problem: err.Error(), NoLogin: true}
	}
	if withSecrets.GetProblem() == "" || ctx.Err() != nil {
		return withSecrets
	}
	own := c.Answer(ctx, query, after)
	switch {
	case own.GetProblem() == "":
		return own
	case withSecrets.GetNoLogin() || own.GetMissing() && !withSecrets.GetMissing():
		own.Problem = cut(withSecrets.GetProblem() + ". Without a pull secret, " + own.GetProblem())
		return own
	default:
		return withSecrets
	}
}

// cut makes a problem fit a record and an Event.
func cut(problem string) string { return strings.ToValidUTF8(fmt.Sprintf("%.700s", problem), "?") }
