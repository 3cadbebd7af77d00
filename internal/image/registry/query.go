package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Answer answers a query with the client's credentials, by a request that begins after a time. The zero time means now.
func (c *Client) Answer(ctx context.Context, query *pb.RegistryQuery, after time.Time) *pb.RegistryAnswer {
	answer := &pb.RegistryAnswer{}
	var err error
	if asked := query.GetComparison(); asked != nil {
		answer.Result, err = c.Compare(ctx, query.GetImage(), asked.GetPushed(), asked.GetReported())
	} else {
		var found Resolution
		found, err = c.Resolve(ctx, query.GetImage(), after)
		answer.Digest, answer.Children = found.Digest, found.Children
	}
	if err != nil {
		_, noLogin := errors.AsType[*NoLoginError](err)
		return &pb.RegistryAnswer{Problem: cut(err.Error()), NoLogin: noLogin}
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
	case withSecrets.GetNoLogin():
		return &pb.RegistryAnswer{Problem: cut(withSecrets.GetProblem() + ". Without a pull secret, " + own.GetProblem())}
	default:
		return withSecrets
	}
}

// cut makes a problem fit a record and an Event.
func cut(problem string) string { return strings.ToValidUTF8(fmt.Sprintf("%.700s", problem), "?") }
