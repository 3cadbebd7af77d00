package annotation_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/model/annotation"
)

func TestAMisspeltChoiceOfKeysIsNamedAndTurnsNothingOff(t *testing.T) {
	for _, key := range []string{
		"sexton.dev/reload-key", "sexton.dev/reloadKeys", "sexton.dev/reload_keys", "sexton.dev/relaod-keys", "sexton.dev/reload-kyes",
		"sexton.dev/reload-used-keys", "sexton.dev/refresh-keys", "sexton.io/reload-keys",
	} {
		likely, unknown := annotation.Unknown(key)
		implied := annotation.Marks{Annotations: map[string]string{key: "false"}}.Implied()
		if likely != annotation.ReloadKeys || !unknown || implied != nil {
			t.Errorf("%s is taken for %q, and implies %v", key, likely, implied)
		}
	}
	if idle := (annotation.Marks{Labels: map[string]string{annotation.ReloadKeys: "used"}}).Idle(); len(idle) != 1 {
		t.Errorf("as a label it does nothing, but these are reported: %v", idle)
	}
}
