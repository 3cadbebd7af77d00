package anchor_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	ownerKey = "Release.example.com"
	spec     = `{grace: 1m, anchor: {nameSuffix: -anchor, uidKey: uid},
		owner: {cluster: hub, apiVersion: example.com/v1, kind: Release, nameLabel: release, clustersPath: .spec.clusters}}`
)

// world has a live owner in the cluster hub, and its anchor in the cluster c.
type world struct {
	*jobtest.Cluster
	hub           *jobtest.Cluster
	rule          *anchor.Rule
	owner, anchor *pb.Object
}

func newWorld(t *testing.T) *world {
	w := &world{Cluster: jobtest.New(t)}
	w.hub = w.Join("hub")
	w.rule = anchor.Compile(w.Rule(anchor.RuleKind, "anchors", spec))
	w.owner = w.hub.Object("example.com/v1", "Release", "a", "web")
	w.anchor = w.Object("v1", "ConfigMap", "a", "web-anchor")
	w.list(&pb.Field{Items: []string{"other", "c"}})
	w.anchor.Labels = map[string]string{"release": "web"}
	w.point(&pb.Field{Text: w.owner.GetRef().GetUid()})
	w.Settle()
	return w
}

// list sets the owner's list of clusters.
func (w *world) list(clusters *pb.Field) {
	w.owner.Fields = map[string]*pb.Field{w.rule.ClusterList.Key: clusters}
	w.owner.FieldsVersion = w.owner.GetResourceVersion()
	w.Put(w.owner)
}

// point sets the UID that the anchor names.
func (w *world) point(uid *pb.Field) {
	w.anchor.Fields = map[string]*pb.Field{w.rule.UID.Key: uid}
	w.anchor.FieldsVersion = w.anchor.GetResourceVersion()
	w.Put(w.anchor)
}

// label sets the name of the owner that the anchor names.
func (w *world) label(name string) {
	w.anchor.Labels["release"] = name
	w.Put(w.anchor)
}

func (w *world) report() *pb.RuleReport { return w.View().Reports[w.rule.Ref.GetUid()] }

func TestWhichAnchorsGo(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		// reason is that of the delete, and kept that of a report.
		reason, kept string
	}{
		"its owner lives": {change: func(*world) {}},
		"it is being deleted": {change: func(w *world) {
			w.owner.Deleting = true
			w.Put(w.owner)
		}},
		"it is gone": {change: func(w *world) { w.Remove(w.owner) }, reason: ledger.OwnerGone},
		"it is replaced": {change: func(w *world) {
			w.Put(w.hub.Object("example.com/v1", "Release", "a", "web"))
			w.Remove(w.owner)
		}, reason: ledger.OwnerReplaced},
		"a namesake is in another namespace or cluster": {change: func(w *world) {
			w.Remove(w.owner)
			w.Put(w.hub.Object("example.com/v1", "Release", "b", "web"), w.Object("example.com/v1", "Release", "a", "web"))
		}, reason: ledger.OwnerGone},
		"the cluster is dropped": {change: func(w *world) { w.list(&pb.Field{Items: []string{"other"}}) }, reason: ledger.ClusterNotListed},
		"the list is empty":      {change: func(w *world) { w.list(&pb.Field{}) }, reason: ledger.ClusterNotListed},
		"the list is missing":    {change: func(w *world) { w.list(&pb.Field{Missing: true}) }, kept: ledger.OwnerUnknown},
		"the list is malformed":  {change: func(w *world) { w.list(&pb.Field{Problem: "a string"}) }, kept: ledger.OwnerUnknown},
		"the anchor has no UID":  {change: func(w *world) { w.point(&pb.Field{}) }, kept: ledger.InvalidAnchor},
		"its UID is garbled":     {change: func(w *world) { w.point(&pb.Field{Text: "<no value>"}) }, kept: ledger.InvalidAnchor},
		"its label is another's": {change: func(w *world) { w.label("db") }, kept: ledger.InvalidAnchor},
		"its label is empty":     {change: func(w *world) { w.label("") }, kept: ledger.InvalidAnchor},
		"it only shares a label": {change: func(w *world) {
			w.anchor.Labels["release"] = "db"
			w.point(&pb.Field{Missing: true})
		}},
		"the owner's CRD is gone": {change: func(w *world) {
			w.Remove(w.owner)
			w.hub.Kind(ownerKey, func(s *pb.KindState) { s.NotInstalled = true })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.change(w)
			w.Pass(time.Minute - time.Millisecond)
			w.Expect()
			w.Pass(time.Millisecond)
			switch {
			case c.reason != "":
				if commands := w.Commands(); len(commands) != 1 || commands[0].GetReason() != c.reason {
					t.Errorf("the commands are %v", commands)
				}
			case c.kept != "":
				w.Expect()
				w.ExpectLedger("delete web-anchor skipped " + c.kept)
			default:
				w.Expect()
				w.ExpectLedger()
			}
		})
	}
}

