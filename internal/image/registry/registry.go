// Package registry asks registries where tags point, with Docker's credentials. It sends one HEAD for that, and
// fetches a manifest only to learn the children of an index that it has not seen, or to compare two digests.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"k8s.io/utils/lru"

	"github.com/sexton-dev/sexton/internal/support/coalesce"
	"github.com/sexton-dev/sexton/internal/version"
)

const (
	// Timeout is the longest that a push waits for its registry.
	Timeout = 3 * time.Second
	// silentBackoff is how long a host that does not answer is left alone.
	silentBackoff = 15 * time.Second
	// throttledBackoff is how long a host that throttles is left alone if it does not say, and maxBackoff the most if it does.
	throttledBackoff = time.Minute
	maxBackoff       = time.Hour

	maxChildren     = 128
	rememberedItems = 2000
)

// Client is safe for concurrent use.
type Client struct {
	// plainHTTP lists hosts that have no TLS. Loopback and private addresses need not be among them.
	plainHTTP []string
	// pullers holds each repository's login, and manifests what each digest has been found to name.
	pullers, manifests *lru.Cache
	resolutions        coalesce.Reads[Resolution]

	mu sync.Mutex
	// backoffs holds the hosts that are being left alone.
	backoffs map[string]backoff
}

// backoff says until when a host is left alone, and why.
type backoff struct {
	until time.Time
	why   error
}

// New returns a client.
func New(plainHTTP []string) *Client {
	return &Client{
		plainHTTP: plainHTTP,
		pullers:   lru.New(rememberedItems),
		manifests: lru.New(rememberedItems),
		backoffs:  map[string]backoff{},
	}
}

// Resolution is where a tag points.
type Resolution struct {
	Digest string
	// Children holds the digests of an index's platforms.
	Children []string
}

// Resolve looks up a fully qualified tag, by a request that begins after a time. The zero time means now. No error
// quotes what the registry sent, which may echo a credential.
func (c *Client) Resolve(ctx context.Context, image string, after time.Time) (Resolution, error) {
	return c.resolutions.Get(image, after, func() (Resolution, error) {
		tag, err := name.NewTag(image, c.options(hostOf(image))...)
		if err != nil {
			return Resolution{}, err
		}
		return ask(ctx, c, hostOf(image), tag.Context(), func(ctx context.Context, puller *remote.Puller) (Resolution, error) {
			return c.resolve(ctx, puller, tag)
		})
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

// ask puts one question to a repository, unless its host is being left alone. It does not wait for a credential helper,
// which takes no context.
func ask[Answer any](
	ctx context.Context, c *Client, host string, repository name.Repository, question func(context.Context, *remote.Puller) (Answer, error),
) (Answer, error) {
	var none, answer Answer
	if err := c.whyBackingOff(host); err != nil {
		return none, err
	}
	puller, err := c.puller(host, repository)
	if err != nil {
		return none, c.explain(host, err)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = question(ctx, puller)
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.pullers.Remove(repository.Name()) // The puller would remember a failed login, and the credentials may change.
		return none, c.explain(host, err)
	}
	return answer, nil
}

func (c *Client) resolve(ctx context.Context, puller *remote.Puller, tag name.Tag) (Resolution, error) {
	head, err := puller.Head(ctx, tag)
	if err != nil {
		return Resolution{}, err
	}
	found := Resolution{Digest: head.Digest.String()}
	if !head.MediaType.IsIndex() {
		return found, nil
	}
	index, err := c.fetch(ctx, puller, tag.Context().Digest(found.Digest))
	for _, child := range index.children {
		found.Children = append(found.Children, child.digest)
	}
	return found, err
}

func (c *Client) puller(host string, repository name.Repository) (*remote.Puller, error) {
	known, _ := c.pullers.Get(repository.Name())
	if puller, ok := known.(*remote.Puller); ok {
		return puller, nil
	}
	puller, err := remote.NewPuller(
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("sexton/"+version.String()),
		remote.WithTransport(throttleWatch{c, host}),
		remote.WithRetryPredicate(func(error) bool { return false }), remote.WithRetryStatusCodes(http.StatusBadGateway),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}))
	if err == nil {
		c.pullers.Add(repository.Name(), puller)
	}
	return puller, err
}

// throttleWatch notices a 429 from a registry or its token service.
type throttleWatch struct {
	*Client
	host string
}

func (w throttleWatch) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := remote.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		wait := throttledBackoff
		if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32); err == nil {
			wait = time.Duration(seconds) * time.Second
		} else if until, err := http.ParseTime(response.Header.Get("Retry-After")); err == nil {
			wait = time.Until(until)
		}
		w.backOff(w.host, min(max(wait, time.Second), maxBackoff), fmt.Errorf("%s answered 429 Too Many Requests", w.host))
	}
	return response, err
}

// explain returns an error that quotes nothing that the registry sent. After a timeout it also starts to leave the host alone.
func (c *Client) explain(host string, err error) error {
	if refusal, answered := errors.AsType[*transport.Error](err); answered {
		return fmt.Errorf("%s answered %d %s", host, refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	if errors.Is(err, context.DeadlineExceeded) || isNetErr && netErr.Timeout() {
		err = fmt.Errorf("%s did not answer within %s", host, Timeout)
		c.backOff(host, silentBackoff, err)
		return err
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%s cannot be reached: %w", host, failure.Err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s: %w", host, untrusted)
	}
	if errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, &tls.RecordHeaderError{}) {
		return fmt.Errorf("%s has no TLS; name it in --plain-http-registries", host)
	}
	return fmt.Errorf("%s did not answer as a registry does, or its Docker credentials cannot be read", host)
}

func (c *Client) backOff(host string, wait time.Duration, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backoffs[host] = backoff{time.Now().Add(wait), why}
}

// whyBackingOff returns why a host is being left alone, or nil.
func (c *Client) whyBackingOff(host string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().After(c.backoffs[host].until) {
		delete(c.backoffs, host)
	}
	return c.backoffs[host].why
}
