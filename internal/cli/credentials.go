package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/tokens"
)

// tokenSource returns the token for a call, or "" for none. It is asked for each call, since a wait may outlast a token.
type tokenSource func(context.Context) (string, error)

// chooseToken takes the first that there is of a file, a token, GitHub Actions and a sign-in.
func (c *client) chooseToken() error {
	actions := &actionsToken{
		url: os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"), secret: os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"), audience: c.audience,
	}
	switch {
	case c.tokenFile != "":
		return c.useTokenFile()
	case c.token == "" && actions.url != "" && actions.secret != "":
		c.bearer = actions.get
	case c.token == "" && c.hasLogin():
		c.useLogin()
	default:
		c.bearer = func(context.Context) (string, error) { return c.token, nil }
	}
	return nil
}

// useTokenFile reads the file for each call. The last token stands in while the file is being replaced, or if it was a pipe.
func (c *client) useTokenFile() error {
	last, err := readToken(c.tokenFile)
	if err != nil {
		return Usagef("--token-file: %w", err)
	}
	var mu sync.Mutex
	c.bearer = func(context.Context) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		if info, err := os.Stat(c.tokenFile); err != nil || !info.Mode().IsRegular() {
			return last, nil
		}
		if token, err := readToken(c.tokenFile); err == nil {
			last = token
		}
		return last, nil
	}
	return nil
}

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return "", failure.Err // The path may be a misplaced token.
	}
	defer func() { _ = file.Close() }()
	const maxToken = 64 << 10
	text, err := io.ReadAll(io.LimitReader(file, maxToken))
	if err != nil {
		return "", err
	}
	var token secret
	_ = token.Set(string(text)) // It only trims.
	if token == "" || len(text) == maxToken || strings.ContainsFunc(string(token), unicode.IsControl) {
		return "", errors.New("it must have one token, on one line, in UTF-8")
	}
	return string(token), nil
}

// actionsToken is the token that GitHub Actions gives a job with the permission id-token: write.
type actionsToken struct {
	url, secret, audience string

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

func (a *actionsToken) get(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Now().Before(a.renewAt) {
		return a.token, nil
	}
	token, err := a.fetch(ctx)
	if err != nil {
		return "", err
	}
	a.token, a.renewAt = token, tokens.RenewalOf(token, time.Now())
	return token, nil
}

// fetch gives its errors the codes that say whether to try again.
func (a *actionsToken) fetch(ctx context.Context) (string, error) {
	failure := func(code connect.Code, cause string) error {
		return connect.NewWireError(code, errors.New("cannot get a token from GitHub Actions: "+cause))
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.url, nil)
	if err != nil {
		return "", failure(connect.CodeUnauthenticated, "ACTIONS_ID_TOKEN_REQUEST_URL is no URL")
	}
	query := request.URL.Query()
	query.Set("audience", a.audience)
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+a.secret)
	response, err := http.DefaultClient.Do(request)
	if transport, ok := errors.AsType[*url.Error](err); ok {
		return "", failure(connect.CodeUnavailable, transport.Err.Error())
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct{ Value string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) // An error page is no JSON, and its status is enough.
	switch status := response.StatusCode; {
	case status == http.StatusOK && answer.Value != "":
		return answer.Value, nil
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return "", failure(connect.CodeUnavailable, fmt.Sprint("it answered ", status))
	default:
		return "", failure(connect.CodeUnauthenticated, fmt.Sprint("it answered ", status))
	}
}
