// Package registry asks registries where tags point. It sends one HEAD for that, and fetches a manifest only if the HEAD
// does not tell, to learn the children of an index that it has not seen, or to compare two digests. It also lists a
// repository's tags (list.go), and chooses among them (selections.go).
//
// A Client logs in with Sexton's own credentials (login.go), or with a namespace's pull secrets (keyring.go). Nothing that it
// remembers or shares passes from one namespace to another, or between a namespace and Sexton itself. No error quotes a
// credential, or what a registry sent, which may echo one (problems.go).
package registry

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"k8s.io/utils/lru"

	"github.com/sexton-dev/sexton/internal/image/cloud"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
	"github.com/sexton-dev/sexton/internal/version"
)

const (
	// Timeout is the longest that a registry may take to answer one login's question.
	Timeout = 3 * time.Second

	maxChildren     = 128
	rememberedItems = 2000
)

// Client is safe for concurrent use.
type Client struct {
	*shared
	// keyring is nil if the client has Sexton's own credentials.
	keyring *Keyring
}

// shared is what a client has in common with those that With makes of it. Whatever is about a registry goes by Client.key.
type shared struct {
	// plainHTTP lists hosts that have no TLS. Loopback and private addresses need not be among them.
	plainHTTP []string
	own       ownLogins
	// pullers holds each repository's session, and manifests what each digest has been found to name.
	pullers, manifests *lru.Cache
	resolutions        coalesce.Reads[Resolution]
	backoffs           backoffs
	listTimeout        time.Duration
}

// New returns a client with Docker's credentials, and with the workload identities of some clouds.
func New(plainHTTP []string, clouds ...cloud.Cloud) *Client {
	return &Client{shared: &shared{
		plainHTTP:   plainHTTP,
		own:         ownLogins{clouds: clouds, tokens: lru.New(rememberedItems), timeout: LoginTimeout},
		pullers:     lru.New(rememberedItems),
		manifests:   lru.New(rememberedItems),
		backoffs:    backoffs{byKey: lru.New(rememberedItems)},
		listTimeout: ListTimeout,
	}}
}

// With returns a client that logs in with a namespace's pull secrets, and with nothing else.
func (c *Client) With(keyring *Keyring) *Client { return &Client{shared: c.shared, keyring: keyring} }

// key keeps what is remembered of something apart from what another namespace knows of it.
func (c *Client) key(parts ...string) string {
	owner := ""
	if c.keyring != nil {
		owner = c.keyring.owner
	}
	return owner + "\x00" + strings.Join(parts, "\x00")
}

// Resolution is where a tag points.
type Resolution struct {
	Digest string
	// Children holds the digests of an index's platforms.
	Children []string
}

// Resolve looks up a fully qualified tag, by a request that begins after a time. The zero time means now.
func (c *Client) Resolve(ctx context.Context, image string, after time.Time) (Resolution, error) {
	return c.resolutions.Get(c.key(image, c.keyring.fingerprint()), after, func() (Resolution, error) {
		tag, err := name.NewTag(image, c.options(hostOf(image))...)
		if err != nil {
			return Resolution{}, err
		}
		return ask(ctx, c, hostOf(image), tag.Context(), brief(func(ctx context.Context, puller *remote.Puller) (Resolution, error) {
			return c.resolve(ctx, puller, tag)
		}))
	})
}

func hostOf(image string) string {
	host, _, _ := strings.Cut(image, "/")
	return host
}

func (c *Client) options(host string) []name.Option {
	if slices.Contains(c.plainHTTP, host) {
		return []name.Option{name.Insecure}
	}
	return nil
}

// question is something to ask of a repository.
type question[Answer any] struct {
	put func(context.Context, *remote.Puller) (Answer, error)
	// late is the error if the answer takes longer than the timeout.
	timeout time.Duration
	late    error
}

// brief returns a question that takes a request or two.
func brief[Answer any](put func(context.Context, *remote.Puller) (Answer, error)) question[Answer] {
	return question[Answer]{put: put, timeout: Timeout, late: context.DeadlineExceeded}
}

// ask puts one question to a repository, unless its host is being left alone. Like the kubelet, it tries each login in turn.
func ask[Answer any](ctx context.Context, c *Client, host string, repository name.Repository, q question[Answer]) (Answer, error) {
	var none Answer
	if err := c.backoffs.why(c.key(host)); err != nil {
		return none, err
	}
	if c.keyring == nil {
		return askAsSexton(ctx, c, host, repository, q)
	}
	logins := c.keyring.loginsFor(host + "/" + repository.RepositoryStr())
	if len(logins) == 0 {
		return none, &NoLoginError{c.keyring.whyNoLogin(host)}
	}
	var failure error
	var tried []string
	for _, login := range logins {
		key := c.key(repository.Name(), login.fingerprint())
		answer, err := askIn(ctx, c.session(key, host, repository, login), q)
		if err == nil {
			return answer, nil
		}
		c.pullers.Remove(key)
		tried = append(tried, login.source)
		if !saysMissing(failure) || !isDenial(err) { // That a later login is refused takes nothing back.
			failure = err
		}
		if _, answered := errors.AsType[*transport.Error](err); !answered {
			break // Another login would fare no better.
		}
	}
	return none, c.keyring.withProblems(c.explain(host, "the pull secret "+strings.Join(slices.Compact(tried), ", "), failure))
}

