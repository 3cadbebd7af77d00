//go:build node && linux

package node_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/registry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestRealRegistriesListTheirTagsAndSayWhichTheyLack(t *testing.T) {
	gitea, err := machine.StartGitea(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer gitea.Stop()
	tags := []string{"1.10.0", "1.11.0-rc.1", "1.9.0", "2.0.0"}
	for _, tag := range tags {
		_, err := machine.Push(t.Context(), "listed:"+tag, "v1")
		if err := errors.Join(err, gitea.Push(t.Context(), gitea.Prefix+"listed:"+tag, "v1")); err != nil {
			t.Fatal(err)
		}
	}
	client := registry.New(nil)
	for _, repository := range []string{machine.Registry + "/listed", gitea.Prefix + "listed"} {
		if got, err := client.List(t.Context(), repository); err != nil || !slices.Equal(got, tags) {
			t.Errorf("%s has the tags %q: %v", repository, got, err)
		}
		for _, image := range []string{repository + ":1.12.0", repository + "-not:1.9.0", imagename.ListOf(repository + "-not")} {
			if answer := client.Answer(t.Context(), &pb.RegistryQuery{Image: image}, time.Time{}); !answer.GetMissing() {
				t.Errorf("%s is not missing: %v", image, answer)
			}
		}
	}
}
