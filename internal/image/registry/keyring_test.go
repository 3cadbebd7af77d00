package registry_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/image/registry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func secretOf(name string, secretType corev1.SecretType, key, content string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: secretType, Data: map[string][]byte{key: []byte(content)}}
}

func pullSecret(name, location, password string) *corev1.Secret {
	content := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, location, base64.StdEncoding.EncodeToString([]byte("ci:"+password)))
	return secretOf(name, corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey, content)
}

func keyringOf(namespace string, secrets ...*corev1.Secret) *registry.Keyring {
	keyring := registry.NewKeyring("eu", namespace)
	for _, secret := range secrets {
		keyring.Add(secret)
	}
	return keyring
}

func (m *mock) host() string {
	host, _, _ := strings.Cut(m.image, "/")
	return host
}

func TestAPullSecretIsForTheImagesThatTheKubeletUsesItFor(t *testing.T) {
	for _, c := range []struct {
		location, repository string
		want                 bool
	}{
		{"reg.test", "reg.test/shop/web", true},
		{"https://reg.test/", "reg.test/shop/web", true},
		{"http://reg.test/v2/", "reg.test/shop/web", true},
		{"reg.test/v1/shop", "reg.test/shop/web", true},
		{"reg.test/shop", "reg.test/shop/web", true},
		{"reg.test/shop", "reg.test/other/web", false},
		{"reg.test", "reg.test.evil.test/shop/web", false},
		{"reg.test", "evil.test/reg.test/web", false},
		{"reg.test", "eu.reg.test/web", false},
		{"*.reg.test", "eu.reg.test/web", true},
		{"*.reg.test", "a.eu.reg.test/web", false},
		{"*.reg.test", "reg.test/web", false},
		{"eu-*.*.test", "eu-1.reg.test/web", true},
		{"reg.test:5000", "reg.test:5000/web", true},
		{"reg.test:5000", "reg.test/web", false},
		{"reg.test", "reg.test:5000/web", false},
		{"https://index.docker.io/v1/", "docker.io/library/web", true},
		{"docker.io", "docker.io/shop/web", true},
		{"https://index.docker.io/v1/", "reg.test/web", false},
		{"reg.test", "reg.test:443/web", true}, // A push may name the registry so.
		{"", "reg.test/web", false},
		{"%zz", "reg.test/web", false},
	} {
		if got := len(keyringOf("shop", pullSecret("pull", c.location, "p")).Passwords(c.repository)) == 1; got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestTheNarrowestLoginComesFirstAndOnlyPullSecretsCount(t *testing.T) {
	opaque := pullSecret("opaque", "reg.test", "opaque")
	opaque.Type = corev1.SecretTypeOpaque
	keyring := keyringOf("shop",
		pullSecret("glob", "*.test", "glob"),
		opaque,
		secretOf("broken", corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey, `{"auths": {"reg.test": {"auth": "!"}}}`),
		pullSecret("old", "reg.test", "old"),
		secretOf("legacy", corev1.SecretTypeDockercfg, corev1.DockerConfigKey, `{"reg.test": {"username": "ci", "password": "new"}}`),
		pullSecret("path", "reg.test/shop", "path"),
	)
	if got, want := keyring.Passwords("reg.test/shop/web"), []string{"path", "old", "new", "glob"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLoginsAreTriedInTurnAndARotationCountsAtOnce(t *testing.T) {
	m := startMock(t, nil) // Sexton's own login would work, and must not be used.
	client := registry.New(nil)
	expired, valid := pullSecret("first", m.host(), "expired"), pullSecret("second", m.host(), "hunter2")
	for i, c := range []struct {
		secrets []*corev1.Secret
		want    string
	}{
		{[]*corev1.Secret{expired}, "401 Unauthorized to the pull secret first"},
		{[]*corev1.Secret{expired, valid}, ""},
		{[]*corev1.Secret{pullSecret("second", m.host(), "expired")}, "401 Unauthorized to the pull secret second"},
		{[]*corev1.Secret{pullSecret("second", "other.test", "hunter2")}, "second has no login for this repository"},
		{[]*corev1.Secret{secretOf("bad", corev1.SecretTypeDockercfg, corev1.DockerConfigKey, "hunter2"), expired}, "bad is malformed"},
		{[]*corev1.Secret{secretOf("tls", corev1.SecretTypeTLS, "tls.key", "hunter2")}, "tls is not of the type"},
	} {
		answer := client.With(keyringOf("shop", c.secrets...)).Answer(t.Context(), &pb.RegistryQuery{Image: m.image}, time.Time{})
		problem := answer.GetProblem()
		leaks := strings.Contains(problem, "hunter2") || strings.Contains(problem, "expired")
		if !strings.Contains(problem, c.want) || (problem == "") != (c.want == "") || leaks {
			t.Errorf("row %d: got %q, want %q", i, problem, c.want)
		}
	}
}

func TestNothingThatANamespaceHasFoundServesAnother(t *testing.T) {
	m := startMock(t, nil)
	m.logIn(t, "wrong")
	own := registry.New(nil)
	shop := own.With(keyringOf("shop", pullSecret("pull", m.host(), "hunter2")))
	others := []*registry.Client{own, own.With(keyringOf("other", pullSecret("pull", m.host(), "wrong")))}
	pushed := digest.FromString(index).String()
	began := time.Now()
	var asking sync.WaitGroup
	for range 10 { // These are the calls that could be coalesced.
		asking.Go(func() {
			if _, err := shop.Resolve(t.Context(), m.image, began); err != nil {
				t.Error(err)
			}
		})
		for _, other := range others {
			asking.Go(func() {
				if found, err := other.Resolve(t.Context(), m.image, began); err == nil || found.Digest != "" {
					t.Errorf("another has found %v", found)
				}
			})
		}
	}
	asking.Wait()
	reported := strings.TrimSuffix(m.image, ":dev") + "@" + pushed
	if result, err := shop.Compare(t.Context(), m.image, pushed, reported); result != pb.Comparison_RESULT_SAME {
		t.Errorf("got %v, %v", result, err)
	}
	for _, other := range others {
		if result, err := other.Compare(t.Context(), m.image, pushed, reported); err == nil {
			t.Errorf("another has compared from a remembered manifest: %v", result)
		}
	}
}

func TestANamespaceThatIsThrottledHoldsUpNoOther(t *testing.T) {
	var asked atomic.Int32
	m := startMock(t, func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		serveIndex(w)
	})
	own := registry.New(nil)
	throttled := own.With(keyringOf("busy", pullSecret("pull", m.host(), "hunter2")))
	shop := own.With(keyringOf("shop", pullSecret("pull", m.host(), "hunter2")))
	for _, client := range []*registry.Client{throttled, own, shop, throttled} {
		if _, err := client.Resolve(t.Context(), m.image, time.Time{}); (err != nil) != (client == throttled) {
			t.Errorf("got %v", err)
		}
	}
}

func TestSextonsOwnLoginComesAfterThePullSecrets(t *testing.T) {
	m := startMock(t, nil)
	for _, c := range []struct {
		watcher   *pb.RegistryAnswer
		own, want string
	}{
		{&pb.RegistryAnswer{Digest: "theirs"}, "hunter2", "theirs"},
		{&pb.RegistryAnswer{Problem: "refused"}, "hunter2", digest.FromString(index).String()},
		{&pb.RegistryAnswer{Problem: "refused"}, "wrong", "refused"},
		{&pb.RegistryAnswer{Problem: "missing", NoLogin: true}, "wrong", "missing. Without a pull secret, " + m.host() + " answered 401"},
		{nil, "wrong", "no watcher. Without a pull secret"},
	} {
		m.logIn(t, c.own)
		watcher := func(context.Context, *pb.RegistryQuery) (*pb.RegistryAnswer, error) {
			if c.watcher == nil {
				return nil, errors.New("no watcher")
			}
			return c.watcher, nil
		}
		answer := registry.New(nil).Ask(t.Context(), watcher, &pb.RegistryQuery{Image: m.image, PullSecrets: []string{"pull"}}, time.Time{})
		if got := answer.GetDigest() + answer.GetProblem(); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAnEntryWhoseLoginIsInACredentialStoreIsNoLogin(t *testing.T) {
	secret := secretOf("pull", corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey,
		`{"auths": {"reg.test": {}}, "credsStore": "desktop"}`)
	if passwords := keyringOf("shop", secret).Passwords("reg.test/web"); len(passwords) > 0 {
		t.Errorf("it tries %q", passwords)
	}
}
