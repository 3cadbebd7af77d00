package imagename_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

var digest = "sha256:" + strings.Repeat("ab", 32)

func TestParseNormalises(t *testing.T) {
	for image, want := range map[string]imagename.Name{
		"app":                              {Tag: "docker.io/library/app:latest"},
		"library/app":                      {Tag: "docker.io/library/app:latest"},
		"index.docker.io/app:5.7":          {Tag: "docker.io/library/app:5.7"},
		"team/app:Dev":                     {Tag: "docker.io/team/app:Dev"},
		"host:5000/app":                    {Tag: "host:5000/app:latest"},
		"localhost/app":                    {Tag: "localhost/app:latest"},
		"[::1]:5000/app:v1":                {Tag: "[::1]:5000/app:v1"},
		"Registry.Example.com/app:v1":      {Tag: "registry.example.com/app:v1"},
		"LocalHost/app":                    {Tag: "localhost/app:latest"},
		"Docker.io/app":                    {Tag: "docker.io/library/app:latest"},
		"Shop/app":                         {Tag: "Shop/app:latest"},
		"host:5000/app:dev@" + digest:      {Tag: "host:5000/app:dev", Digest: digest},
		"registry.example.com/a@" + digest: {Digest: digest},
	} {
		if got, err := imagename.Parse(image); err != nil || got != want {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", image, got, err, want)
		}
	}
}

func TestParseRefusesWhatIsNoImage(t *testing.T) {
	for _, image := range []string{
		"", "App", "app:", "app:a b", "https://host/app", "app@sha256:abc", strings.Repeat("ab", 32), strings.Repeat("a/", 1000) + "a",
	} {
		if got, err := imagename.Parse(image); err == nil {
			t.Errorf("Parse(%.40q) = %+v", image, got)
		}
	}
}

func TestPinKeepsTheSpelling(t *testing.T) {
	for image, want := range map[string]string{
		"mysql:5.7":                    "mysql:5.7",
		"app":                          "app:latest",
		"host:5000/app":                "host:5000/app:latest",
		"host:5000/app:dev@sha256:old": "host:5000/app:dev",
	} {
		if got := imagename.Pin(image, digest); got != want+"@"+digest {
			t.Errorf("Pin(%q) = %q", image, got)
		}
	}
}

func TestRunningDigestIsKnownOnlyWithARepository(t *testing.T) {
	for imageID, want := range map[string]string{
		"docker-pullable://host/app@" + digest: digest, "host/app@" + digest: digest, digest: "", "docker://" + digest: "", "": "",
	} {
		if got := imagename.RunningDigest(imageID); got != want {
			t.Errorf("RunningDigest(%q) = %q", imageID, got)
		}
	}
}
