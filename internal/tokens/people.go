package tokens

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sexton-dev/sexton/internal/tokens/signin"
)

// The errors of a sign-in, besides those of Identify.
var (
	ErrNoSuchIssuer   = errors.New("people cannot sign in with that issuer; it needs a clientId in Sexton's tokens file")
	ErrTooManySignIns = errors.New("too many people are signing in; try again")
	errOtherNonce     = errors.New("the issuer's token is not that of this sign-in")
)

// ForPeople returns the issuer with a URL if people can sign in with it, or nil.
func (f File) ForPeople(url string) *Issuer {
	for _, issuer := range f.Issuers {
		if issuer.ClientID != "" && issuer.URL == strings.TrimSuffix(url, "/") {
			return issuer
		}
	}
	return nil
}

// Start returns where a person signs in, and the secrets that tie their return to this attempt.
func (f File) Start(ctx context.Context, request signin.Request) (signin.Attempt, error) {
	_, config, err := f.configFor(ctx, request)
	if err != nil {
		return signin.Attempt{}, err
	}
	attempt := signin.Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	attempt.URL = config.AuthCodeURL(attempt.State, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier))
	return attempt, nil
}

// Finish exchanges the code with which a person has come back.
func (f File) Finish(ctx context.Context, request signin.Request) (signin.Session, error) {
	if request.Code == "" || request.Verifier == "" || request.Nonce == "" {
		return signin.Session{}, errors.New("the request needs a code, a verifier and a nonce")
	}
	session, identity, err := f.exchange(ctx, request, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
		return config.Exchange(ctx, request.Code, oauth2.VerifierOption(request.Verifier))
	})
	if err == nil && identity.nonce != request.Nonce {
		return signin.Session{}, errOtherNonce
	}
	return session, err
}

// Refresh exchanges a refresh token.
func (f File) Refresh(ctx context.Context, request signin.Request) (signin.Session, error) {
	if request.RefreshToken == "" {
		return signin.Session{}, errors.New("the request needs a refresh token")
	}
	session, _, err := f.exchange(ctx, request, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: request.RefreshToken}).Token()
	})
	return session, err
}

func (f File) configFor(ctx context.Context, request signin.Request) (*provider, *oauth2.Config, error) {
	issuer := f.ForPeople(request.Issuer)
	if issuer == nil {
		return nil, nil, ErrNoSuchIssuer
	}
	p := issuer.provider
	known, _ := p.current(ctx)
	if !p.isUsable(known) {
		return nil, nil, p.failure(known)
	}
	// The console navigates to this address, so it must be no script.
	if err := p.checkAddress(known.AuthURL); err != nil {
		return nil, nil, p.failure(knowledge{err: err})
	}
	return p, &oauth2.Config{
		ClientID:    issuer.ClientID,
		RedirectURL: request.RedirectURI,
		Endpoint:    oauth2.Endpoint{AuthURL: known.AuthURL, TokenURL: known.TokenURL, AuthStyle: oauth2.AuthStyleInParams},
		Scopes:      scopesAmong(known.Scopes),
	}, nil
}

// scopesAmong returns the scopes to ask for. An issuer may refuse a sign-in for one that it does not offer.
func scopesAmong(offered []string) []string {
	scopes := []string{oidc.ScopeOpenID}
	if len(offered) == 0 {
		offered = []string{oidc.ScopeProfile, oidc.ScopeEmail}
	}
	for _, scope := range []string{oidc.ScopeProfile, oidc.ScopeEmail, "groups", oidc.ScopeOfflineAccess} {
		if slices.Contains(offered, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// exchange makes one call to an issuer's token endpoint. It passes on only an ID token that a grant admits, with its refresh
// token, so that the gateway is no way for others to that issuer.
func (f File) exchange(
	ctx context.Context, request signin.Request, call func(context.Context, *oauth2.Config) (*oauth2.Token, error),
) (signin.Session, *Identity, error) {
	p, config, err := f.configFor(ctx, request)
	if err != nil {
		return signin.Session{}, nil, err
	}
	if !p.exchanges.Allow() {
		return signin.Session{}, nil, ErrTooManySignIns
	}
	client, err := p.client()
	if err != nil {
		return signin.Session{}, nil, p.failure(knowledge{err: err})
	}
	calling, cancel := context.WithTimeout(oidc.ClientContext(ctx, client), callTimeout)
	defer cancel()
	answer, err := call(calling, config)
	if err != nil {
		return signin.Session{}, nil, p.describeExchange(err)
	}
	text, _ := answer.Extra("id_token").(string)
	if text == "" {
		return signin.Session{}, nil, errors.New("the issuer gave no ID token")
	}
	identity, err := f.Identify(ctx, text)
	if err != nil {
		return signin.Session{}, nil, err
	}
	return signin.Session{Token: text, RefreshToken: answer.RefreshToken}, identity, nil
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// describeExchange keeps only the code of an issuer's refusal, since its text may quote what it was sent.
func (p *provider) describeExchange(err error) error {
	refusal, hasAnswered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !hasAnswered:
		return p.failure(knowledge{err: err})
	case refusal.Response.StatusCode >= http.StatusInternalServerError || !errorCode.MatchString(refusal.ErrorCode):
		return p.failure(knowledge{err: fmt.Errorf("its token endpoint answered %d", refusal.Response.StatusCode)})
	case strings.HasSuffix(refusal.ErrorCode, "_client"):
		return fmt.Errorf("the issuer refused with %s; the sign-in has run out, or Sexton is not a public client there", refusal.ErrorCode)
	default:
		return fmt.Errorf("the issuer refused with %s", refusal.ErrorCode)
	}
}
