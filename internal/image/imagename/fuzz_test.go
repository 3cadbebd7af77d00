package imagename_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// A normalised name is its own normal form, and pinning changes nothing but the digest.
func FuzzParse(f *testing.F) {
	digest := "sha256:" + strings.Repeat("1", 64)
	for _, image := range []string{"web", "localhost:5000/a/b:dev", "index.docker.io/web:1@" + digest, "Example.com/web", "[::1]:80/a"} {
		f.Add(image)
	}
	f.Fuzz(func(t *testing.T, image string) {
		name, err := imagename.Parse(image)
		if err != nil || name.Tag == "" {
			return
		}
		if again, err := imagename.Parse(name.Tag); err != nil || again.Tag != name.Tag {
			t.Fatalf("%q is %q, and that is %q: %v", image, name.Tag, again.Tag, err)
		}
		if pinned, err := imagename.Parse(imagename.Pin(image, digest)); err != nil || pinned.Tag != name.Tag || pinned.Digest != digest {
			t.Fatalf("%q is pinned as %+v: %v", image, pinned, err)
		}
	})
}
