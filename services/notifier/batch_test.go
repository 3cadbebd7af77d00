package notifier

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// held returns the entries of a brake's hold.
func held(namespace string, count int) (entries []*pb.Entry) {
	for i := range count {
		name := fmt.Sprint("job-", i)
		entries = append(entries, &pb.Entry{
			Id: ledger.ID(namespace, name), Cluster: "eu", Rule: "old", Rules: []string{"ExpiryRule/old"}, Cause: name,
			Target: &pb.Ref{ApiVersion: "batch/v1", Kind: "Job", Namespace: namespace, Name: name, Uid: name},
			Action: ledger.Delete, Result: ledger.Held, Reason: ledger.Brake, Message: "the rule would pass its brake",
		})
	}
	return entries
}

// pushed returns an entry of a push. verdict is as in "refresh done Refreshed".
func pushed(push, workload, verdict string) *pb.Entry {
	words := strings.Fields(verdict)
	return &pb.Entry{
		Id: ledger.ID(push, workload, verdict), Cluster: "eu", Cause: push, Pushed: timestamppb.New(noon),
		Target: &pb.Ref{ApiVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: workload, Uid: workload},
		Action: words[0], Result: words[1], Reason: words[2], Message: "because",
	}
}

const rolled, refreshedWell, stalled = "rollout done ImagePushed", "refresh done Refreshed", "refresh failed Stalled"

func channelWith(t *testing.T, fields string) *channel {
	t.Helper()
	channels, err := parseChannels([]byte("channels: [{name: ops, url: 'https://example.com', " + fields + "}]"))
	must(t, err)
	return channels[0]
}

// timed is an entry, and the second at which it was stored.
type timed struct {
	second float64
	entry  *pb.Entry
}

// spread stores entries at even intervals.
func spread(first, interval float64, entries []*pb.Entry) (all []timed) {
	for i, entry := range entries {
		all = append(all, timed{first + float64(i)*interval, entry})
	}
	return all
}

// messagesOf returns the messages that a channel gets for a ledger.
func messagesOf(c *channel, stored []timed) (messages []*message) {
	b := newBatch(c, usualPace)
	for _, next := range append(stored, timed{1e6, &pb.Entry{}}) {
		at := noon.Add(time.Duration(next.second * float64(time.Second)))
		if b.hasEndedBy(at) {
			for _, g := range b.groups {
				messages = append(messages, compose(c.name, g, "https://sexton.example.com/"))
			}
			b = newBatch(c, usualPace)
		}
		b.add(bus.Event{Data: next.entry}, at)
	}
	return messages
}

func TestWhatGoesIntoOneMessage(t *testing.T) {
	oneByOne := []timed{
		{0, pushed("p", "a", rolled)}, {70, pushed("p", "a", refreshedWell)},
		{71, pushed("p", "b", rolled)}, {200, pushed("p", "b", refreshedWell)},
	}
	var manyPushes []*pb.Entry
	for i := range 1000 {
		manyPushes = append(manyPushes, pushed(fmt.Sprint(i), "a", stalled))
	}
	for name, row := range map[string]struct {
		fields string
		stored []timed
		counts []int32
	}{
		"a hold":                 {"", spread(0, 0.01, held("shop", 300)), []int32{300}},
		"a hold that grows":      {"", spread(0, 4, held("shop", 10)), []int32{10}},
		"two holds":              {"", spread(0, 5, held("shop", 2)), []int32{1, 1}},
		"a trickle":              {"", spread(0, 4, held("shop", 20)), []int32{16, 4}},
		"a burst in a trickle":   {"", append(spread(0, 4, held("a", 15)), spread(59, 0.01, held("b", 300))...), []int32{315}},
		"a flood without end":    {"", spread(0, 0.5, held("shop", 300)), []int32{240, 60}},
		"a flood beyond a batch": {"", spread(0, 0, held("shop", bus.MaxUnacknowledged+1)), []int32{bus.MaxUnacknowledged, 1}},
		"a push that goes well":  {"", oneByOne, nil},
		"a slow push":            {"events: [done]", oneByOne, []int32{4}},
		"only its ends":          {"events: [Refreshed]", oneByOne, []int32{2}},
		"two pushes":             {"events: [done]", []timed{{0, pushed("p", "a", rolled)}, {0, pushed("q", "b", rolled)}}, []int32{1, 1}},
		"a rollout without end":  {"events: [done]", []timed{oneByOne[0], {600, pushed("p", "a", refreshedWell)}}, []int32{1, 1}},
		"a stall waits for no rollout": {
			"events: ['*']", []timed{oneByOne[0], {1, pushed("p", "b", stalled)}, {6, pushed("p", "a", refreshedWell)}}, []int32{2, 1},
		},
		"too many groups": {"", spread(0, 0, manyPushes), append(slices.Repeat([]int32{1}, maxGroups), 1000-maxGroups)},
		"one team's part": {"namespaces: [a]", spread(0, 0, append(held("b", 7), held("a", 2)...)), []int32{2}},
	} {
		var counts []int32
		for _, m := range messagesOf(channelWith(t, row.fields), row.stored) {
			counts = append(counts, m.GetCount())
			if len(m.GetEntries()) != min(20, int(m.GetCount())) {
				t.Errorf("%s: a message of %d has %d entries", name, m.GetCount(), len(m.GetEntries()))
			}
		}
		if !slices.Equal(counts, row.counts) {
			t.Errorf("%s: the messages count %v, want %v", name, counts, row.counts)
		}
	}
}

