package gateway

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// authorize refuses a call that a token may not make. What it does not know needs an admin of all clusters. A token for
// one cluster need not name it.
func authorize(token *tokens.Token, request any) error {
	scope, cluster := tokens.Admin, new("")
	switch r := request.(type) {
	case *pb.ProgressRequest: // its answer is narrowed to the token's clusters
		refusal := cmp.Or(token.Need(tokens.Read, tokens.Push), token.NeedImage(r.GetImage()))
		if r.GetCluster() != "" {
			refusal = cmp.Or(refusal, token.NeedCluster(r.GetCluster()))
		}
		return denied(refusal)
	case *pb.RecordPushRequest: // its entries are for the token's clusters
		return denied(cmp.Or(token.Need(tokens.Push), token.NeedImage(r.GetImage())))
	case *pb.RecordChangesRequest: // its cluster is looked for among the token's
		return denied(token.Need(tokens.Admin))
	case *pb.WhoamiRequest:
		return nil
	case *pb.StatusRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.DoctorRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.QueueRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.LogRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.ListDeadRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.BacktestRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.WhyRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.SearchRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.FlowRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.ListPushesRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.RuleHistoryRequest:
		scope, cluster = tokens.Read, &r.Cluster
	case *pb.PlanRequest: // it has the watcher read whatever a rule can name
		cluster = &r.Cluster
	case *pb.UndoRequest:
		cluster = &r.Cluster
	case *pb.ResolveDeadRequest:
		cluster = &r.Cluster
	case *pb.DecideRequest:
		cluster = &r.Cluster
	case *pb.ReapRequest:
		cluster = &r.Cluster
	case scopedRequest: // its method narrows it, since a refusal depends on what was asked
		cluster = new(r.GetScope().GetCluster())
	case *pb.ForgetClusterRequest:
		cluster = new(r.GetName())
	}
	if *cluster == "" && len(token.Clusters) == 1 && isScoped(request) {
		*cluster = token.Clusters[0]
	}
	return denied(cmp.Or(token.Need(scope), token.NeedCluster(*cluster)))
}

// scopedRequest is a request to pause or to resume.
type scopedRequest interface{ GetScope() *pb.Pause }

// isScoped reports whether a request has a field that narrows it to a cluster.
func isScoped(request any) bool {
	_, byCluster := request.(interface{ GetCluster() string })
	_, byScope := request.(scopedRequest)
	return byCluster || byScope
}

func denied(refusal error) error {
	if refusal == nil {
		return nil
	}
	return connect.NewError(connect.CodePermissionDenied, refusal)
}

// scopes puts authorize before every method.
type scopes struct {
	*Gateway
}

func (scopes) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if err := authorize(callerOf(ctx).token, request.Any()); err != nil {
			return nil, err
		}
		return next(ctx, request)
	}
}

// WrapStreamingHandler also ends a stream whose token has been taken away or changed.
func (s scopes) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		token := callerOf(ctx).token
		revoked := func() bool { return token != tokens.Anyone && !s.inForce().Has(token) }
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			for backoff.Sleep(ctx, reloadEvery) && !revoked() {
				continue
			}
			cancel()
		}()
		err := next(ctx, authorizedStream{conn, token})
		if revoked() {
			return connect.NewError(connect.CodeUnauthenticated, errBadToken)
		}
		return err
	}
}

func (scopes) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

type authorizedStream struct {
	connect.StreamingHandlerConn
	token *tokens.Token
}

func (s authorizedStream) Receive(request any) error {
	if err := s.StreamingHandlerConn.Receive(request); err != nil {
		return err
	}
	return authorize(s.token, request)
}
