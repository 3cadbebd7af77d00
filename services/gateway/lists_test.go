package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/image/imagename"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/gateway"
)

func TestListsOfTagsCrowdNoPushOutOfTheRecentOnes(t *testing.T) {
	t.Parallel()
	s := serveOn(t, &gateway.Gateway{Token: "secret"}, bustest.StartListening(t))
	pushed := func(image string) *pb.Tag {
		return &pb.Tag{Image: image, Pushes: []*pb.Push{{Id: "push", Image: image, Received: timestamppb.Now()}}}
	}
	records := []proto.Message{pushed("reg.test/web:before")}
	for i := range 210 {
		records = append(records, &pb.Tag{
			Image: imagename.ListOf(fmt.Sprint("reg.test/app", i)), Selections: []*pb.Selection{{Follow: "semver:^1", Present: "1.0"}},
		})
	}
	s.put(append(records, pushed("reg.test/web:after"))...)
	var got string
	s.await("the history", func() bool {
		got = s.call("secret", apiMethods()["ListPushes"], "{}")
		return strings.Contains(got, "web:after")
	})
	if !strings.Contains(got, "web:before") || strings.Contains(got, "reg.test/app") {
		t.Errorf("got %s", got)
	}
}
