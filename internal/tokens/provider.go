package tokens

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/time/rate"
)

const (
	// keysFresh is how long keys are used without asking the issuer, and keysLast how long while it does not answer.
	keysFresh = 5 * time.Minute
	keysLast  = time.Hour
	// Anyone can cause a fetch, with a token that no known key has signed. So after a burst there is one in each period.
	fetchPeriod = 5 * time.Second
	fetchBurst  = 3
	// Anyone can also have a code or a refresh token passed on.
	exchangesPerSecond = 20
)

// provider keeps what an issuer publishes. It asks only when that is needed, and makes one fetch at a time. The library's
// own key set would ask for every bad signature, and would keep a withdrawn key for ever.
type provider struct {
	location
	fetches, exchanges *rate.Limiter
	// Tests replace these.
	now  func() time.Time
	dial dialer

	mu    sync.Mutex
	known knowledge
	// fetching is closed when the fetch that is under way ends. It is nil if there is none.
	fetching chan struct{}
}

// knowledge is the result of the last fetch that worked, with its time, and the error of any later one.
type knowledge struct {
	discovery
	keys    []crypto.PublicKey
	fetched time.Time
	err     error
}

func newProvider(at location) *provider {
	return &provider{
		location:  at,
		fetches:   rate.NewLimiter(rate.Every(fetchPeriod), fetchBurst),
		exchanges: rate.NewLimiter(exchangesPerSecond, exchangesPerSecond),
		now:       time.Now,
	}
}

// verify checks a token's signature. If the known keys do not bear it out, the issuer may have a new one.
func (p *provider) verify(ctx context.Context, text string, config *oidc.Config) (*oidc.IDToken, error) {
	check := func(known knowledge) *oidc.IDToken {
		if !p.isUsable(known) {
			return nil
		}
		token, _ := oidc.NewVerifier(p.url, &oidc.StaticKeySet{PublicKeys: known.keys}, config).Verify(ctx, text)
		return token
	}
	known, isNew := p.current(ctx)
	token := check(known)
	if token == nil && !isNew {
		known = p.refresh(ctx)
		token = check(known)
	}
	switch {
	case token != nil:
		return token, nil
	case known.err != nil || !p.isUsable(known):
		return nil, p.failure(known)
	default:
		return nil, invalid("no key of its issuer has signed it")
	}
}

func (p *provider) isUsable(known knowledge) bool { return p.now().Sub(known.fetched) < keysLast }

func (p *provider) failure(known knowledge) *IssuerError {
	return &IssuerError{cause: fmt.Errorf("%s: %w", p.url, cmp.Or(known.err, errors.New("it has not answered yet")))}
}

// current returns knowledge that is fresh if it can be, and reports whether it has waited for a fetch. While the issuer is
// known to fail and its keys last, nobody waits for it.
func (p *provider) current(ctx context.Context) (_ knowledge, isNew bool) {
	known := p.last()
	switch {
	case p.now().Sub(known.fetched) < keysFresh:
		return known, false
	case known.err != nil && p.isUsable(known):
		p.begin(ctx)
		return known, false
	default:
		return p.refresh(ctx), true
	}
}

func (p *provider) last() knowledge {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known
}

// refresh waits for a fetch, unless there have been too many.
func (p *provider) refresh(ctx context.Context) knowledge {
	if done := p.begin(ctx); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return p.last()
}

// begin returns a channel that is closed when a fetch has ended, or nil if there have been too many. The fetch outlasts ctx,
// since others share it.
func (p *provider) begin(ctx context.Context) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetching != nil || !p.fetches.AllowN(p.now(), 1) {
		return p.fetching
	}
	p.fetching = make(chan struct{})
	go func() {
		found, keys, err := p.fetch(context.WithoutCancel(ctx))
		p.mu.Lock()
		defer p.mu.Unlock()
		if err == nil {
			p.known = knowledge{discovery: found, keys: keys, fetched: p.now()}
		} else {
			p.known.err = fmt.Errorf("%.400s", err.Error()) // Some of its text may be the issuer's.
		}
		close(p.fetching)
		p.fetching = nil
	}()
	return p.fetching
}

// Health says how an issuer answers.
type Health struct {
	URL string
	// Err is why the last fetch of its keys failed.
	Err error
	// KeysUntil is when the keys that were fetched before that stop counting. It is zero if there are none.
	KeysUntil time.Time
}

// Health waits for nothing. It has a failing issuer asked again, so that a later call sees its recovery.
func (i *Issuer) Health(ctx context.Context) Health {
	known := i.provider.last()
	if known.err != nil {
		i.provider.begin(ctx)
	}
	return i.provider.healthOf(known)
}

// Check asks the issuer for its keys, unless that has been done too often in the last seconds.
func (i *Issuer) Check(ctx context.Context) Health {
	return i.provider.healthOf(i.provider.refresh(ctx))
}

func (p *provider) healthOf(known knowledge) Health {
	health := Health{URL: p.url, Err: known.err}
	if p.isUsable(known) {
		health.KeysUntil = known.fetched.Add(keysLast)
	}
	return health
}
