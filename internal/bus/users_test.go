package bus_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/services"
)

func TestEveryServiceHasAUserWithPermissions(t *testing.T) {
	users := bus.UsersFor("eu")
	if len(users) != len(services.All) {
		t.Errorf("the users are %v", users)
	}
	for _, user := range users {
		if named, known := bus.UserNamed(user.Name()); !known || named != user {
			t.Errorf("%s is read as %v", user.Name(), named)
		}
		// A server takes an empty list of subjects to allow them all.
		if may, err := user.Permissions(users); err != nil || len(may.Publish) == 0 || len(may.Subscribe) == 0 {
			t.Errorf("%s may %+v: %v", user.Name(), may, err)
		}
	}
}

func TestAnUnknownServiceHasNoUserAndNoPermissions(t *testing.T) {
	for _, name := range []string{"gardener.eu", "gardener", "deleter", "deleter.", "gateway.eu", "gateway.", ""} {
		if user, known := bus.UserNamed(name); known {
			t.Errorf("%q is read as %v", name, user)
		}
	}
	unknown := bus.User{Service: "gardener", Cluster: "eu"}
	if may, err := unknown.Permissions(bus.UsersFor("eu")); err == nil {
		t.Errorf("it may %+v", may)
	}
}

func TestAWorkerGetsOnlyTheFurtherPermissionsOfItsRow(t *testing.T) {
	for _, service := range services.All {
		if !service.IsWorker() {
			continue
		}
		may, err := bus.User{Service: service.Name, Cluster: "eu"}.Permissions(nil)
		must(t, err)
		mayPublish := func(part string) bool {
			return slices.ContainsFunc(may.Publish, func(subject string) bool { return strings.Contains(subject, part) })
		}
		if mayPublish("sexton.copy.") != service.KeepsCopies || mayPublish("sexton.query.object.") != service.AsksAnyWatcher {
			t.Errorf("%s may publish on %q", service.Name, may.Publish)
		}
	}
}
