package registry

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

const listPath = "/tags/list"

// listAddress returns the URL of a repository's list of tags, up to its query.
func listAddress(repository name.Repository) string {
	return repository.Scheme() + "://" + repository.RegistryStr() + "/v2/" + repository.RepositoryStr() + listPath + "?"
}

// pageGuard bounds each page of a list of tags, and keeps only the query of its Link. So every page is asked of the repository
// itself. That also mends the Links that the library would refuse or follow astray: those with the wrong scheme, from behind a
// proxy or from a private address with TLS, and those that lack a part of the path, as Artifactory's have.
type pageGuard struct {
	repository name.Repository
	next       http.RoundTripper
}

func (g pageGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK || !strings.HasSuffix(request.URL.Path, listPath) {
		return response, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxPageBytes)
	link := nextLink(response.Header)
	response.Header.Del("Link")
	if link == "" {
		return response, nil
	}
	next, err := request.URL.Parse(link)
	registry := &url.URL{Host: g.repository.RegistryStr()} // After a redirect, the request's host is another.
	if err != nil || !sameHost(next, request.URL) && !sameHost(next, registry) {
		_ = response.Body.Close() // Nothing of it is used.
		return nil, errForeignLink
	}
	response.Header.Set("Link", "<"+listAddress(g.repository)+next.RawQuery+">")
	return response, nil
}

// sameHost ignores ports, which a proxy may leave out.
func sameHost(a, b *url.URL) bool { return strings.EqualFold(a.Hostname(), b.Hostname()) }

var (
	linkWithParameters = regexp.MustCompile(`<([^>]*)>([^<]*)`)
	relation           = regexp.MustCompile(`(?i)\brel\s*=\s*"?([\w ]*)`)
)

// nextLink returns the URL of the first Link that is to the next page, or does not say what it is to.
func nextLink(header http.Header) string {
	for _, link := range linkWithParameters.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if rel := relation.FindStringSubmatch(link[2]); rel == nil || strings.Contains(strings.ToLower(rel[1]), "next") {
			return link[1]
		}
	}
	return ""
}
