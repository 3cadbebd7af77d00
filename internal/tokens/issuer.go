package tokens

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/expression"
)

const (
	maxIssuers = 32
	// maxGrants bounds the expressions that one request has evaluated.
	maxGrants = 256
)

// Issuer is an OpenID Connect issuer that the file names, with what its tokens may do.
type Issuer struct {
	// URL has no slash at its end.
	URL string
	// ClientID is set if people can sign in.
	ClientID string

	// audiences has the client's id too, since the token of a sign-in is addressed to that.
	audiences []string
	actor     *expression.Expression
	grants    []grant
	provider  *provider
}

// grant gives the rights of a token to those whose claims meet a condition.
type grant struct {
	// label is how the log names the grant.
	label  string
	when   *expression.Expression
	rights Token
}

// issuerEntry is one issuer as the file has it.
type issuerEntry struct {
	URL, Audience, Actor string
	CAFile               string `yaml:"caFile"`
	TokenFile            string `yaml:"tokenFile"`
	ClientID             string `yaml:"clientId"`
	Grants               []grantEntry
}

type grantEntry struct {
	Name, When string
	Rights     rights `yaml:",inline"`
}

// issuer checks an entry, given the issuers before it in the file.
func (e issuerEntry) issuer(others []*Issuer) (_ *Issuer, err error) {
	issuer := &Issuer{
		URL:       strings.TrimSuffix(strings.TrimSpace(e.URL), "/"),
		ClientID:  strings.TrimSpace(e.ClientID),
		audiences: []string{strings.TrimSpace(e.Audience)},
	}
	if issuer.ClientID != "" {
		issuer.audiences = append(issuer.audiences, issuer.ClientID)
	}
	if err := cmp.Or(checkURL(issuer.URL), issuer.checkAgainst(others)); err != nil {
		return nil, err
	}
	if issuer.actor, err = expression.CompileForClaims("actor", cmp.Or(e.Actor, "claims.sub"), expression.String); err != nil {
		return nil, fmt.Errorf("actor: %w", err)
	}
	if len(e.Grants) == 0 || len(e.Grants) > maxGrants {
		return nil, fmt.Errorf("it needs 1 to %d grants, since an issuer alone admits nobody", maxGrants)
	}
	for i, entry := range e.Grants {
		compiled, err := entry.grant(i + 1)
		if err != nil {
			return nil, fmt.Errorf("grant %d: %w", i+1, err)
		}
		issuer.grants = append(issuer.grants, compiled)
	}
	issuer.provider = newProvider(location{url: issuer.URL, caFile: strings.TrimSpace(e.CAFile), tokenFile: strings.TrimSpace(e.TokenFile)})
	return issuer, nil
}

func checkURL(text string) error {
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Host == "" || !isConfidential(address):
		return errors.New("its url must begin with https://, unless the issuer is on loopback")
	case address.User != nil || strings.ContainsAny(text, "?#"):
		return errors.New("its url must have no password, query or fragment")
	case strings.Contains(address.Path, "/.well-known/"):
		return errors.New("its url must be the issuer's own, without /.well-known/…")
	default:
		return nil
	}
}

// checkAgainst lets an issuer be listed again only for other audiences, so that no grants are hidden by earlier ones.
func (i *Issuer) checkAgainst(others []*Issuer) error {
	switch {
	case len(others) == maxIssuers:
		return fmt.Errorf("there may be at most %d", maxIssuers)
	case i.audiences[0] == "":
		return errors.New("it needs an audience, or a token that was meant for another service would count")
	case slices.ContainsFunc(others, func(other *Issuer) bool { return other.addresses(i.URL, i.audiences) }):
		return errors.New("an earlier one has the same url, and the same audience or clientId; put all their grants in one")
	case i.ClientID != "" && (File{Issuers: others}).ForPeople(i.URL) != nil:
		return errors.New("an earlier one has the same url, and a clientId too")
	default:
		return nil
	}
}

func (e grantEntry) grant(number int) (g grant, err error) {
	switch {
	case strings.TrimSpace(e.When) == "":
		return g, errors.New("it needs `when`, since anyone may be able to get a token from the issuer")
	case e.Name != "" && !plainName.MatchString(e.Name):
		return g, errPlainName
	}
	g.label = strings.TrimSpace(fmt.Sprintf("grant %d %s", number, e.Name))
	if g.when, err = expression.CompileForClaims("when", e.When, expression.Boolean); err != nil {
		return g, fmt.Errorf("when: %w", err)
	}
	err = e.Rights.giveTo(&g.rights)
	return g, err
}

// addresses reports whether the issuer is the one for a token with these claims.
func (i *Issuer) addresses(iss string, aud []string) bool {
	const google = "accounts.google.com" // Google leaves the scheme out of some of its tokens.
	if iss == google {
		iss = "https://" + google
	}
	isOwn := func(audience string) bool { return slices.Contains(i.audiences, audience) }
	return strings.TrimSuffix(iss, "/") == i.URL && slices.ContainsFunc(aud, isOwn)
}

// Inherit takes over what an earlier version of the file has learnt from its issuers, so that an edit calls none of them, and
// locks nobody out while one is down. Call it before the file is in force.
func (f File) Inherit(earlier File) {
	for _, issuer := range f.Issuers {
		for _, former := range earlier.Issuers {
			if former.provider.location == issuer.provider.location {
				issuer.provider = former.provider
			}
		}
	}
}
