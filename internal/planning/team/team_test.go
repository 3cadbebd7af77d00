package team

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var shop = Filter{Namespaces: namespaces.Set{"shop-*"}, Clusters: []string{"eu"}, Rules: map[string][]string{"ExpiryRule/ours": {"eu"}}}

func pod(namespace string) *pb.Ref {
	return &pb.Ref{ApiVersion: "v1", Kind: "Pod", Namespace: namespace, Name: "web"}
}

func TestAMessageNamesNothingOfOthers(t *testing.T) {
	for _, row := range []struct{ reason, message, want string }{
		{ledger.InUse, "it is used by RoleBinding bank/x and 3 more.", "it is used by an object elsewhere."},
		{ledger.InUse, "it is used by Pod shop-1/web.1 and 3 more", "it is used by Pod shop-1/web.1 and 3 more"},
		{ledger.AwaitingDeletion, "held by Namespace bank: it waits", "held by an object elsewhere"},
		{ledger.Paused, "held by ConfigMap bank/x: namespace bank is annotated sexton.dev/paused", "held by an object elsewhere"},
		{ledger.AwaitingDeletion, "held by Namespace in: it waits", "held by an object elsewhere"},
		{ledger.InUse, "it is used by Namespace is and 2 more", "it is used by an object elsewhere"},
		{ledger.RejectedByOperator, "ada rejected it (see PR web/1: keep)", "ada rejected it (see PR web/1: keep)"},
		{"", "the log lacks v1 Namespace in cluster eu", "the log lacks v1 Namespace in cluster eu"},
		{ledger.Expired, "Namespace shop-1 is over, says ExpiryRule/ours", "Namespace shop-1 is over, says ExpiryRule/ours"},
		{ledger.OwnerGone, "its owner App bank/a:b in cluster us.1 is gone", "its owner an object elsewhere in another cluster is gone"},
		{ledger.OwnerGone, "it is gone in cluster eu.", "it is gone in cluster eu."},
		{ledger.AwaitingStage, "Deployment shop-1/web has yet to be ready on it", "Deployment shop-1/web has yet to be ready on it"},
		{
			ledger.AwaitingStage, "it has failed in Deployment bank/web: pod web-1 crashes",
			"it waits for a stage elsewhere; `sexton approve` lets it go without that",
		},
		{ledger.RuleNotReady, `spec.namespaces: "bank-[" is no glob`, "its rule is not ready; " + askThePlatform},
		{ledger.StoreDamaged, "40 pushes are lost", storeHold},
	} {
		if got := shop.Message(row.reason, row.message); got != row.want {
			t.Errorf("%q reads %q, want %q", row.message, got, row.want)
		}
		if got := (Filter{}).Message(row.reason, row.message); got != row.message {
			t.Errorf("for no team, %q reads %q", row.message, got)
		}
	}
}

func TestEveryDescriptionOfAnothersObjectIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ref := &pb.Ref{
			Kind:      rapid.StringMatching(`[A-Z][A-Za-z0-9]{0,8}`).Draw(t, "kind"),
			Namespace: rapid.StringMatching(`bank[a-z0-9-]{0,5}`).Draw(t, "namespace"),
			Name:      rapid.StringMatching(`[a-z0-9.:_-]{0,5}secret`).Draw(t, "name"),
		}
		text := rapid.SampledFrom([]string{"", "by ", "("}).Draw(t, "before") + ledger.Describe(ref) +
			rapid.SampledFrom([]string{"", ".", ": x", "; x", ", x", ")", " x"}).Draw(t, "after")
		if got := shop.Text(text); strings.Contains(got, "bank") || strings.Contains(got, "secret") {
			t.Fatalf("%q reads %q", text, got)
		}
	})
}

func TestWhichEntriesAreATeams(t *testing.T) {
	pause := func(cluster string, rules []string, set ...string) *pb.Entry {
		message := "paused " + strings.Join(set, ", ")
		return &pb.Entry{Action: ledger.Pause, Cluster: cluster, Rules: rules, Namespaces: set, Message: message}
	}
	for name, row := range map[string]struct {
		entry *pb.Entry
		isOwn bool
	}{
		"its pod":                 {&pb.Entry{Cluster: "eu", Target: pod("shop-1"), Owner: pod("bank"), Workload: pod("bank")}, true},
		"its Namespace":           {&pb.Entry{Cluster: "eu", Target: &pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "shop-1"}}, true},
		"another's pod":           {&pb.Entry{Cluster: "eu", Target: pod("bank"), Owner: pod("shop-1")}, false},
		"a namesake elsewhere":    {&pb.Entry{Cluster: "us", Target: pod("shop-1")}, false},
		"a backup":                {&pb.Entry{Action: ledger.Backup}, false},
		"a push for all":          {&pb.Entry{Action: ledger.Notify}, false},
		"its push":                {&pb.Entry{Action: ledger.Notify, Namespaces: []string{"shop-1"}}, true},
		"a pause of all":          {pause("", nil), true},
		"a pause of its rule":     {pause("", []string{"ExpiryRule/ours"}), true},
		"a pause of another rule": {pause("", []string{"ExpiryRule/theirs"}), false},
		"a pause elsewhere":       {pause("us", nil), false},
		"a pause of another team": {pause("", nil, "bank"), false},
		"a pause of both":         {pause("", nil, "bank", "shop-1"), true},
	} {
		stored := proto.CloneOf(row.entry)
		got := shop.Entry(row.entry)
		if (got != nil) != row.isOwn || strings.Contains(prototext.Format(got), "bank") || !proto.Equal(stored, row.entry) {
			t.Errorf("%s: %v has become %v, and reads %v", name, stored, row.entry, got)
		}
	}
}

func TestAPauseIsCutDownToTheTeamsNamespaces(t *testing.T) {
	for _, row := range []struct{ paused, want []string }{
		{[]string{"*"}, []string{"shop-*"}},
		{[]string{"bank", "shop-1"}, []string{"shop-1"}},
		{[]string{"*-prod", "bank-*"}, []string{"*-prod"}},
		{nil, nil},
	} {
		got := shop.Pauses([]*pb.Pause{{Namespaces: row.paused}})
		if len(got) != 1 || !slices.Equal(got[0].GetNamespaces(), row.want) {
			t.Errorf("%q reads %v, want %q", row.paused, got, row.want)
		}
	}
}

func TestAnOperatorsReasonIsLeftAsItIs(t *testing.T) {
	const note = "see PR web/123"
	entry := &pb.Entry{Cluster: "eu", Target: pod("shop-1"), Note: note, Message: "shop approved this delete" + ledger.Because(note)}
	if got := shop.Entry(entry); !proto.Equal(got, entry) {
		t.Errorf("got %v", got)
	}
}