func TestUnknownIsNotGone(t *testing.T) {
	synced := func(w *world) {
		w.hub.Kind(ownerKey, func(s *pb.KindState) { s.Synced, s.Problem = timestamppb.New(w.Now), "" })
	}
	forbidden := func(w *world) {
		w.hub.Kind(ownerKey, func(s *pb.KindState) { s.Synced, s.Problem = nil, "forbidden" })
	}
	for name, c := range map[string]struct{ lose, regain func(*world) }{
		"the watcher is silent":   {func(w *world) { w.hub.Hear(view.Silent) }, func(w *world) { w.hub.Hear(view.Heard) }},
		"it is starting":          {func(w *world) { w.Apply(&pb.Term{Cluster: "hub", Service: "watcher"}) }, synced},
		"it cannot list the kind": {forbidden, synced},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Remove(w.owner)
			w.Pass(30 * time.Second)
			c.lose(w)
			w.Pass(time.Hour)
			w.Expect()
			c.regain(w)
			w.Pass(30*time.Second - time.Millisecond) // The grace has stood still.
			w.Expect()
			w.Pass(time.Millisecond)
			w.Expect("delete web-anchor")
		})
	}
}

func TestTheGraceStartsAgain(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"the cluster is listed for a moment": func(w *world) {
			w.list(&pb.Field{Items: []string{"c"}})
			w.list(&pb.Field{})
		},
		"a live read finds the owner": func(w *world) {
			w.Pass(30 * time.Second)
			w.Answer(w.Commands()[0], ledger.Skipped, pb.Outcome_RESOLUTION_UNSPECIFIED)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.list(&pb.Field{})
			w.Pass(30 * time.Second)
			interrupt(w)
			w.Pass(time.Minute - time.Millisecond)
			w.Expect()
			w.Pass(time.Millisecond)
			w.Expect("delete web-anchor")
		})
	}
}

func TestARuleWaitsForApprovalOnceItsOwnersClusterWasForgotten(t *testing.T) {
	w := newWorld(t)
	for range 2 {
		w.Now = w.Now.Add(time.Hour)
		w.Apply(&pb.Identity{Cluster: "hub", Uid: "another", Forgotten: timestamppb.New(w.Now), Rejoined: timestamppb.New(w.Now)})
		w.Remove(w.owner)
		w.Pass(time.Hour)
		w.Expect()
		if w.report().GetHeldReason() != ledger.ClusterReplaced {
			t.Fatalf("the report is %v", w.report())
		}
		w.RuleOnAll(pb.Ruling_KIND_APPROVED)
		w.Expect("delete web-anchor")
		if w.report().GetHeldReason() != "" {
			t.Fatalf("the report is %v", w.report())
		}
		w.Put(w.owner)
		w.Expect()
	}
}

func TestUnderASecondNameAClusterDeletesNothingUnasked(t *testing.T) {
	w := newWorld(t)
	w.Join("former")
	w.Apply(&pb.Identity{Cluster: "former", Uid: "same", Rejoined: timestamppb.New(w.Now)})
	w.Apply(&pb.Identity{Cluster: "c", Uid: "same", Rejoined: timestamppb.New(w.Now.Add(time.Second))})
	w.list(&pb.Field{Items: []string{"former"}})
	w.Pass(time.Hour)
	w.ExpectLedger("delete web-anchor held ClusterRenamed")
	w.Apply(&pb.Identity{Cluster: "former", Forgotten: timestamppb.New(w.Now)})
	w.Expect("delete web-anchor")
}
