package registry_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/registry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// manifests serves manifests by digest.
type manifests map[string]string

func (m manifests) add(mediaType, members string) string {
	text := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, %s}`, mediaType, members)
	m[digest.FromString(text).String()] = text
	return digest.FromString(text).String()
}

func (m manifests) image(config, packing string) string {
	return m.add("application/vnd.oci.image.manifest.v1+json",
		fmt.Sprintf(`"config": {"digest": %q}, "annotations": {"packing": %q}`, digest.FromString(config), packing))
}

// index takes its entries as "OS/ARCHITECTURE DIGEST".
func (m manifests) index(entries ...string) string {
	for i, entry := range entries {
		platform, child, _ := strings.Cut(entry, " ")
		entries[i] = fmt.Sprintf(`{"digest": %q, "platform": {"os": %q, "architecture": %q}}`,
			child, path.Dir(platform), path.Base(platform))
	}
	return m.add("application/vnd.oci.image.index.v1+json", `"manifests": [`+strings.Join(entries, ",")+"]")
}

func (m manifests) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, found := m[path.Base(r.URL.Path)]
	switch {
	case strings.Contains(text, "image.index"):
		w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
	case found:
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
	case strings.Contains(r.URL.Path, "/manifests/"):
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = w.Write([]byte(text))
}

func TestTwoDigestsAreTheSameImageIfEachPlatformHasTheSameConfig(t *testing.T) {
	all := manifests{}
	amd, arm := "linux/amd64 "+all.image("amd", "gzip"), "linux/arm64 "+all.image("arm", "gzip")
	attestation := func(run string) string { return "unknown/unknown " + all.image(run, "none") }
	pushed := all.index(amd, arm, attestation("second"))
	cases := map[string]struct {
		reported string
		want     pb.Comparison_Result
	}{
		"another attestation":        {all.index(amd, arm, attestation("first")), pb.Comparison_RESULT_SAME},
		"one platform's manifest":    {all.image("arm", "gzip"), pb.Comparison_RESULT_SAME},
		"another compression":        {all.index("linux/amd64 "+all.image("amd", "zstd"), arm), pb.Comparison_RESULT_SAME},
		"one platform has changed":   {all.index(amd, "linux/arm64 "+all.image("old", "gzip")), pb.Comparison_RESULT_OVERLAPPING},
		"an index without any image": {all.index(), pb.Comparison_RESULT_DIFFERENT},
		"one that has been dropped":  {digest.FromString("gone").String(), pb.Comparison_RESULT_UNSPECIFIED},
		"only the same attestation": {
			all.index("linux/amd64 "+all.image("old", "gzip"), attestation("second")), pb.Comparison_RESULT_DIFFERENT,
		},
	}
	m := startMock(t, all.ServeHTTP)
	client := registry.New(nil)
	for name, c := range cases {
		got, err := client.Compare(t.Context(), m.image, pushed, imagename.Repository(m.image)+"@"+c.reported)
		if got != c.want || (err != nil) != (c.want == pb.Comparison_RESULT_UNSPECIFIED) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}
