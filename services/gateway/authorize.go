package gateway

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// authorize refuses a call that a token may not make. A request that it does not know needs an admin of all clusters. A
// token for one cluster need not name it: authorize writes it into the request.
func authorize(token *tokens.Token, request any) error {
	switch r := request.(type) {
	case *pb.ProgressRequest:
		return authorizeWait(token, r.GetImage(), r.GetCluster())
	case *pb.ReadinessRequest:
		return authorizeWait(token, r.GetImage(), r.GetCluster())
	case *pb.RecordPushRequest: // The method makes entries only for the token's clusters.
		return denied(cmp.Or(token.Need(tokens.Push), token.NeedImage(r.GetImage())))
	case *pb.RecordChangesRequest: // The method looks for its cluster among the token's.
		return denied(token.Need(tokens.Admin))
	case *pb.WhoamiRequest:
		return nil
	}
	scope := tokens.Read
	cluster := clusterOfRead(request)
	if cluster == nil {
		scope = tokens.Admin
		cluster = clusterOfChange(request)
	}
	if *cluster == "" && len(token.Clusters) == 1 && isScoped(request) {
		*cluster = token.Clusters[0]
	}
	return denied(cmp.Or(token.Need(scope), token.NeedCluster(*cluster)))
}

// authorizeWait needs no cluster to be named, since the methods narrow their answers to the token's.
func authorizeWait(token *tokens.Token, image, cluster string) error {
	refusal := cmp.Or(token.Need(tokens.Read, tokens.Push), token.NeedImage(image))
	if cluster != "" {
		refusal = cmp.Or(refusal, token.NeedCluster(cluster))
	}
	return denied(refusal)
}

// clusterOfRead returns the field with the cluster of a request that a reader may make. It returns nil for any other request.
func clusterOfRead(request any) *string {
	switch r := request.(type) {
	case *pb.StatusRequest:
		return &r.Cluster
	case *pb.DoctorRequest:
		return &r.Cluster
	case *pb.QueueRequest:
		return &r.Cluster
	case *pb.LogRequest:
		return &r.Cluster
	case *pb.ListDeadRequest:
		return &r.Cluster
	case *pb.BacktestRequest:
		return &r.Cluster
	case *pb.WhyRequest:
		return &r.Cluster
	case *pb.SearchRequest:
		return &r.Cluster
	case *pb.FlowRequest:
		return &r.Cluster
	case *pb.ListPushesRequest:
		return &r.Cluster
	case *pb.RuleHistoryRequest:
		return &r.Cluster
	case *pb.ListChannelsRequest: // Channels tell of every cluster.
		return new("")
	default:
		return nil
	}
}

// clusterOfChange returns the field with the cluster of a request that takes an admin. It returns a copy where the request
// must be left as it came, and an empty name, which means all clusters, for a request that it does not know.
func clusterOfChange(request any) *string {
	switch r := request.(type) {
	case *pb.PlanRequest: // A plan changes nothing, but it has the watcher read whatever a rule can name.
		return &r.Cluster
	case *pb.UndoRequest:
		return &r.Cluster
	case *pb.ResolveDeadRequest:
		return &r.Cluster
	case *pb.DecideRequest:
		return &r.Cluster
	case *pb.ReapRequest:
		return &r.Cluster
	case scopedRequest: // The method fills in the cluster itself, since its refusals depend on what was asked.
		return new(r.GetScope().GetCluster())
	case *pb.ForgetClusterRequest:
		return new(r.GetName())
	default:
		return new("")
	}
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

// authorizer puts authorize before every method.
type authorizer struct {
	*Gateway
}

func (authorizer) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if err := authorize(callerOf(ctx).token, request.Any()); err != nil {
			return nil, err
		}
		return next(ctx, request)
	}
}

// WrapStreamingHandler also ends a stream whose token has been taken away or changed.
func (a authorizer) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		token := callerOf(ctx).token
		revoked := func() bool { return token != tokens.Anyone && !a.inForce().Has(token) }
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

func (authorizer) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// authorizedStream puts authorize before each request that a stream receives.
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
