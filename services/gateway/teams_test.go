package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// startForShop has the tokens of tokensYAML, and shop-secret for the namespace shop.
func startForShop(t *testing.T) *server {
	t.Helper()
	s, _ := startWithTokensOf(t, tokensYAML+"  - {name: shop, token: shop-secret, scope: admin, namespaces: [shop]}\n")
	s.put(&pb.Cluster{Name: "eu"}, &pb.Object{Cluster: "eu", Ref: &pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "shop", Uid: "shop"}})
	return s
}

func podIn(namespace, name string) *pb.Ref {
	return &pb.Ref{ApiVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, Uid: namespace + name}
}

func TestATeamCountsAndAnswersOnlyItsOwnDeadLetters(t *testing.T) {
	s := startForShop(t)
	for _, namespace := range []string{"shop", "bank", ""} {
		failed := &pb.Entry{Id: "in-" + namespace, Cluster: "eu", Target: podIn(namespace, "web"), Result: ledger.Failed}
		s.put(&pb.Outcome{Id: failed.GetId(), Cluster: "eu", Entry: failed})
	}
	const drop = `"resolution": "RESOLUTION_DROP"`
	if got := strings.ReplaceAll(s.call("shop-secret", apiMethods()["Status"], "{}"), " ", ""); !strings.Contains(got, `"deadLetters":1`) {
		t.Errorf("the status is %s", got)
	}
	s.expectAnswer("shop-secret", "ResolveDead", `{"id": "in-bank", `+drop+`}`, "there is no dead letter")
	s.expectAnswer("shop-secret", "ResolveDead", `{"all": true, `+drop+`}`, `["in-shop"]`)
	if got := s.call("shop-secret", apiMethods()["ListDead"], "{}"); strings.Contains(got, "in-") {
		t.Errorf("the team is left with %s", got)
	}
	s.expectAnswer("admin-secret", "ListDead", "{}", "in-bank")
	s.expectAnswer("shop-secret", "Backup", "{}", "permission_denied")
	s.expectAnswer("shop-secret", "ForgetCluster", `{"name": "eu"}`, "permission_denied")
}

func TestATeamsPagesAreFullAndTheirCursorCountsNothing(t *testing.T) {
	s := startForShop(t)
	for i := range 130 {
		for _, namespace := range []string{"shop", "bank"} {
			s.put(&pb.Entry{Id: fmt.Sprint(namespace, i), Cluster: "eu", Target: podIn(namespace, fmt.Sprint(i))})
		}
	}
	seen := map[string]bool{}
	for page := (&pb.SearchResponse{}); len(seen) == 0 || page.GetBefore() > 0; {
		answer := s.call("shop-secret", apiMethods()["Search"], fmt.Sprintf(`{"before": "%d"}`, page.GetBefore()))
		if err := protojson.Unmarshal([]byte(answer), page); err != nil || strings.Contains(answer, "bank") {
			t.Fatal(answer)
		}
		if before := page.GetBefore(); before > 0 && before < 1000 {
			t.Fatalf("the cursor %d is a sequence of the ledger", before)
		}
		for _, entry := range page.GetEntries() {
			seen[entry.GetId()] = true
		}
	}
	if newest := s.call("shop-secret", apiMethods()["Log"], `{"limit": 3}`); len(seen) != 130 || strings.Count(newest, `"id"`) != 3 {
		t.Errorf("the pages have %d entries, and the newest 3 are %s", len(seen), newest)
	}
}

func TestATeamCannotApproveAnInventoryThatMayReachOtherNamespaces(t *testing.T) {
	s := startForShop(t)
	for name, label := range map[string]string{"near": "", "far": "owner"} {
		spec := `{"mode": "Approve", "owner": {"apiVersion": "v1", "kind": "Pod"}, ` +
			`"inventory": {"path": ".x", "ownerLabel": "` + label + `"}}`
		s.put(ruleFact("eu", finalizer.RuleKind, name, spec), &pb.Case{
			Cluster: "eu", Key: finalizer.CaseKey(podIn("shop", name), "f").Proto(), Subject: podIn("shop", name),
			Progress: &pb.Case_Errand{Errand: &pb.Errand{Action: ledger.Finalize}},
			Standings: []*pb.Standing{
				{Id: name, Ticket: name, Result: ledger.Held, Reason: ledger.AwaitingApproval, Rules: []string{"FinalizerRule/" + name}},
			},
		})
	}
	s.expectAnswer("shop-secret", "Decide", `{"id": "far", "approve": true}`, "takes a token without namespaces")
	s.expectAnswer("shop-secret", "Decide", `{"id": "near", "approve": true}`, `"count"`)
	s.expectAnswer("shop-secret", "Decide", `{"id": "far"}`, `"count"`)
	s.expectAnswer("admin-secret", "Decide", `{"id": "far", "approve": true}`, `"count"`)
}

func TestATeamsWebhookIsNotToldHowOthersSpellItsTag(t *testing.T) {
	s := startForShop(t)
	const cart = "git.example.com/shop/cart:"
	for namespace, tag := range map[string]string{"shop": "Latest", "bank": "LATEST"} {
		s.put(&pb.Case{
			Cluster: "eu", Key: &pb.CaseKey{Job: "refresh", Uid: namespace}, Subject: podIn(namespace, "cart"),
			Progress: &pb.Case_Refresh{Refresh: &pb.Refresh{Tracks: []*pb.Track{{Names: []string{cart + tag}}}}},
		})
	}
	got := s.post("/v1/webhooks/gitea", readSample(t, "gitea/push.json"), "Authorization: Bearer shop-secret")
	s.expectPushes("Gitea", got, pushed{Image: cart + "latest"}, pushed{Image: cart + "Latest"})
}
