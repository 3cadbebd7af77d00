package cloud_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/image/cloud"
)

// No test here resolves or dials a cloud's host or a metadata address. Every endpoint is set to a mock on loopback, the
// metadata look-ups are off or lead there too, and the client dials that mock whatever a URL says.

const (
	ecrHost = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
	garHost = "europe-west1-docker.pkg.dev"
	acrHost = "shop.azurecr.io"
	// podToken stands for the ServiceAccount's token that the cluster projects into the pod.
	podToken = "token-of-the-pod"
)

func named(t *testing.T, name string) cloud.Cloud {
	t.Helper()
	clouds, err := cloud.Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return clouds[0]
}

func TestACloudServesOnlyTheHostsThatItRuns(t *testing.T) {
	for host, want := range map[string]string{
		ecrHost:          "ecr",
		ecrHost + ":443": "ecr",
		"123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com": "ecr",
		"123456789012.dkr-ecr.eu-west-1.on.aws":                 "ecr",
		"123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn":      "ecr",
		ecrHost + ".evil.test":                                  "",
		ecrHost + ":8443":                                       "",
		"x" + ecrHost:                                           "",
		"123456789012.dkr.ecr.s3.amazonaws.com":                 "", // Anyone may have a bucket of that name.
		"123456789012.dkr.ecr.s3-us-west-2.amazonaws.com":       "",
		"123456789012.dkr.ecr.eu-west-1.evil.test":              "",
		"public.ecr.aws":                                        "",

		garHost:                  "gar",
		"gcr.io":                 "gar",
		"EU.gcr.io":              "gar",
		"evilgcr.io":             "",
		"gcr.io.evil.test":       "",
		"europe-python.pkg.dev":  "",
		"us-docker.pkg.dev:5000": "",

		acrHost:                     "acr",
		"shop-a1b2c3.azurecr.cn":    "acr",
		"azurecr.io":                "",
		"shop.azurecr.io.evil.test": "",
		"shop.evilazurecr.io":       "",
		"127.0.0.1:5000":            "",
	} {
		got := ""
		for _, name := range cloud.Names() {
			if named(t, name).Serves(host) {
				got += name
			}
		}
		if got != want {
			t.Errorf("%s is served by %q, want %q", host, got, want)
		}
	}
	if _, err := cloud.Named("ecr", "gcr"); err == nil || !strings.Contains(err.Error(), `ecr, gar, acr, and not "gcr"`) {
		t.Errorf("an unknown name: %v", err)
	}
}

// mockClouds plays all three clouds, for a pod that has an identity in each. It refuses the requests whose path, or for
// AWS whose action, has the given text, and echoes the pod's token as it does.
type mockClouds struct {
	refused string
	client  *http.Client
}

func startMockClouds(t *testing.T, refused string) *mockClouds {
	t.Helper()
	m := &mockClouds{refused: refused}
	server := httptest.NewTLSServer(m)
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	m.client = &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "example.com"}, // This is the name in the mock's certificate.
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
	}}
	dir := t.TempDir()
	tokenFile, googleFile := filepath.Join(dir, "token"), filepath.Join(dir, "google.json")
	federation := fmt.Sprintf(`{"type": "external_account", "audience": "pool",
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url": "%s/google/token", "credential_source": {"file": %q}}`, server.URL, tokenFile)
	for path, content := range map[string]string{tokenFile: podToken, googleFile: federation} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, variable := range os.Environ() { // The developer's own credentials must play no part.
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"HOME": dir,

		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": server.URL,
		"AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/sexton", "AWS_WEB_IDENTITY_TOKEN_FILE": tokenFile,

		"GCE_METADATA_HOST": server.Listener.Addr().String(), "GOOGLE_APPLICATION_CREDENTIALS": googleFile,

		"AZURE_AUTHORITY_HOST": server.URL, "AZURE_FEDERATED_TOKEN_FILE": tokenFile,
		"AZURE_CLIENT_ID": "client", "AZURE_TENANT_ID": "tenant",
	} {
		t.Setenv(name, value)
	}
	return m
}

func (m *mockClouds) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := r.URL.Path + r.FormValue("Action") + r.Header.Get("X-Amz-Target")
	answer, isInOrder := answerOfAWS(r, request)
	if answer == "" {
		answer, isInOrder = answerOfOthers(r)
		w.Header().Set("Content-Type", "application/json")
	}
	if !isInOrder || m.refused != "" && strings.Contains(request, m.refused) {
		w.WriteHeader(http.StatusForbidden)
		answer = `{"__type": "AccessDeniedException", "error": "not ` + podToken + `", "message": "not ` + podToken + `"}`
		if r.FormValue("Action") != "" {
			answer = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not " + podToken + "</Message></Error></ErrorResponse>"
		}
	}
	_, _ = fmt.Fprint(w, answer)
}

