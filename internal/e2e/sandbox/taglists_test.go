package sandbox_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func TestTheRegistryServesTagListsInPagesAndCountsThem(t *testing.T) {
	registry, err := sandbox.StartRegistry()
	check(t, err)
	t.Cleanup(registry.Stop)
	image := registry.Host + "/shop/web:0"
	_, err = registry.Push(t.Context(), image, sandbox.Build{Name: "v1"})
	check(t, err)
	var want []string
	for i := range 2500 {
		want = append(want, strconv.Itoa(i))
	}
	check(t, registry.AddTags(t.Context(), image, want...))

	tag, err := name.NewTag(image)
	check(t, err)
	got, err := remote.List(tag.Context(), remote.WithContext(t.Context()))
	check(t, err)
	lists, err := registry.Lists(image)
	check(t, err)
	slices.Sort(want)
	if !slices.Equal(got, want) || lists != 1 {
		t.Errorf("got %d tags in %d lists, want %d in one", len(got), lists, len(want))
	}
}
