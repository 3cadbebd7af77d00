package facts

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/model/annotation"
)

func TestAFactHasTheNamesOfChannelsAndNeverAURL(t *testing.T) {
	for value, want := range map[string]string{"ops, #dev": "ops,dev", "ops,https://example.com/s3cret": annotation.NoChannel} {
		for _, key := range []string{annotation.Notify, annotation.KeelNotify} {
			kept := annotations(annotation.Marks{Annotations: map[string]string{key: value}})
			if len(kept) != 1 || kept[key] != want {
				t.Errorf("%s: %q is kept as %q", key, value, kept)
			}
		}
	}
}
