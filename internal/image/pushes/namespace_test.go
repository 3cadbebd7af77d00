package pushes_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestARecordsNameLeadsBackToIt(t *testing.T) {
	for _, record := range []pushes.Record{
		{Image: "reg.test/web:dev"},
		{Image: "reg.test/web:dev", Cluster: "eu", Namespace: "shop"},
		{Image: "reg.test/web:dev", Cluster: "arn:aws:eks:cluster/all in one", Namespace: "shop"},
	} {
		if got := pushes.RecordNamed(record.Name()); got != record {
			t.Errorf("%+v comes back as %+v", record, got)
		}
	}
}

// records is a tag's common record, and that of one namespace.
type records struct {
	pushes.Record
	common, own *pb.Tag
}

func (r *records) deliver(push *pb.Push, at time.Time) {
	push.Image = r.Image
	r.common = pushes.Accept(r.common, pushes.Delivery{Push: push}, at).Tag
}

func (r *records) poll(digest string, at time.Time) {
	before := r.Merge(r.common, r.own)
	found := &pb.LookUp{After: pushes.Newest(before), Time: timestamppb.New(at), Digest: digest}
	r.own = pushes.Resolve(before, r.Image, found, []string{r.Cluster}, true)
	r.Claim(before, r.own)
	r.own.Image = r.Name()
}

func (r *records) current() *pb.Push { return pushes.Current(r.Merge(r.common, r.own), r.Cluster) }

func TestANamespaceHasTheCommonPushesAndKeepsItsOwn(t *testing.T) {
	r := &records{Record: pushes.Record{Image: "reg.test/web:dev", Cluster: "eu", Namespace: "shop"}}
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(minutes int) time.Time { return start.Add(time.Duration(minutes) * time.Minute) }

	r.deliver(&pb.Push{Id: "first"}, at(0))
	r.poll("one", at(1))
	if got := r.current(); got.GetId() != "first" || got.GetDigest() != "one" || r.common.GetPushes()[0].GetDigest() != "" {
		t.Errorf("the namespace has %v, and all others have %v", got, r.common)
	}

	r.poll("two", at(2))
	polled := r.current()
	r.deliver(&pb.Push{Id: "echo", Digest: "two"}, at(3))
	r.deliver(&pb.Push{Id: "elsewhere", Digest: "three", Clusters: []string{"us"}}, at(4))
	if !proto.Equal(r.current(), polled) || !proto.Equal(pushes.Find(r.Merge(r.common, r.own), "echo", "eu"), polled) {
		t.Errorf("a delivery of what the poll has found is no repeat: %v", r.Merge(r.common, r.own))
	}

	r.poll("four", at(60)) // The planner's clock is ahead of the gateway's.
	r.deliver(&pb.Push{Id: "last", Digest: "five"}, at(6))
	taken := r.current()
	if taken.GetId() != "last" || !taken.GetReceived().AsTime().After(at(60)) || !pushes.TakenAt(taken).Equal(at(6)) {
		t.Errorf("a later delivery is not the current push: %v", taken)
	}
	r.poll("five", at(61))
	if pushes.Key(r.current()) != pushes.Key(taken) {
		t.Errorf("once it is stored, %v is %v", taken, r.current())
	}

	var own []string
	for _, push := range pushes.Own(r.own) {
		own = append(own, push.GetDigest()+" "+push.GetNamespace())
	}
	if !slices.Equal(own, []string{"two shop", "four shop"}) || len(pushes.Own(r.common)) != 4 {
		t.Errorf("the namespace's own pushes are %q", own)
	}
}

func TestANamespaceReviewsALateDeliveryWhateverComesOfSextonsOwnLookUp(t *testing.T) {
	r := &records{Record: pushes.Record{Image: "reg.test/web:dev", Cluster: "eu", Namespace: "shop"}}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r.deliver(&pb.Push{Id: "first", Digest: "one"}, now)
	r.deliver(&pb.Push{Id: "late", Digest: "two", Dated: timestamppb.New(now.Add(-time.Hour))}, now.Add(time.Hour))
	unreviewed, before := r.common, r.Merge(r.common, nil)
	found := &pb.LookUp{After: pushes.Newest(before), Time: timestamppb.New(now.Add(2 * time.Hour)), Problem: "it is refused"}
	r.common = pushes.ReviewLate(r.common, r.common.GetLate(), found)

	merged := r.Merge(r.common, nil)
	r.KeepLate(before, merged)
	found.Digest, found.Problem = "two", ""
	r.own = pushes.ReviewLate(merged, before.GetLate(), found)
	if r.current().GetId() != "late" || r.Merge(unreviewed, r.own).GetLate() != nil {
		t.Errorf("the namespace has %v", r.own)
	}
}
