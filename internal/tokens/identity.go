package tokens

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	maxJWT   = 16 << 10
	maxActor = 200
	// clockSkew is how far an issuer's clock may be ahead.
	clockSkew = time.Minute
)

// algorithms has none with a shared secret, since the issuer's public key could be taken for that secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Identity is the bearer of an issuer's token, whom a grant admits.
type Identity struct {
	// Token has the actor's name and the grant's rights.
	Token  *Token
	Issuer string

	nonce string
	// text returns the issuer's token. It is a function, so that no formatting of an Identity can print that.
	text func() string
}

// IssuerError says that a token can be neither accepted nor refused. Its text is for anyone, and its cause for an admin.
type IssuerError struct{ cause error }

func (e *IssuerError) Error() string {
	return "Sexton cannot reach the token's issuer; try again, and see `sexton doctor` if it lasts"
}

func (e *IssuerError) Unwrap() error { return e.cause }

// GrantError says that a valid token may do nothing. Its text is for the bearer, and its cause for an admin.
type GrantError struct {
	text  string
	cause error
}

func (e *GrantError) Error() string { return e.text }
func (e *GrantError) Unwrap() error { return e.cause }

func invalid(why string) error { return errors.New("the token is not valid: " + why) }

// Identify checks an issuer's token, and finds its grant. An error that is no IssuerError or GrantError means that the
// token is not valid. It calls no issuer but those of the file, and none for a token that it can refuse without a key.
func (f File) Identify(ctx context.Context, text string) (*Identity, error) {
	issuer, algorithm, err := f.issuerOf(text, time.Now())
	if err != nil {
		return nil, err
	}
	// issuerOf has matched the issuer and the audience, more widely than the library can.
	config := &oidc.Config{SkipIssuerCheck: true, SkipClientIDCheck: true, SupportedSigningAlgs: []string{algorithm}}
	verified, err := issuer.provider.verify(ctx, text, config)
	if err != nil {
		return nil, err
	}
	var payload json.RawMessage
	var claims unstructured.Unstructured
	// Unlike the standard decoder, this one keeps whole numbers whole.
	if verified.Claims(&payload) != nil || utiljson.Unmarshal(payload, &claims.Object) != nil {
		return nil, invalid("its claims are malformed")
	}
	token, err := issuer.admit(&claims, f.Set)
	if err != nil {
		return nil, err
	}
	return &Identity{Token: token, Issuer: issuer.URL, nonce: verified.Nonce, text: func() string { return text }}, nil
}

// StillAdmits reports whether an identity's token is still valid, and lets it see the same.
func (f File) StillAdmits(ctx context.Context, identity *Identity) bool {
	now, err := f.Identify(ctx, identity.text())
	return err == nil && now.Token.SeesTheSame(identity.Token)
}

// issuerOf checks all of a token but its signature, and returns the issuer that has to have made that.
func (f File) issuerOf(text string, now time.Time) (_ *Issuer, algorithm string, _ error) {
	if len(text) > maxJWT {
		return nil, "", invalid("it has more than 16 KiB")
	}
	claims, algorithm, err := readUnverified(text)
	if err != nil {
		return nil, "", err
	}
	found := slices.IndexFunc(f.Issuers, func(issuer *Issuer) bool { return issuer.addresses(claims.Issuer, claims.Audience) })
	switch {
	case found < 0:
		return nil, "", invalid("its issuer or its audience is not in Sexton's tokens file")
	case !now.Before(claims.Expiry.Time()):
		return nil, "", invalid("it has expired, or has no expiry")
	case now.Add(clockSkew).Before(claims.NotBefore.Time()):
		return nil, "", invalid("its time has not begun")
	default:
		return f.Issuers[found], algorithm, nil
	}
}

// admit returns the rights of the first grant that holds, under the actor's name. A condition that fails, as it does on a
// missing claim, does not hold.
func (i *Issuer) admit(claims *unstructured.Unstructured, named Set) (*Token, error) {
	actor, err := i.actor.StringOf(claims)
	if err != nil || strings.TrimSpace(actor) == "" {
		text := "the token is valid, but its issuer's `actor` in Sexton's tokens file finds no name in it"
		return nil, &GrantError{text: text, cause: fmt.Errorf("%s: %w", i.URL, cmp.Or(err, errors.New("actor gives an empty string")))}
	}
	name := i.nameOf(actor, named)
	var firstFailure error
	for _, grant := range i.grants {
		holds, err := grant.when.Holds(claims)
		if holds {
			token := grant.rights
			token.Name = name
			return &token, nil
		}
		if err != nil && firstFailure == nil {
			firstFailure = fmt.Errorf("%s: %w", grant.label, err)
		}
	}
	text := fmt.Sprintf("the token of %q is valid, but no grant in Sexton's tokens file holds for it", name)
	return nil, &GrantError{text: text, cause: fmt.Errorf("%s: %w", i.URL, cmp.Or(firstFailure, errors.New("each `when` is false")))}
}

// nameOf makes an actor, whose text a user may have chosen, fit for the ledger: one visible line of bounded length. One
// that could be taken for a token's name, or for one that Sexton uses itself, is followed by the issuer.
func (i *Issuer) nameOf(actor string, named Set) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, strings.Join(strings.Fields(actor), " "))
	if short := fmt.Sprintf("%.*s", maxActor, name); short != name {
		// The hash keeps apart the names that differ only further on.
		hash := sha256.Sum256([]byte(actor))
		return fmt.Sprintf("%s…%x", short, hash[:4])
	}
	isLike := func(other string) bool { return strings.EqualFold(name, other) }
	if slices.ContainsFunc(reservedNames, isLike) || slices.ContainsFunc(named, func(token *Token) bool { return isLike(token.Name) }) {
		return name + " (" + i.URL + ")"
	}
	return name
}

// RenewalOf returns when the bearer of a token that was got just now should get the next: halfway through its life. The
// life is at most what the token says of itself, in case this machine's clock is behind.
func RenewalOf(text string, now time.Time) time.Time {
	claims, _, err := readUnverified(text)
	if err != nil {
		return now
	}
	life := claims.Expiry.Time().Sub(now)
	if claims.IssuedAt != nil {
		life = min(life, claims.Expiry.Time().Sub(claims.IssuedAt.Time()))
	}
	return now.Add(life / 2)
}

func readUnverified(text string) (claims jwt.Claims, algorithm string, _ error) {
	token, err := jwt.ParseSigned(text, algorithms)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return claims, "", invalid("it is malformed, or not signed with a key pair")
	}
	return claims, token.Headers[0].Algorithm, nil
}
