package pushes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func digest(n int) string { return fmt.Sprintf("sha256:%064d", n) }

func at(seconds int) string {
	return start.Add(time.Duration(seconds) * time.Second).Format(time.RFC3339)
}

// deliver folds a request into a tag, as the gateway does.
func deliver(t rapid.TB, tag *pb.Tag, request pushes.Request, now time.Time) (*pb.Tag, pushes.Answer) {
	request.Image = "app"
	delivery, err := request.Check()
	if err != nil {
		t.Fatal(err)
	}
	if delivery.Push.Id == "" {
		delivery.Push.Id = "at " + now.String()
	}
	answer := pushes.Accept(tag, delivery, now)
	if answer.Tag != nil {
		tag = answer.Tag
	}
	return tag, answer
}

func TestWhatCountsAsANewPush(t *testing.T) {
	type r = pushes.Request
	d1, d2 := digest(1), digest(2)
	staging, production := []string{"staging"}, []string{"production"}
	for name, c := range map[string]struct {
		requests []r
		want     string
	}{
		"the current digest again":     {[]r{{Digest: d1}, {Digest: d1}, {Digest: d1, ID: "other"}}, "new repeat repeat"},
		"there and back":               {[]r{{Digest: d1}, {Digest: d2}, {Digest: d1}}, "new new new"},
		"no digest":                    {[]r{{}, {}, {ID: "a"}, {ID: "a"}}, "new new new repeat"},
		"a retry after a newer push":   {[]r{{Digest: d1, ID: "a"}, {Digest: d2}, {Digest: d1, ID: "a"}}, "new new repeat"},
		"a job run again under its id": {[]r{{Digest: d1, ID: "a"}, {Digest: d2, ID: "a"}}, "new new"},
		"dated before an undated one":  {[]r{{Digest: d2}, {Digest: d1, Time: at(-1)}}, "new late"},
		"after a date in the future":   {[]r{{Digest: d1, Time: at(3600)}, {Digest: d2, Time: at(1)}}, "new new"},
		"forced, whatever its date":    {[]r{{Digest: d2}, {Digest: d1, Time: at(-20), Force: true}}, "new new"},
		"forced, and its retry": {
			[]r{{Digest: d1}, {Digest: d1, Force: true, ID: "a"}, {Digest: d1, Force: true, ID: "a"}}, "new new repeat",
		},
		"local": {
			[]r{{Digest: d1}, {Digest: d1, Local: true}, {Digest: d1, Local: true}, {Digest: d1}}, "new new new new",
		},
		"a repeat's retry after another": {
			[]r{{Digest: d1}, {Digest: d1, ID: "a"}, {Digest: d2}, {Digest: d1, ID: "a"}}, "new repeat new repeat",
		},
		"dated before the last": {
			[]r{{Digest: d2, Time: at(-10)}, {Digest: d1, Time: at(-20)}, {Digest: d1, Time: at(-5)}}, "new late new",
		},
		"dated before a repeat": {
			[]r{{Digest: d2, Time: at(-30)}, {Digest: d2, Time: at(-10)}, {Digest: d1, Time: at(-20)}}, "new repeat late",
		},
		"promoted cluster by cluster": {
			[]r{{Digest: d1, Clusters: staging, ID: "a"}, {Digest: d1, Clusters: production, ID: "a"}, {Digest: d1}}, "new new new",
		},
		"one cluster has moved on": {
			[]r{
				{Digest: d1}, {Digest: d1, Clusters: staging}, {Digest: d2, Clusters: staging},
				{Digest: d1, Clusters: production}, {Digest: d1},
			},
			"new repeat new repeat new",
		},
	} {
		var (
			tag *pb.Tag
			got []string
		)
		for i, request := range c.requests {
			var answer pushes.Answer
			tag, answer = deliver(t, tag, request, start.Add(time.Duration(i)*time.Second))
			got = append(got, string(answer.Kind))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestAPushThatAFastClockStoredMakesNoOtherLate(t *testing.T) {
	tag, _ := deliver(t, nil, pushes.Request{Digest: digest(1)}, start.Add(time.Hour))
	tag, second := deliver(t, tag, pushes.Request{Digest: digest(2), Time: at(0)}, start)
	_, third := deliver(t, tag, pushes.Request{Digest: digest(3), Time: at(-10)}, start.Add(time.Second))
	if second.Kind != pushes.New || third.Kind != pushes.Late || !pushes.TakenAt(pushes.Current(tag, "")).Equal(start) {
		t.Errorf("the next deliveries were %s and %s, and the tag has %v", second.Kind, third.Kind, tag)
	}
}

func TestTheRegistryConfirmsALateDeliveryOnlyIfTheTagHasMovedAsItSays(t *testing.T) {
	for name, c := range map[string]struct {
		last        pushes.Request
		late, found string
		want        int
	}{
		"it has":                   {pushes.Request{Digest: digest(1)}, digest(2), digest(2), 2},
		"it has, to some digest":   {pushes.Request{Digest: digest(1)}, "", digest(2), 2},
		"it has not":               {pushes.Request{Digest: digest(1)}, "", digest(1), 1},
		"it has moved elsewhere":   {pushes.Request{Digest: digest(1)}, digest(2), digest(3), 1},
		"the registry is silent":   {pushes.Request{Digest: digest(1)}, digest(2), "", 1},
		"the last push was loaded": {pushes.Request{Local: true}, digest(2), digest(2), 1},
	} {
		tag, _ := deliver(t, nil, c.last, start)
		tag, _ = deliver(t, tag, pushes.Request{Digest: c.late, Time: at(-60)}, start.Add(time.Minute))
		found := &pb.LookUp{After: pushes.Newest(tag), Time: timestamppb.New(start.Add(time.Minute)), Digest: c.found}
		if reviewed := pushes.ReviewLate(tag, tag.GetLate(), found); len(reviewed.GetPushes()) != c.want || reviewed.GetLate() != nil {
			t.Errorf("%s: the tag has %v", name, reviewed)
		}
	}
}

func TestADateIsCorrectedOnlyForAClockThatIsPlainlyOff(t *testing.T) {
	cases := map[time.Duration]time.Duration{time.Hour: -time.Minute, -time.Hour: -time.Minute, time.Second: -61 * time.Second}
	for behind, want := range cases {
		sent := start.Add(-behind)
		push := &pb.Push{Dated: timestamppb.New(sent.Add(-time.Minute))}
		pushes.CorrectDate(push, sent, start)
		if got := push.GetDated().AsTime().Sub(start); got != want {
			t.Errorf("a clock that is %s behind gives %s, not %s", behind, got, want)
		}
	}
}

func TestOneIDInTwoClustersIsTwoPushes(t *testing.T) {
	var tag *pb.Tag
	for _, cluster := range []string{"staging", "production"} {
		tag, _ = deliver(t, tag, pushes.Request{ID: "pipeline", Digest: digest(1), Clusters: []string{cluster}}, start)
	}
	if found := pushes.Find(tag, "pipeline", "staging"); found != tag.GetPushes()[0] {
		t.Errorf("found %v", found)
	}
}

func TestATagStaysSmallAndKeepsEachClustersCurrentPush(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tag *pb.Tag
		clusters := []string{"rare", "a", "b"}
		current := map[string]string{}
		for i := range rapid.IntRange(1, 200).Draw(t, "deliveries") {
			request := pushes.Request{ID: fmt.Sprint(i), Digest: digest(rapid.IntRange(1, 3).Draw(t, "digest")), Clusters: clusters[:1]}
			if i > 0 {
				request.Clusters = rapid.SliceOfN(rapid.SampledFrom(clusters[1:]), 1, 2).Draw(t, "clusters")
			}
			now := start.Add(time.Duration(rapid.IntRange(0, 5).Draw(t, "a gateway's clock")) * time.Second)
			var first pushes.Answer
			tag, first = deliver(t, tag, request, now)
			for _, cluster := range request.Clusters {
				current[cluster] = request.Digest
			}
			if again, retry := deliver(t, tag, request, now); !proto.Equal(again, tag) || retry.PushID != first.PushID {
				t.Fatalf("a retry changed something: %+v", retry)
			}
		}
		expectCurrent(t, tag, current)
		expectStrictOrder(t, tag)
		if len(tag.GetPushes()) > 32+len(clusters) || len(tag.GetDeliveries()) > 128 {
			t.Errorf("the tag holds %d pushes and %d deliveries", len(tag.GetPushes()), len(tag.GetDeliveries()))
		}
	})
}

func expectCurrent(t *rapid.T, tag *pb.Tag, digestByCluster map[string]string) {
	for cluster, want := range digestByCluster {
		if got := pushes.Current(tag, cluster).GetDigest(); got != want {
			t.Errorf("cluster %s is at %s, not %s", cluster, got, want)
		}
	}
}

func expectStrictOrder(t *rapid.T, tag *pb.Tag) {
	for i := 1; i < len(tag.GetPushes()); i++ {
		if !tag.GetPushes()[i].GetReceived().AsTime().After(tag.GetPushes()[i-1].GetReceived().AsTime()) {
			t.Errorf("push %d is not later than the one before", i)
		}
	}
}
