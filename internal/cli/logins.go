package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"connectrpc.com/connect"
	"github.com/gofrs/flock"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/support/atomicfile"
	"github.com/sexton-dev/sexton/internal/tokens"
	"github.com/sexton-dev/sexton/internal/tokens/signin"
)

// login is a stored sign-in. Each server has a file of its own.
type login struct {
	// Server is for whoever reads the file.
	Server string `json:"server"`
	Issuer string `json:"issuer"`
	signin.Session
	RenewAt time.Time `json:"renewAt"`
}

// loginPath goes by the server's whole URL, so that a token is sent to no other host, port, scheme or path.
func (c *client) loginPath() (string, error) {
	folder, err := os.UserConfigDir()
	hash := sha256.Sum256([]byte(c.server))
	return filepath.Join(folder, "sexton", "logins", fmt.Sprintf("%x.json", hash[:16])), err
}

func (c *client) hasLogin() bool {
	path, err := c.loginPath()
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// useLogin has the client send the stored token, which no redirect may take elsewhere.
func (c *client) useLogin() {
	c.bearer = c.loginToken
	c.http = withoutRedirects(c.http)
}

// withLogin calls use with the path of the server's file, while no other command does. An issuer may take each refresh
// token only once.
func (c *client) withLogin(ctx context.Context, use func(path string) error) error {
	path, err := c.loginPath()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	return errors.Join(use(path), lock.Unlock())
}

func (c *client) readLogin() (stored login, _ error) {
	path, _ := c.loginPath() // hasLogin has found the file.
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &stored) != nil {
		return stored, errSignInAgain(errors.New("its file cannot be read"))
	}
	return stored, nil
}

func (c *client) writeLogin(path, issuer string, session signin.Session) error {
	stored := login{Server: c.server, Issuer: issuer, Session: session, RenewAt: tokens.RenewalOf(session.Token, time.Now())}
	return atomicfile.Write(path, func(draft *os.File) error { return json.NewEncoder(draft).Encode(stored) }, os.Rename)
}

func errSignInAgain(cause error) error {
	return connect.NewWireError(connect.CodeUnauthenticated, fmt.Errorf("your sign-in has ended: %w; run `sexton login`", cause))
}

// loginToken returns the stored token, which it renews when that is due. It serves until it expires, even if it cannot be renewed.
func (c *client) loginToken(ctx context.Context) (string, error) {
	stored, err := c.readLogin()
	if err != nil || time.Now().Before(stored.RenewAt) {
		return stored.Token, err
	}
	err = c.withLogin(ctx, func(path string) error { return c.renewLogin(ctx, path) })
	if err == nil {
		stored, err = c.readLogin()
	}
	if hasLifeLeft := tokens.RenewalOf(stored.Token, time.Now()).After(time.Now()); hasLifeLeft {
		return stored.Token, nil
	}
	return stored.Token, err
}

func (c *client) renewLogin(ctx context.Context, path string) error {
	stored, err := c.readLogin()
	switch {
	case err != nil || time.Now().Before(stored.RenewAt): // Another command may have renewed it meanwhile.
		return err
	case stored.RefreshToken == "":
		return errSignInAgain(errors.New("it has expired"))
	}
	request := &signin.Request{Issuer: stored.Issuer, RefreshToken: stored.RefreshToken}
	session, err := callSignIn[signin.Session](ctx, c, signin.RefreshRoute, request)
	if refusal, ok := errors.AsType[*connect.Error](err); ok && refusal.Code() == connect.CodePermissionDenied {
		return errSignInAgain(refusal.Unwrap())
	}
	if err != nil {
		return err
	}
	return c.writeLogin(path, stored.Issuer, session)
}

// callSignIn calls one of the gateway's routes for signing in, by GET if there is no request. A refusal that will not pass
// has the code PermissionDenied.
func callSignIn[Answer signin.Issuers | signin.Attempt | signin.Session](
	ctx context.Context, c *client, route string, step *signin.Request,
) (answer Answer, _ error) {
	method, body := http.MethodGet, []byte{}
	if step != nil {
		method = http.MethodPost
		body, _ = json.Marshal(step) // It has only strings.
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.server+route, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := withoutRedirects(c.http).Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode == http.StatusOK && decoder.Decode(&answer) == nil {
		return answer, nil
	}
	var problem pushes.Problem
	_ = decoder.Decode(&problem) // A proxy's error page is no JSON, and its status is enough.
	code := connect.CodePermissionDenied
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		code = connect.CodeUnavailable
	}
	if problem.Error == badToken { // A gateway from before sign-in wants a token on every route.
		problem.Error = ""
	}
	unexpected := fmt.Sprintf("%s answered %s; is it Sexton's gateway, and as new as this program?", c.server, response.Status)
	return answer, connect.NewWireError(code, errors.New(cmp.Or(problem.Error, unexpected)))
}
