package registry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/registry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// BenchmarkPollOfVersions includes the work of its registry, which is on loopback. Every tag is a version within each range. With a
// suffix, which no tag has, all the higher ones have to be sorted and refused: that is the worst case.
func BenchmarkPollOfVersions(b *testing.B) {
	for _, c := range []struct {
		tags, policies, selections int
		suffix                     string
	}{
		{10_000, 1, 1, ""}, {10_000, 1, 500, ""}, {10_000, 10, 500, ""}, {100_000, 1, 1, ""},
		{10_000, 1, 1, "-alpine"}, {10_000, 1, 50, "-alpine"},
	} {
		b.Run(fmt.Sprintf("tags=%d,policies=%d,selections=%d%s", c.tags, c.policies, c.selections, c.suffix), func(b *testing.B) {
			b.Setenv("DOCKER_CONFIG", b.TempDir())
			mux := http.NewServeMux()
			mux.HandleFunc("/v2/{$}", func(http.ResponseWriter, *http.Request) {})
			mux.Handle("/v2/shop/", paged(versionTags(c.tags), 1000, plainLink))
			server := httptest.NewServer(mux)
			defer server.Close()
			var asked []*pb.Selection
			for i := range c.selections {
				follow := fmt.Sprintf("semver:^1.0.%d", i*c.policies/c.selections)
				asked = append(asked, &pb.Selection{Follow: follow, Present: fmt.Sprintf("1.1.%d%s", i, c.suffix)})
			}
			client := registry.New(nil)
			b.ReportAllocs()
			for b.Loop() {
				found, err := client.Select(b.Context(), server.Listener.Addr().String()+"/shop/web", asked)
				if err != nil || (found[0].GetHighest() == "") != (c.suffix != "") {
					b.Fatal(found, err)
				}
			}
		})
	}
}
