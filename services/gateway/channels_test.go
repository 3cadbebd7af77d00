package gateway_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestChannelsAreListedToReadersAndTestedByAdminsOfEverything(t *testing.T) {
	s, _ := startWithTokens(t)
	methods := pb.File_sexton_v1_channels_proto.Services().Get(0).Methods()
	list, test := methods.ByName("ListChannels"), methods.ByName("TestChannel")
	if got := s.call("admin-secret", list, "{}"); !strings.Contains(got, "no notifier is active") {
		t.Errorf("without a notifier: %s", got)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		_ = s.bus.ServeNotifier(ctx, func(context.Context, *pb.NotifierQuery) *pb.NotifierAnswer {
			return &pb.NotifierAnswer{List: &pb.ListChannelsResponse{Channels: []*pb.Channel{{Name: "ops"}}}}
		})
	}()
	s.await("the notifier", func() bool { return strings.Contains(s.call("admin-secret", list, "{}"), "ops") })
	for who, want := range map[string]string{"ci": "false false", "staging": "false false", "viewer": "true false", "admin": "true true"} {
		listed, tested := s.call(who+"-secret", list, "{}"), s.call(who+"-secret", test, `{"name": "ops"}`)
		if got := fmt.Sprint(strings.Contains(listed, "ops"), strings.Contains(tested, "ops")); got != want {
			t.Errorf("%s gets %s and %s", who, listed, tested)
		}
	}
	for _, name := range []string{"", "https://example.com/s3cret"} {
		got := s.call("admin-secret", test, fmt.Sprintf(`{"name": %q}`, name))
		if !strings.Contains(got, "invalid_argument") || strings.Contains(got, "s3cret") {
			t.Errorf("a test of %q: %s", name, got)
		}
	}
}
