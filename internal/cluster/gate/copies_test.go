package gate

import (
	"testing"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestWhatAControllerMakesAgainNeedsNoCopy(t *testing.T) {
	pod, replicaSet := &pb.Ref{ApiVersion: "v1", Kind: "Pod"}, &pb.Ref{ApiVersion: "apps/v1", Kind: "ReplicaSet"}
	for _, c := range []struct {
		object, controller *pb.Ref
		want               bool
	}{
		{pod, nil, false},
		{pod, replicaSet, true},
		{pod, &pb.Ref{ApiVersion: "apps/v1beta2", Kind: "StatefulSet"}, true},
		{pod, &pb.Ref{ApiVersion: "v1", Kind: "ReplicationController"}, true},
		{pod, &pb.Ref{ApiVersion: "apps/v1", Kind: "Deployment"}, false},
		{pod, &pb.Ref{ApiVersion: "example.com/v1", Kind: "StatefulSet"}, false},
		{replicaSet, &pb.Ref{ApiVersion: "apps/v1beta1", Kind: "Deployment"}, true},
		{replicaSet, &pb.Ref{ApiVersion: "apps/v1", Kind: "StatefulSet"}, false},
	} {
		if got := comesBack(&pb.Object{Ref: c.object, Controller: c.controller}); got != c.want {
			t.Errorf("%v under %v comes back: %v", c.object, c.controller, got)
		}
	}
}
