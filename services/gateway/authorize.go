package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/model/namespaces"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/tokens"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// authorize refuses a call that a token may not make. A request that it does not know needs an admin of all clusters and
// namespaces. A token need not name its one cluster, or its namespaces: authorize writes them into the request.
func authorize(token *tokens.Token, request any) error {
	if err := authorizeScope(token, request); err != nil {
		return err
	}
	return authorizeNamespaces(token, request)
}

// authorizeNamespaces refuses a request for namespaces that are not the token's.
func authorizeNamespaces(token *tokens.Token, request any) (err error) {
	switch r := request.(type) {
	case *pb.QueueRequest:
		r.Namespaces, err = narrow(token, r.GetNamespaces())
	case *pb.DecideRequest:
		r.Namespaces, err = narrow(token, r.GetNamespaces())
	case *pb.SetPauseRequest:
		r.Scope, err = narrowPause(token, r.GetScope())
	case *pb.LiftPauseRequest:
		r.Scope, err = narrowPause(token, r.GetScope())
	case waitRequest: // askProgress narrows one that names none, since its answer would list the token's as if they had been asked for.
		err = needNamed(token, r.GetOnlyNamespaces()...)
	case *pb.LogRequest:
		err = needNamed(token, r.GetNamespace())
	case *pb.SearchRequest:
		err = needNamed(token, r.GetNamespace())
	case *pb.RecordChangesRequest:
		for _, target := range r.GetTargets() {
			err = cmp.Or(err, needObject(token, target))
		}
	case *pb.WhyRequest, *pb.ReapRequest: // The methods call needObject once they know whether the kind has namespaces.
	case *pb.StatusRequest, *pb.DoctorRequest, *pb.FlowRequest, *pb.ListPushesRequest, *pb.RuleHistoryRequest, *pb.WhoamiRequest,
		*pb.PlanRequest, *pb.BacktestRequest, *pb.ListDeadRequest, *pb.ResolveDeadRequest, *pb.UndoRequest, *pb.RecordPushRequest:
		// These name no namespace, and go by the team's own records.
	default:
		err = denied(token.NeedNamespaces(nil))
	}
	return err
}

// waitRequest asks how far workloads have come with an image.
type waitRequest interface{ GetOnlyNamespaces() []string }

// narrow returns the namespaces that a request names, or the token's if it names none.
func narrow(token *tokens.Token, named []string) (namespaces.Set, error) {
	if len(named) == 0 {
		return token.Namespaces, nil
	}
	set, err := namespaces.Parse(named)
	if err != nil {
		return nil, invalid("%w", err)
	}
	return set, denied(token.NeedNamespaces(set))
}

func narrowPause(token *tokens.Token, scope *pb.Pause) (_ *pb.Pause, err error) {
	scope = cmp.Or(scope, &pb.Pause{})
	scope.Namespaces, err = narrow(token, scope.GetNamespaces())
	return scope, err
}

// needNamed refuses a namespace that is named, and is not the token's.
func needNamed(token *tokens.Token, names ...string) error {
	if names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }); len(names) == 0 {
		return nil
	}
	return denied(token.NeedNamespaces(names))
}

// needObject refuses an object that is outside the token's namespaces, whether or not it exists.
func needObject(token *tokens.Token, ref *pb.Ref) error {
	switch refusal := token.NeedNamespaces(nil); {
	case refusal == nil:
		return nil
	case rules.IsRule(ref):
		return denied(fmt.Errorf("%w, and a rule is in none; `sexton status` shows how it stands with them", refusal))
	case !token.Namespaces.HasObject(ref) && ref.GetNamespace() != "":
		return denied(fmt.Errorf("%w; name one with -n", refusal))
	case !token.Namespaces.HasObject(ref):
		return denied(refusal)
	default:
		return needNamed(token, ref.GetNamespace()) // That of a Namespace is the caller's to choose.
	}
}

// authorizeScope refuses a request that is outside a token's scope, images or clusters.
func authorizeScope(token *tokens.Token, request any) error {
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
		revoked := func() bool { return a.isRevoked(ctx) }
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
