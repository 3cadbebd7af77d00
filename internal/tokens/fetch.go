package tokens

import (
	"context"
	"crypto"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/support/loopback"
)

const (
	// callTimeout bounds a fetch, or an exchange. It leaves a webhook's sender time for the answer.
	callTimeout = 5 * time.Second
	maxAnswer   = 1 << 20
	// maxKeys bounds the work of checking a signature, which is tried with each.
	maxKeys = 100
)

// location says how an issuer is reached. Its files are read for each call, since they may be renewed.
type location struct {
	url, caFile, tokenFile string
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// discovery is what Sexton uses of an issuer's discovery document.
type discovery struct {
	Issuer   string   `json:"issuer"`
	KeysURL  string   `json:"jwks_uri"`
	AuthURL  string   `json:"authorization_endpoint"`
	TokenURL string   `json:"token_endpoint"`
	Scopes   []string `json:"scopes_supported"`
}

// fetch reads the discovery document and the keys. The document may put those on another host, as Google's does.
func (p *provider) fetch(ctx context.Context) (found discovery, keys []crypto.PublicKey, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := p.client()
	if err != nil {
		return found, nil, err
	}
	// The document's issuer is compared below, so that a slash at its end makes no difference.
	document, err := oidc.NewProvider(oidc.InsecureIssuerURLContext(oidc.ClientContext(ctx, client), p.url), p.url)
	if err != nil {
		return found, nil, err
	}
	if err := document.Claims(&found); err != nil {
		return found, nil, err
	}
	if strings.TrimSuffix(found.Issuer, "/") != p.url {
		return found, nil, fmt.Errorf("its discovery document is that of the issuer %q, and url must be just that", found.Issuer)
	}
	keys, err = fetchKeys(ctx, client, found.KeysURL)
	return found, keys, err
}

// fetchKeys returns the public keys for signatures. It passes over any of a type that it does not know.
func fetchKeys(ctx context.Context, client *http.Client, address string) (keys []crypto.PublicKey, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&set); err != nil {
		return nil, fmt.Errorf("its keys cannot be read: %w", err)
	}
	if len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	if set.Keys == nil {
		return nil, errors.New("its jwks_uri has no list of keys")
	}
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key.Key)
		}
	}
	return keys, nil
}

// client returns the client for every call to the issuer.
func (p *provider) client() (_ *http.Client, err error) {
	config := &tls.Config{}
	if p.caFile != "" {
		if config.RootCAs, err = cert.NewPool(p.caFile); err != nil {
			return nil, fmt.Errorf("caFile: %w", err)
		}
	}
	base := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	if p.dial != nil {
		base.Proxy, base.DialContext = nil, p.dial
	}
	return &http.Client{Transport: transport{p.location, base}}, nil
}

// transport holds the calls to an issuer to safe addresses, and to answers of a bounded size. It follows no redirect.
type transport struct {
	location
	base http.RoundTripper
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.checkAddress(request.URL.String()); err != nil {
		return nil, err
	}
	isFetch := request.Method == http.MethodGet
	if isFetch && t.tokenFile != "" {
		token, err := os.ReadFile(t.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("tokenFile: %w", err)
		}
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(strings.TrimPrefix(string(token), "\ufeff")))
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// The body of an exchange's refusal says why. That of any other failure is dropped, since it would end up in the log.
	if response.StatusCode == http.StatusOK || !isFetch && response.StatusCode >= http.StatusBadRequest {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
		return response, nil
	}
	return nil, errors.Join(describeStatus(response.StatusCode), response.Body.Close())
}

func describeStatus(status int) error {
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("it answered %d; a Kubernetes API server wants a ServiceAccount's token, as the issuer's tokenFile", status)
	case status/100 == 3:
		return errors.New("it answered with a redirect, and Sexton follows none")
	default:
		return fmt.Errorf("it answered %d", status)
	}
}

// checkAddress refuses an address from the discovery document that is less safe than the issuer's own.
func (l location) checkAddress(text string) error {
	address, err := url.Parse(text)
	if err != nil || !isConfidential(address) || address.Scheme == "http" && strings.HasPrefix(strings.ToLower(l.url), "https:") {
		return errors.New("the discovery document has an address that is missing, or not https")
	}
	return nil
}

// isConfidential reports whether nobody on the network can read or change a call to an address.
func isConfidential(address *url.URL) bool {
	return address.Scheme == "https" || address.Scheme == "http" && loopback.Is(address.Host)
}
