package tokens_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/tokens"
)

const clean = `tokens:
  - name: ci
    token: hunter2
    scope: push
    images: [r.example.com/shop/*]
  - {name: ops, token: 0123456, scope: admin}
`

func TestAFileAsUsersSaveItGivesTheSameTokens(t *testing.T) {
	for name, text := range map[string]string{
		"clean":          clean,
		"Windows":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":       "# who may push\n---\n" + strings.Replace(clean, "hunter2", "hunter2  # rotated in May", 1),
		"two documents":  strings.Replace(clean, "  - {", "---\n---\ntokens:\n  - {", 1),
		"a block scalar": strings.Replace(clean, "hunter2", "|\n      hunter2", 1),
		"capitals":       strings.Replace(clean, "push", "Push", 1),
	} {
		set, err := tokens.Parse([]byte(text))
		ci := set.Find("hunter2")
		if err != nil || ci == nil {
			t.Errorf("%s: %v, %v", name, set, err)
			continue
		}
		hasItsLimits := ci.Scope == tokens.Push &&
			ci.NeedImage("r.example.com/shop/a/b:c") == nil &&
			ci.NeedImage("r.example.com/bank:c") != nil
		if !hasItsLimits || set.Find("0123456") == nil || set.Find("") != nil {
			t.Errorf("%s: %v", name, set)
		}
		if printed := fmt.Sprintf("%v %+v %#v", *ci, *ci, *ci); strings.Contains(printed, "hunter2") {
			t.Errorf("a token prints as %s", printed)
		}
	}
}

func TestAMistakeIsNamedAndNoSecretIsQuoted(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"scope: push", "scopes: push", "line 4"},
		{"token: hunter2", "hunter2: x", "line 3"},
		{"token: hunter2", "token: *hunter2", "not valid YAML"},
		{"token: hunter2", "token: [hunter2]", "line 3"},
		{"token: hunter2", "token: ''", "one line of text"},
		{"scope: push", "scope: hunter2", "push, read or admin"},
		{"scope: push", "scope: read", "only a push token"},
		{"[r.example.com/shop/*]", "[]", "empty list"},
		{"[r.example.com/shop/*]", "", "empty list"},
		{"[r.example.com/shop/*]", "[shop/*]", "full name"},
		{"name: ops", "name: ci", "same name"},
		{"name: ops", "name: poll", "is taken"},
		{"0123456", "hunter2", "same secret"},
		{clean, "hunter2\n", "a list under"},
		{clean, `{"tokens": []}` + "\n" + `{"tokens": []}`, "not valid YAML"},
	} {
		_, err := tokens.Parse([]byte(strings.Replace(clean, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Fuzz(func(t *testing.T, text []byte) {
		if set, err := tokens.Parse(text); err == nil && set.Find("") != nil {
			t.Errorf("%q lets in a request with no token", text)
		}
	})
}
