package bus

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/telemetry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAnyTextIsOneTokenOfItsOwn(t *testing.T) {
	safe := regexp.MustCompile(`^[A-Za-z0-9_-]{1,200}$`)
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[._*> a2e]{0,4}`), rapid.StringMatching(`a{250}[.b]{3}`))
	rapid.Check(t, func(t *rapid.T) {
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		if !safe.MatchString(token(a)) || (a == b) != (token(a) == token(b)) {
			t.Fatalf("%q and %q give %q and %q", a, b, token(a), token(b))
		}
	})
}

// Stored data and outside readers depend on these subjects and types, so they must never change.
func TestTheSubjectsAndTypesOfFormat1(t *testing.T) {
	pod := &pb.Ref{Kind: "Pod", Namespace: "shop", Name: "web.0", Uid: "u-1"}
	key := &pb.CaseKey{Job: "refresh", Uid: "u-2"}
	for want, data := range map[string]proto.Message{
		"object.observed sexton.state.object.eu_2e1.Pod.u-1": &pb.Object{Cluster: "eu.1", Ref: pod},
		"record.removed sexton.state.object.eu.Pod.u-1":      &pb.Removed{Cluster: "eu", Record: &pb.Removed_Object{Object: pod}},
		"cluster.observed sexton.state.cluster.eu":           &pb.Cluster{Name: "eu"},
		"tag.moved sexton.state.tag.ghcr_2eio_2fweb_3adev":   &pb.Tag{Image: "ghcr.io/web:dev"},
		"tag.expired sexton.state.tag.web":                   &pb.Removed{Record: &pb.Removed_TagImage{TagImage: "web"}},
		"controls.changed sexton.state.controls":             &pb.Controls{},
		"term.begun sexton.state.term._.planner":             &pb.Term{Service: "planner"},
		"case.decided sexton.state.case.eu.refresh.u-2":      &pb.Case{Cluster: "eu", Key: key},
		"command.tried sexton.state.outcome.eu.c1":           &pb.Outcome{Cluster: "eu", Id: "c1"},
		"rule.reported sexton.state.report.eu.u-3":           &pb.RuleReport{Cluster: "eu", Rule: &pb.RuleRef{Uid: "u-3"}},
		"command.issued sexton.command.eu.deleter.c1":        &pb.Command{Cluster: "eu", Id: "c1", Action: "evict"},
		"ledger.entry sexton.ledger.eu.shop.Pod.web_2e0":     &pb.Entry{Cluster: "eu", Id: "e1", Target: pod},
	} {
		msg, err := encode("/sexton/test", Event{Data: data})
		if err != nil {
			t.Fatal(err)
		}
		eventType, subject, _ := strings.Cut(want, " ")
		if msg.Subject != subject || msg.Header.Get("ce-type") != "dev.sexton."+eventType+".v1" {
			t.Errorf("got %s on %s, want %s", msg.Header.Get("ce-type"), msg.Subject, want)
		}
		checkIsCloudEvent(t, msg)
	}
}

func TestARecordThatBelongsNowhereIsAnError(t *testing.T) {
	for _, data := range []proto.Message{&pb.Command{Action: "prune"}, &pb.Command{}, &pb.Removed{}, &pb.Ref{}} {
		if msg, err := encode("/sexton/test", Event{Data: data}); !errors.Is(err, ErrNoSubject) {
			t.Errorf("%T %v is encoded as %v: %v", data, data, msg, err)
		}
	}
}

func checkIsCloudEvent(t *testing.T, msg *nats.Msg) {
	t.Helper()
	e := event.New(msg.Header.Get("ce-specversion"))
	e.SetID(msg.Header.Get("ce-id"))
	e.SetSource(msg.Header.Get("ce-source"))
	e.SetType(msg.Header.Get("ce-type"))
	e.SetDataContentType(msg.Header.Get("ce-datacontenttype"))
	if err := e.Validate(); err != nil {
		t.Errorf("%s: %v", msg.Subject, err)
	}
}

func TestAnyTextSurvivesAHeader(t *testing.T) {
	printable := regexp.MustCompile(`^[!#-~]*$`)
	rapid.Check(t, func(t *rapid.T) {
		sent := Event{Data: &pb.Tag{Image: "a"}, Cause: rapid.String().Draw(t, "cause"), Trace: telemetry.Trace{State: "a=1, b=%2"}}
		msg, err := encode("/sexton/test", sent)
		if err != nil || !printable.MatchString(msg.Header.Get("ce-causationid")) {
			t.Fatalf("encoded as %q: %v", msg.Header, err)
		}
		shouted := nats.Header{}
		for name, values := range msg.Header {
			shouted[strings.ToUpper(name)] = values
		}
		if got, err := decode(msg.Subject, shouted, msg.Data); err != nil || got.Cause != sent.Cause || got.Trace != sent.Trace {
			t.Fatalf("decoded as %+v: %v", got, err)
		}
	})
}

func TestAnEventOnAnotherSubjectOrOfALaterReleaseIsToldApart(t *testing.T) {
	msg, err := encode("/sexton/test", Event{Data: &pb.Cluster{Name: "mine"}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := decode("sexton.state.cluster.theirs", msg.Header, msg.Data); err == nil || errors.Is(err, ErrUnknownType) {
		t.Errorf("on another subject: %v", err)
	}
	msg.Header.Set("ce-type", "dev.sexton.future.v1")
	if _, err := decode(msg.Subject, msg.Header, msg.Data); !errors.Is(err, ErrUnknownType) {
		t.Errorf("of another type: %v", err)
	}
}