func answerOfAWS(r *http.Request, request string) (answer string, isInOrder bool) {
	expires := time.Now().Add(time.Hour)
	switch {
	case strings.HasSuffix(request, "AssumeRoleWithWebIdentity"):
		return `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ROLEKEY</AccessKeyId>` +
				`<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>` + expires.UTC().Format(time.RFC3339) +
				`</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			r.FormValue("WebIdentityToken") == podToken
	case strings.HasSuffix(request, "GetAuthorizationToken"):
		signature := r.Header.Get("Authorization")
		return fmt.Sprintf(`{"authorizationData": [{"authorizationToken": %q, "expiresAt": %d}]}`,
				base64.StdEncoding.EncodeToString([]byte("AWS:of-ecr")), expires.Unix()),
			strings.Contains(signature, "ROLEKEY/") && strings.Contains(signature, "/eu-west-1/ecr/")
	default:
		return "", false
	}
}

func answerOfOthers(r *http.Request) (answer string, isInOrder bool) {
	entra := os.Getenv("AZURE_AUTHORITY_HOST") + "/tenant"
	switch r.URL.Path {
	case "/google/token":
		return `{"access_token": "of-gar", "token_type": "Bearer", "expires_in": 3600}`, r.FormValue("subject_token") == podToken
	case "/common/discovery/instance":
		return `{"tenant_discovery_endpoint": "` + entra + `/v2.0/.well-known/openid-configuration"}`, true
	case "/tenant/v2.0/.well-known/openid-configuration":
		return fmt.Sprintf(`{"token_endpoint": "%s/entra/token", "authorization_endpoint": "%[1]s/a", "issuer": "%[1]s/v2.0"}`, entra), true
	case "/tenant/entra/token":
		return `{"access_token": "of-entra", "token_type": "Bearer", "expires_in": 3600}`,
			r.FormValue("client_assertion") == podToken && strings.Contains(r.FormValue("scope"), "containerregistry.azure.net")
	case "/oauth2/exchange":
		return `{"refresh_token": "of-acr"}`,
			r.Host == acrHost && r.FormValue("service") == acrHost && r.FormValue("access_token") == "of-entra"
	default:
		return "", false
	}
}

func (m *mockClouds) logIn(t *testing.T, name, host string) (cloud.Token, error) {
	t.Helper()
	provider := named(t, name)
	provider.Client = m.client
	return provider.LogIn(t.Context(), host)
}

func TestEachCloudTurnsThePodsTokenIntoALogin(t *testing.T) {
	m := startMockClouds(t, "")
	for _, c := range []struct{ name, host, user string }{
		{"ecr", ecrHost, "AWS"},
		{"gar", garHost, "oauth2accesstoken"},
		{"acr", acrHost, "00000000-0000-0000-0000-000000000000"},
	} {
		token, err := m.logIn(t, c.name, c.host)
		if err != nil || token.User != c.user || token.Password != "of-"+c.name || time.Until(token.Expires) < 30*time.Minute {
			t.Errorf("%s: got %+v, %v", c.name, token, err)
		}
		if _, err := m.logIn(t, c.name, c.host+".evil.test"); err == nil {
			t.Errorf("%s has given a login for another host", c.name)
		}
	}
}

func TestALoginThatFailsSaysWhyAndQuotesNoToken(t *testing.T) {
	for _, c := range []struct{ name, host, refused, unset, want string }{
		{"ecr", ecrHost, "AssumeRole", "", "AWS answered 403 AccessDenied; check that Sexton's ServiceAccount has an IAM role"},
		{"ecr", ecrHost, "GetAuthorizationToken", "", "AWS answered 403 AccessDeniedException; check"},
		{"ecr", ecrHost, "", "AWS_WEB_IDENTITY_TOKEN_FILE", "the pod has no AWS credentials"},
		{"gar", garHost, "/google/token", "", "no token came from Google; check that Workload Identity is on"},
		{"acr", acrHost, "/entra/token", "", "Entra ID answered 403 Forbidden; check the label"},
		{"acr", acrHost, "/oauth2/exchange", "", "token exchange answered 403 Forbidden; check"},
		{"acr", acrHost, "", "AZURE_FEDERATED_TOKEN_FILE", "the pod has no Azure workload identity; check the label"},
	} {
		m := startMockClouds(t, c.refused)
		if c.unset != "" {
			_ = os.Unsetenv(c.unset) // The mock has set it, and puts back what was there.
		}
		_, err := m.logIn(t, c.name, c.host)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), podToken) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
