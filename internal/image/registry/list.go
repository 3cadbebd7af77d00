package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	// ListTimeout is the longest that a registry may take for all pages of a list of tags.
	ListTimeout = time.Minute
	// MaxTags bounds a list. A longer one is refused, since a part of it may lack the highest tag.
	MaxTags = 100_000

	// pageSize is the most that ECR takes. Quay sends 100 whatever is asked, and Google's registries may send all at once.
	pageSize = 1000
	maxPages = 2000
	// maxPageBytes leaves room for Google's registries, which describe each manifest besides.
	maxPageBytes = 32 << 20
)

// listError completes "the list of tags at HOST".
type listError string

func (e listError) Error() string { return string(e) }

const deleteOldTags = "; delete old tags, or announce pushes in place of polling"

var (
	errTooManyTags  = listError(fmt.Sprintf("has more than %d tags", MaxTags) + deleteOldTags)
	errTooManyPages = listError(fmt.Sprintf("has more than %d pages", maxPages) + deleteOldTags)
	errLargePage    = listError(fmt.Sprintf("has a page of more than %d MiB", maxPageBytes>>20) + deleteOldTags)
	errSlowList     = listError("did not come within a minute; see the registry's own status or log" + deleteOldTags)
	errLinkLoops    = listError("leads back to an earlier page; check that any proxy in between passes queries on")
	errForeignLink  = listError("leads to another host; correct the registry's external URL, or any proxy in between")
)

// validTag is the distribution specification's grammar.
var validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// List returns the tags of a fully qualified repository, bare and sorted. It drops whatever in the list is no valid tag.
func (c *Client) List(ctx context.Context, repository string) ([]string, error) {
	parsed, err := name.NewRepository(repository, c.options(hostOf(repository))...)
	if err != nil {
		return nil, err
	}
	return ask(ctx, c, hostOf(repository), parsed, question[[]string]{
		timeout: c.listTimeout, late: errSlowList,
		put: func(ctx context.Context, puller *remote.Puller) ([]string, error) {
			tags, err := list(ctx, puller, parsed)
			if _, isLarge := errors.AsType[*http.MaxBytesError](err); isLarge {
				return nil, errLargePage
			}
			return tags, err
		},
	})
}

func list(ctx context.Context, puller *remote.Puller, repository name.Repository) ([]string, error) {
	lister, err := puller.Lister(ctx, repository)
	if err != nil {
		return nil, err
	}
	read := listing{address: listAddress(repository), tags: map[string]bool{}, asked: map[string]bool{}}
	for lister.HasNext() {
		page, err := lister.Next(ctx)
		if read.isGuess && refusesQuery(err) {
			break
		}
		if err != nil {
			return nil, err
		}
		if page.Next, err = read.take(page); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(read.tags)), nil
}

// listing is a list of tags as far as it has been read.
type listing struct {
	// address is the start of the URL of every page.
	address string
	tags    map[string]bool
	// asked holds the URLs of the pages after the first.
	asked map[string]bool
	// isGuess is set if no Link has named the next page.
	isGuess bool
}

// take adds a page, and returns the URL of the next one, or "".
func (l *listing) take(page *remote.Tags) (next string, err error) {
	before := len(l.tags)
	for _, tag := range page.Tags {
		if validTag.MatchString(tag) {
			l.tags[tag] = true
		}
		if len(l.tags) > MaxTags {
			return "", errTooManyTags
		}
	}
	next = page.Next
	// The specification lets a registry cut its list at the size that was asked for, and send no Link.
	l.isGuess = next == "" && len(page.Tags) == pageSize && len(l.tags) > before
	if l.isGuess {
		next = fmt.Sprintf("%sn=%d&last=%s", l.address, pageSize, url.QueryEscape(page.Tags[pageSize-1]))
	}
	switch {
	case next == "":
		return "", nil
	case !strings.HasPrefix(next, l.address): // The library also takes a URL from the page's body, unchecked.
		return "", errForeignLink
	case l.asked[next]:
		return "", errLinkLoops
	case len(l.asked)+1 >= maxPages:
		return "", errTooManyPages
	}
	l.asked[next] = true
	return next, nil
}

// refusesQuery reports whether a registry takes no tag as the place to go on from. One that has tokens for that sends Links.
func refusesQuery(err error) bool {
	refusal, answered := errors.AsType[*transport.Error](err)
	return answered && (refusal.StatusCode == http.StatusBadRequest || refusal.StatusCode == http.StatusMethodNotAllowed)
}
