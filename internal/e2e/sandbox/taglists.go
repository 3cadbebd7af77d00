package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/distribution/reference"
)

// maxPageSize is the most tags that the registry puts on a page.
const maxPageSize = 1000

// tagPager adds Link headers to the tag lists of the in-memory registry, which has none, and counts the lists.
type tagPager struct {
	registry http.Handler

	mu sync.Mutex
	// lists counts the first pages that were asked for, by repository.
	lists map[string]int
}

func (p *tagPager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	repository, isList := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/v2/"), "/tags/list")
	if !isList {
		p.registry.ServeHTTP(w, r)
		return
	}
	last := r.URL.Query().Get("last")
	if last == "" {
		p.mu.Lock()
		p.lists[repository]++
		p.mu.Unlock()
	}
	var page struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	whole := p.call(httptest.NewRequestWithContext(r.Context(), http.MethodGet, r.URL.Path, nil))
	if whole.Code != http.StatusOK || json.Unmarshal(whole.Body.Bytes(), &page) != nil {
		http.NotFound(w, r)
		return
	}
	page.Tags = slices.DeleteFunc(page.Tags, func(tag string) bool { return tag <= last })
	size, err := strconv.Atoi(r.URL.Query().Get("n"))
	if err != nil || size < 1 || size > maxPageSize {
		size = maxPageSize
	}
	if len(page.Tags) > size {
		page.Tags = page.Tags[:size]
		w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s&n=%d>; rel="next"`, r.URL.Path, page.Tags[size-1], size))
	}
	_ = json.NewEncoder(w).Encode(page) // The client may have gone.
}

func (p *tagPager) call(request *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	p.registry.ServeHTTP(response, request)
	return response
}

// Lists returns how often the tags of an image's repository have been listed. A list of several pages counts once. It is only
// for a registry that this process serves.
func (r *Registry) Lists(image string) (int, error) {
	repository, _, err := r.pathOf(image)
	r.pager.mu.Lock()
	defer r.pager.mu.Unlock()
	return r.pager.lists[repository], err
}

// AddTags gives a pushed image further tags, such as 1.4.0. It is quick enough for thousands, and is only for a registry that this
// process serves.
func (r *Registry) AddTags(ctx context.Context, image string, tags ...string) error {
	repository, pushed, err := r.pathOf(image)
	if err != nil {
		return err
	}
	manifests := "/v2/" + repository + "/manifests/"
	manifest := r.pager.call(httptest.NewRequestWithContext(ctx, http.MethodGet, manifests+pushed, nil))
	if manifest.Code != http.StatusOK {
		return fmt.Errorf("tag %q: it has not been pushed", image)
	}
	for _, tag := range tags {
		put := httptest.NewRequestWithContext(ctx, http.MethodPut, manifests+tag, bytes.NewReader(manifest.Body.Bytes()))
		put.Header.Set("Content-Type", manifest.Header().Get("Content-Type"))
		if answer := r.pager.call(put); answer.Code != http.StatusCreated {
			return fmt.Errorf("tag %q as %q: %s", image, tag, answer.Body)
		}
	}
	return nil
}

// pathOf returns the repository in this registry, and the tag or digest, of a name as a pod would spell it.
func (r *Registry) pathOf(image string) (repository, identifier string, err error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return "", "", fmt.Errorf("find %q: %w", image, err)
	}
	location, err := r.locate(named)
	if err != nil {
		return "", "", fmt.Errorf("find %q: %w", image, err)
	}
	return location.Context().RepositoryStr(), location.Identifier(), nil
}
