package tokens_test

import (
	"fmt"
	"os"
	"regexp"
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

const issuers = `issuers:
  - url: https://id.example.com/
    audience: sexton
    caFile: ""
    clientId: ""
    actor: claims.sub
    grants:
      - {when: "claims.repository == 'shop/web'", scope: push, images: ["r.example.com/shop/web"]}
`

func TestIssuersAreReadAsUsersSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"one document":  clean + issuers,
		"two documents": issuers + "---\n" + clean,
		"Windows":       "\ufeff" + strings.ReplaceAll(issuers+clean, "\n", "\r\n"),
	} {
		file, err := tokens.Parse([]byte(text))
		if err != nil || len(file.Set) != 2 || len(file.Issuers) != 1 || file.Issuers[0].URL != "https://id.example.com" {
			t.Errorf("%s: %v, %v", name, file, err)
		}
	}
	if _, err := tokens.Parse([]byte(issuers + "---\n" + strings.Replace(issuers, "sexton", "other", 1))); err != nil {
		t.Errorf("an issuer with two audiences: %v", err)
	}
}

func TestAMistakeInAnIssuerIsNamed(t *testing.T) {
	_, grants, _ := strings.Cut(issuers, "claims.sub\n")
	for _, c := range []struct{ old, new, want string }{
		{"https://id", "http://id", "https://"},
		{"https://id", "id", "https://"},
		{"https://id", "https://me:hunter2@id", "no password"},
		{"com/\n", "com/.well-known/openid-configuration\n", "issuer's own"},
		{"audience: sexton", "audience:", "needs an audience"},
		{"clientId: \"\"", "clientSecret: hunter2", "line 5: it must be a list under `issuers:`"},
		{"claims.sub", "claims.sub == 'x'", "actor: it must give a string"},
		{grants, "", "admits nobody"},
		{grants, "    grants: [{scope: read}]", "grant 1: it needs `when`"},
		{"claims.repository ==", "repository ==", "grant 1: when: at 1:1: undeclared reference"},
		{"claims.repository == 'shop/web'", "'shop/web'", "must give a boolean"},
		{"claims.repository ==", "claims.a.all(a, claims.a.all(b, claims.a.all(c, a + b == c))) && claims.b ==", "costs too much"},
		{"scope: push", "token: hunter2", "line 8: it must be a list under `grants:`"},
		{"scope: push", "scope: admin", "only a push token"},
		{"scope: push", "scope: push, namespaces: []", "empty list"},
		{grants, grants + strings.TrimPrefix(issuers, "issuers:\n"), "issuer 2: an earlier one"},
	} {
		_, err := tokens.Parse([]byte(strings.Replace(issuers, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestTheManualsIssuersAreValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/signin.md")
	examples := regexp.MustCompile("(?ms)^issuers:.*?^```").FindAllString(string(manual), -1)
	if err != nil || len(examples) == 0 {
		t.Fatal("there are no examples", err)
	}
	for _, example := range examples {
		if _, err := tokens.Parse([]byte(strings.TrimSuffix(example, "```"))); err != nil {
			t.Errorf("%s: %v", example, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean + issuers))
	f.Fuzz(func(t *testing.T, text []byte) {
		if set, err := tokens.Parse(text); err == nil && set.Find("") != nil {
			t.Errorf("%q lets in a request with no token", text)
		}
	})
}
