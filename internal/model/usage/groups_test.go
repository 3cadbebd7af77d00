package usage_test

import (
	"strings"
	"testing"

	"github.com/gobwas/glob"

	"github.com/sexton-dev/sexton/internal/model/usage"
)

func TestASearchIsMistakenOnlyIfItMissesAGroupThatItResembles(t *testing.T) {
	served := []string{"", "apps", "networking.k8s.io", "sexton.dev", "cert-manager.io", "acme.cert-manager.io", "networking.istio.io"}
	for search, meant := range map[string]string{
		"certificates.cert-manager.io": "cert-manager.io",
		"cert-manger.io":               "cert-manager.io",
		"*.cert-manger.io":             "acme.cert-manager.io",
		"*.itsio.io":                   "networking.istio.io",
		"cert-manager":                 "cert-manager.io",
		"istio.io":                     "networking.istio.io",
		"*.networking.istio.io":        "networking.istio.io",

		"":                     "",
		"*":                    "",
		"acme.cert-manager.io": "",
		"*.istio.io keda.sh":   "",
		"certificates.cert-manager.io cert-manager.io": "",
		"gateway.networking.k8s.io":                    "",
	} {
		var groups usage.Groups
		for text := range strings.FieldsSeq(search) {
			groups = append(groups, glob.MustCompile(text))
		}
		if _, got, _ := strings.Cut(groups.Mistake(served), "meant for "); got != meant {
			t.Errorf("%q: got %q, want %q", search, groups.Mistake(served), meant)
		}
	}
}