func TestAnIDStandsForJustItsEntries(t *testing.T) {
	idOf := func(count int) string { return messagesOf(channelWith(t, ""), spread(0, 0, held("shop", count)))[0].id }
	if first := idOf(30); idOf(30) != first || idOf(31) == first {
		t.Errorf("the ids are %s, %s and %s", first, idOf(30), idOf(31))
	}
}

func TestWhichEntriesAChannelGets(t *testing.T) {
	hold, named := held("team-a-web", 1)[0], held("team-b", 1)[0]
	named.Notify = []string{"ops", "other"}
	expiring := &pb.Entry{
		Cluster: "us", Target: &pb.Ref{ApiVersion: "v1", Kind: "Namespace", Name: "team-a-1"},
		Result: ledger.Waiting, Reason: ledger.Expiring,
	}
	entries := map[string]*pb.Entry{
		"hold": hold, "named": named, "expiring": expiring, "done": pushed("p", "a", refreshedWell),
		"damage": {Action: ledger.Pause, Result: ledger.Done, Reason: ledger.StoreDamaged},
	}
	for fields, want := range map[string]string{
		"":                                 "damage expiring hold named",
		"namespaces: ['*']":                "damage expiring hold named",
		"namespaces: [team-a-*]":           "expiring hold named",
		"namespaces: []":                   "named",
		"clusters: []":                     "named",
		"clusters: [us]":                   "expiring named",
		"rules: [old]":                     "hold named",
		"rules: [ExpiryRule/old]":          "hold named",
		"rules: [old], clusters: [us]":     "named",
		"events: [Done]":                   "damage done",
		"events: [failed, Expiring]":       "expiring",
		"events: ['*'], namespaces: [sh*]": "done named",
	} {
		var got []string
		for name, entry := range entries {
			if messages := messagesOf(channelWith(t, fields), []timed{{0, entry}}); len(messages) > 0 {
				got = append(got, name)
				if strings.Contains(messages[0].String(), "other") {
					t.Errorf("%s: it learns of another channel: %v", fields, messages[0])
				}
			}
		}
		slices.Sort(got)
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestATeamsChannelLearnsNothingOfOtherNamespaces(t *testing.T) {
	entry := held("shop", 1)[0]
	entry.Notify, entry.Reason, entry.Message = []string{"ops"}, ledger.AwaitingStage, "it waits for Deployment bank/web and 7 more"
	for fields, learns := range map[string]bool{
		"": true, "namespaces: [shop, bank]": true, "namespaces: [shop]": false, "namespaces: []": false,
	} {
		m := messagesOf(channelWith(t, fields), []timed{{0, entry}})[0]
		if text := m.String(); strings.Contains(text, "bank") != learns || strings.Contains(text, "7 more") != learns {
			t.Errorf("%s: it gets %s", fields, text)
		}
	}
}

func TestAMessageSaysWhatHappenedAndWhatToDo(t *testing.T) {
	edited := func(edit func(*pb.Entry)) []*pb.Entry {
		entry := held("shop", 1)[0]
		entry.Id, entry.Message = "1f", "because"
		edit(entry)
		return []*pb.Entry{entry}
	}
	const queue = "sexton queue --rule ExpiryRule/old -n shop --cluster eu"
	const whyJob = "why?apiVersion=batch%2Fv1&cluster=eu&kind=Job&name=job-0&namespace=shop"
	for _, row := range []struct {
		entries                 []*pb.Entry
		summary, commands, page string
	}{{
		held("shop", 300),
		"delete held (BrakeEngaged) for Job shop/job-0 and 299 more in cluster eu, under ExpiryRule/old: the rule would pass its brake",
		queue + "\nsexton approve --rule ExpiryRule/old -n shop --cluster eu --held-for BrakeEngaged --expect 300", "attention",
	}, {
		append(held("a", 1), held("b", 1)...), "for Job a/job-0 and 1 more",
		"sexton queue --rule ExpiryRule/old --cluster eu\nsexton approve --held " + ledger.ID("a", "job-0") + " " + ledger.ID("b", "job-0"),
		"attention",
	}, {
		edited(func(e *pb.Entry) { e.Reason = ledger.AwaitingStage }), "held (AwaitingStage)", queue, "attention",
	}, {
		edited(func(e *pb.Entry) { e.Reason, e.Attempts = ledger.ProtectedContents, 1 }), "held (ProtectedContents)",
		queue + "\nsexton approve --held 1f", "attention",
	}, {
		edited(func(e *pb.Entry) { e.Reason, e.Attempts, e.Owner = ledger.ProtectedContents, 1, &pb.Ref{Name: "stack"} }),
		"held (ProtectedContents)", queue, "attention",
	}, {
		edited(func(e *pb.Entry) { e.Reason = ledger.ClusterReplaced }), "held (ClusterReplaced)",
		queue + "\nsexton approve --rule ExpiryRule/old --cluster eu --held-for ClusterReplaced --expect 1", "attention",
	}, {
		[]*pb.Entry{pushed("p", "a", rolled), pushed("p", "a", refreshedWell), pushed("p", "b", stalled), pushed("p", "c", stalled)},
		"refresh failed (Stalled) for Deployment shop/b and 1 more in cluster eu: because; also refresh done (Refreshed) for",
		"sexton why deployment.apps/b -n shop --cluster eu\nsexton log -n shop --cluster eu", "ledger?namespace=shop&text=p",
	}, {
		edited(func(e *pb.Entry) { e.Result, e.Reason, e.Undoable = ledger.Done, ledger.Expired, true }), "delete done (Expired)",
		"sexton why job.batch/job-0 -n shop --cluster eu\nsexton undo 1f", whyJob,
	}, {
		edited(func(e *pb.Entry) { e.Result, e.Reason, e.Attempts = ledger.Failed, ledger.Forbidden, 10 }), "delete failed (Forbidden)",
		"sexton dead list --cluster eu", "attention",
	}, {
		edited(func(e *pb.Entry) { e.Reason = ledger.Paused }), "held (Paused)", "sexton status --cluster eu", "overview",
	}, {
		[]*pb.Entry{{Action: ledger.Pause, Result: ledger.Done, Reason: ledger.StoreDamaged, Message: "a\nb"}},
		"pause done (StoreDamaged): a b", "sexton status", "overview",
	}, {
		edited(func(e *pb.Entry) { e.Cluster = "eu $(id)" }), "in cluster eu $(id)", "sexton approve --held 1f", "attention",
	}, {
		edited(func(e *pb.Entry) { e.Cluster, e.Reason = "eu $(id)", ledger.Paused }), "in cluster eu $(id)", "sexton log", "overview",
	}, {
		edited(func(e *pb.Entry) { e.Cluster, e.Rules = "admin@arn:aws:eks/x_1", nil }), "admin@arn:aws:eks/x_1: because",
		"sexton queue -n shop --cluster admin@arn:aws:eks/x_1\nsexton approve --held 1f", "attention",
	}} {
		m := messagesOf(channelWith(t, "events: ['*']"), spread(0, 0, row.entries))[0]
		hasPage := strings.HasSuffix(m.GetLink(), "/#"+row.page)
		if !strings.Contains(m.GetSummary(), row.summary) || m.commandText() != row.commands || !hasPage {
			t.Errorf("got\n%s\n%s\n%s\nwant\n%s\n%s\n%s", m.GetSummary(), m.commandText(), m.GetLink(), row.summary, row.commands, row.page)
		}
	}
}

func TestAPauseOfEverythingIsNotCountedUnderAnothersPause(t *testing.T) {
	pause := func(what string) *pb.Entry {
		return &pb.Entry{Id: what, Action: ledger.Pause, Result: ledger.Done, Reason: ledger.Paused, Message: "root paused " + what}
	}
	all := messagesOf(channelWith(t, "events: [Paused]"), spread(0, 0, []*pb.Entry{pause("namespace a"), pause("everything")}))
	if len(all) != 2 || !strings.Contains(all[1].GetSummary(), "everything") {
		t.Errorf("got %v", all)
	}
}