// askAsSexton asks with Sexton's own credentials. Getting those may be slow, so it is done only when there is no session.
func askAsSexton[Answer any](ctx context.Context, c *Client, host string, repository name.Repository, q question[Answer]) (Answer, error) {
	var none Answer
	key := c.key(repository.Name())
	if known, found := c.knownSession(key); found {
		answer, err := askIn(ctx, known, q)
		if err == nil {
			return answer, nil
		}
		c.pullers.Remove(key)
		if !isDenial(err) { // After a denial, the credentials may only have expired or been changed.
			return none, c.explain(host, known.source, err)
		}
	}
	login, err := c.own.get(ctx, host, repository, !slices.Contains(c.plainHTTP, host))
	if err != nil {
		if errors.Is(err, errSlowLogin) {
			c.backoffs.start(c.key(host), silentBackoff, err)
		}
		return none, err
	}
	answer, err := askIn(ctx, c.session(key, host, repository, login), q)
	if err != nil {
		c.pullers.Remove(key) // The puller would remember a failed login, and the credentials may change.
		return none, c.explain(host, login.source, err)
	}
	return answer, nil
}

// session is a login to one repository, with the token that the registry has given for it.
type session struct {
	puller *remote.Puller
	source string
	// err is set if there is no puller.
	err error
}

func askIn[Answer any](ctx context.Context, s session, q question[Answer]) (answer Answer, err error) {
	if s.err != nil {
		return answer, s.err
	}
	answer, err = within(ctx, q.timeout, func(ctx context.Context) (Answer, error) { return q.put(ctx, s.puller) })
	if errors.Is(err, context.DeadlineExceeded) {
		err = q.late
	}
	return answer, err
}

// within bounds a call, even if a part of it takes no context, or waits for another caller's.
func within[Result any](ctx context.Context, limit time.Duration, call func(context.Context) (Result, error)) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var none, result Result
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil && ctx.Err() != nil {
			return none, ctx.Err()
		}
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *Client) knownSession(key string) (session, bool) {
	known, _ := c.pullers.Get(key)
	found, ok := known.(session)
	return found, ok
}

func (c *Client) session(key, host string, repository name.Repository, login login) session {
	if known, found := c.knownSession(key); found {
		return known
	}
	authenticator := authn.Anonymous
	if login.config != (authn.AuthConfig{}) {
		authenticator = authn.FromConfig(login.config)
	}
	puller, err := remote.NewPuller(
		remote.WithAuth(authenticator), remote.WithUserAgent("sexton/"+version.String()),
		remote.WithTransport(pageGuard{repository, throttleWatch{backoffs: &c.backoffs, key: c.key(host), host: host}}),
		remote.WithPageSize(pageSize),
		remote.WithRetryPredicate(func(error) bool { return false }), remote.WithRetryStatusCodes(http.StatusBadGateway),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}))
	created := session{puller: puller, source: login.source, err: err}
	c.pullers.Add(key, created)
	return created
}

func (c *Client) resolve(ctx context.Context, puller *remote.Puller, tag name.Tag) (Resolution, error) {
	var found manifest
	head, err := puller.Head(ctx, tag)
	switch {
	case err == nil && (head.MediaType.IsImage() || head.MediaType.IsSchema1()):
		found.digest = head.Digest.String()
	case err == nil:
		found, err = c.fetch(ctx, puller, tag.Context().Digest(head.Digest.String()))
	case needsGET(err):
		found, err = c.get(ctx, puller, tag)
	}
	resolution := Resolution{Digest: found.digest}
	for _, child := range found.children {
		resolution.Children = append(resolution.Children, child.digest)
	}
	return resolution, err
}

// needsGET reports whether a HEAD has failed only because the registry takes none, or leaves out the digest, the type or the
// length. The specification long allowed that, and containerd then fetches the manifest and hashes it.
func needsGET(err error) bool {
	if refusal, refused := errors.AsType[*transport.Error](err); refused {
		return refusal.StatusCode == http.StatusMethodNotAllowed || refusal.StatusCode == http.StatusNotImplemented
	}
	_, unanswered := errors.AsType[*url.Error](err)
	return !unanswered
}
