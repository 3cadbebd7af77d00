package view

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestFactsThatAreKeptEncodedComeBackWholeAndLeaveNothingBehind(t *testing.T) {
	v, facts := New(Schema{}), make([]*pb.Object, 3*fewestUnpacked)
	for i := range facts {
		facts[i] = &pb.Object{
			Cluster: "c",
			Ref: &pb.Ref{
				ApiVersion: "v1", Kind: "Pod", Namespace: "shop", Name: fmt.Sprint("web-", i), Uid: fmt.Sprint("uid-", i),
			},
			ResourceVersion: fmt.Sprint(i),
			Created:         timestamppb.New(time.Unix(int64(i), 0)),
			Labels:          map[string]string{"app": "web", "shard": fmt.Sprint(i % 7)},
			Fields:          map[string]*pb.Field{"a": {Selector: fmt.Sprint("shard=", i%5)}, "b": {Selector: "app"}},
			Detail:          &pb.Object_Pod{Pod: &pb.Pod{Ready: i%2 == 0, Containers: []*pb.Container{{Tag: "web:dev"}}}},
		}
		if i%3 == 0 {
			facts[i].Controller = &pb.Ref{Uid: "owner"}
		}
		v.Apply(facts[i])
	}
	c := v.Cluster("c")
	if using := slices.Collect(c.Using("web:dev")); len(using) != len(facts) {
		t.Errorf("%d of %d pods use the tag", len(using), len(facts))
	}
	for _, fact := range facts {
		byUID, byName := c.Object(fact.GetRef().GetUid()), c.Find(fact.GetRef())
		if !proto.Equal(byUID, fact) || !proto.Equal(byName, fact) {
			t.Fatalf("%v came back as %v and %v", fact, byUID, byName)
		}
		v.Apply(&pb.Removed{Cluster: "c", Record: &pb.Removed_Object{Object: fact.GetRef()}})
	}
	sizes := []int{
		len(c.objects), len(c.named), len(c.children), len(c.users), len(c.tops), len(c.byKind["Pod"]),
		len(c.selectors), len(c.owners), len(c.labelKeys), len(c.counts), len(c.orphans),
	}
	if slices.Max(sizes) != 0 {
		t.Errorf("the indexes still hold %v", sizes)
	}
}
