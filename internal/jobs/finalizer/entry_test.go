package finalizer_test

import (
	"cmp"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestWhichEntriesMayBeDeleted(t *testing.T) {
	const label = "example.com/owner"
	at := func(second int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(second, 0)) }
	for name, c := range map[string]struct {
		owner, entry                 *pb.Ref
		clusterScoped, noOwnerLabel  bool
		labelled                     string
		created                      int64
		wantNamespace, wantObjection string
	}{
		"the owner's namespace by default": {entry: &pb.Ref{}, wantNamespace: "a"},
		"its UID": {
			entry: &pb.Ref{Uid: "object"}, created: 200, wantNamespace: "a",
		},
		"another UID": {
			entry: &pb.Ref{Uid: "former"}, wantNamespace: "a", wantObjection: ledger.OtherObject,
		},
		"made in the deletion's second": {entry: &pb.Ref{}, created: 100, wantNamespace: "a"},
		"made after it": {
			entry: &pb.Ref{}, created: 101, wantNamespace: "a", wantObjection: ledger.OtherObject,
		},
		"elsewhere": {
			entry: &pb.Ref{Namespace: "b", Uid: "object"}, wantNamespace: "b", wantObjection: ledger.NotOwned,
		},
		"elsewhere, labelled": {
			entry: &pb.Ref{Namespace: "b"}, labelled: "owner", wantNamespace: "b",
		},
		"elsewhere, labelled for another": {
			entry: &pb.Ref{Namespace: "b"}, labelled: "other", wantNamespace: "b", wantObjection: ledger.NotOwned,
		},
		"the rule has no label": {
			entry: &pb.Ref{Namespace: "b"}, labelled: "owner", noOwnerLabel: true, wantNamespace: "b", wantObjection: ledger.NotOwned,
		},
		"cluster-scoped, posing as local": {
			entry: &pb.Ref{Namespace: "a"}, clusterScoped: true, wantObjection: ledger.NotOwned,
		},
		"both cluster-scoped": {
			owner: &pb.Ref{Uid: "owner"}, entry: &pb.Ref{}, clusterScoped: true, wantObjection: ledger.NotOwned,
		},
		"no namespace anywhere": {
			owner: &pb.Ref{Uid: "owner"}, entry: &pb.Ref{}, wantObjection: ledger.InvalidInventory,
		},
		"inside a Namespace that owns it": {
			owner: &pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "b", Uid: "owner"}, entry: &pb.Ref{}, wantNamespace: "b",
		},
	} {
		entry := finalizer.Entry{
			Ref:   c.entry,
			Rule:  &finalizer.Rule{OwnerLabel: label},
			Owner: &pb.Object{Ref: cmp.Or(c.owner, &pb.Ref{Namespace: "a", Uid: "owner"}), Deleted: at(100)},
		}
		if c.noOwnerLabel {
			entry.Rule.OwnerLabel = ""
		}
		ref, objection := entry.Locate(!c.clusterScoped)
		if objection == nil {
			objection = entry.Judge(&pb.Object{
				Ref:     &pb.Ref{Namespace: ref.GetNamespace(), Uid: "object"},
				Created: at(c.created),
				Labels:  map[string]string{label: c.labelled},
			})
		}
		if got := cmp.Or(objection, &ledger.Verdict{}).Reason; got != c.wantObjection || ref.GetNamespace() != c.wantNamespace {
			t.Errorf("%s: got %q in namespace %q", name, got, ref.GetNamespace())
		}
	}
}

func TestWhatWaitsForTheOwnerIsNotWaitedFor(t *testing.T) {
	entry := finalizer.Entry{
		Ref:         &pb.Ref{},
		OwnerPlural: "stacks",
		Owner:       &pb.Object{Ref: &pb.Ref{ApiVersion: "example.com/v1", Namespace: "a"}},
	}
	for _, c := range []struct {
		apiVersion, kind, name string
		want                   bool
	}{
		{"v1", "Namespace", "a", false},
		{"v1", "Namespace", "b", true},
		{"example.com/v1", "Namespace", "a", true},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "stacks.example.com", false},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.example.com", true},
	} {
		object := &pb.Object{Deleting: true, Ref: &pb.Ref{ApiVersion: c.apiVersion, Kind: c.kind, Name: c.name}}
		if got := entry.HoldsOwner(object); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
