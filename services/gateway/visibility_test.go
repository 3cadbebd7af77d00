package gateway_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/reap"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// apiMethods returns the methods of all of the API's services, by name.
func apiMethods() map[string]protoreflect.MethodDescriptor {
	all := map[string]protoreflect.MethodDescriptor{}
	services := pb.File_sexton_v1_api_proto.Services()
	for i := range services.Len() {
		methods := services.Get(i).Methods()
		for j := range methods.Len() {
			all[string(methods.Get(j).Name())] = methods.Get(j)
		}
	}
	return all
}

func routeOf(method protoreflect.MethodDescriptor) string {
	return fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())
}

// call returns the answer of a method, in JSON, to the holder of a secret.
func (s *server) call(secret string, method protoreflect.MethodDescriptor, body string) string {
	contentType := "application/json"
	if method.IsStreamingServer() {
		// A stream's message begins with a byte of flags, and four of length.
		body = string([]byte{0, 0, 0, byte(len(body) >> 8), byte(len(body))}) + body
		contentType = "application/connect+json"
	}
	request := httptest.NewRequestWithContext(s.Context(), http.MethodPost, routeOf(method), strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + secret}, "Content-Type": {contentType}}
	recorder := httptest.NewRecorder()
	s.handler.ServeHTTP(recorder, request)
	return recorder.Body.String()
}

func (s *server) put(records ...proto.Message) {
	s.Helper()
	for _, record := range records {
		if err := s.bus.Put(s.Context(), bus.Event{Data: record}); err != nil {
			s.Fatal(err)
		}
	}
}

func ruleFact(cluster, kind, name, spec string) *pb.Object {
	return &pb.Object{
		Cluster: cluster, Ref: &pb.Ref{ApiVersion: rules.APIVersion, Kind: kind, Name: name, Uid: cluster + kind + name},
		Detail: &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}},
	}
}

// Everything of the other cluster has "elsewhere" in its name.
func TestNoMethodTellsATokenForOneClusterOfAnother(t *testing.T) {
	s, _ := startWithTokens(t)
	const image = "r.example.com/shop/web:dev"
	methods := apiMethods()
	target := &pb.Ref{ApiVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web"}
	failed := &pb.Entry{Id: "1", Cluster: "elsewhere", Target: target, Result: "failed", Time: timestamppb.Now()}
	s.put(&pb.Cluster{Name: "elsewhere"}, &pb.Identity{Cluster: "elsewhere", Uid: "other"},
		ruleFact("elsewhere", reap.RuleKind, "only-elsewhere", "{}"), ruleFact("elsewhere", expiry.RuleKind, "shared", "{}"),
		ruleFact("elsewhere", anchor.RuleKind, "from-elsewhere", `{"owner": {"apiVersion": "v1", "kind": "Pod", "cluster": "staging"}}`),
		&pb.RuleReport{Cluster: "elsewhere", Rule: &pb.RuleRef{Kind: reap.RuleKind, Name: "only-elsewhere", Uid: "1"}},
		failed, &pb.Outcome{Id: "1", Cluster: "elsewhere", Entry: failed}, &pb.Entry{Id: "2", Action: "decode", Message: "from elsewhere"})
	for _, scope := range []string{`{"cluster": "elsewhere"}`, `{"rule": "only-elsewhere"}`, `{"cluster": "elsewhere", "rule": "shared"}`} {
		if got := s.call("admin-secret", methods["SetPause"], `{"paused": true, "scope": `+scope+`}`); !strings.Contains(got, `"pauses"`) {
			t.Fatal(got)
		}
	}
	s.post("/v1/images", `{"image": "`+image+`", "id": "both", "clusters": ["staging", "elsewhere"]}`, "Authorization: Bearer admin-secret")
	s.call("admin-secret", methods["RecordPush"], `{"image": "`+image+`", "pushId": "both"}`)
	s.await("the history", func() bool {
		return strings.Contains(s.call("admin-secret", methods["ListPushes"], "{}"), "elsewhere")
	})

	walk := func() {
		const fields = `"image": "` + image + `", "pushId": "both", "uid": "1", "clusterUid": "other", "unpinned": true, "kind": "pod", ` +
			`"object": {"apiVersion": "v1", "kind": "Pod", "namespace": "shop", "name": "web"}`
		for _, name := range slices.Sorted(maps.Keys(methods)) {
			for _, more := range []string{
				`"id": "1"`, `"paused": true`, `"rule": "shared", "name": "web", "scope": {"rule": "shared"}`,
				`"cluster": "staging", "all": true, "resolution": "RESOLUTION_DROP", "scope": {"cluster": "staging"}`,
			} {
				got := s.call("staging-secret", methods[name], fmt.Sprintf("{%s, %s}", fields, more))
				if strings.Contains(got, "elsewhere") {
					t.Errorf("%s with %s: %s", name, more, got)
				}
			}
		}
	}
	walk() // No watcher has reported the token's own cluster yet.

	s.put(&pb.Cluster{Name: "staging"}, ruleFact("staging", reap.RuleKind, "shared", "{}"))
	watcher := s.connect(services.Watcher)
	go func() { // The watcher answers that it lacks every right.
		_ = watcher.ServeQueries(t.Context(), "staging", func(_ context.Context, query *pb.ServiceQuery) (*pb.ServiceAnswer, error) {
			return &pb.ServiceAnswer{Access: &pb.AccessAnswer{Missing: query.GetAccess().GetRights()}}, nil
		})
	}()
	s.await("the other cluster's rule to need a right", func() bool {
		return strings.Contains(s.call("admin-secret", methods["Doctor"], `{"cluster": "staging"}`), "from-elsewhere of elsewhere")
	})
	walk()
	if got := s.call("admin-secret", methods["Status"], "{}"); strings.Count(got, `"actor"`) != 3 {
		t.Errorf("the other cluster's pauses have changed: %s", got)
	}
}
