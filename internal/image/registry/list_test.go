package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/registry"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// versionTags returns 1.0.0, 1.0.1 and so on, with a hundred patches to a minor version, sorted as text.
func versionTags(count int) (tags []string) {
	for i := range count {
		tags = append(tags, fmt.Sprintf("1.%d.%d", i/100, i%100))
	}
	slices.Sort(tags)
	return tags
}

func writeTags(w http.ResponseWriter, tags ...string) {
	_ = json.NewEncoder(w).Encode(struct {
		Tags []string `json:"tags"`
	}{tags})
}

// paged serves sorted tags in pages. In the link, QUERY stands for that of the next page and HOST for the registry.
func paged(tags []string, size int, link string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/shop/web/tags/list" || r.FormValue("n") != "1000" {
			http.Error(w, "not a page", http.StatusTeapot)
			return
		}
		first, found := slices.BinarySearch(tags, r.FormValue("last"))
		if found {
			first++
		}
		page := tags[first:min(first+size, len(tags))]
		if first+size < len(tags) && link != "" {
			w.Header().Set("Link", strings.NewReplacer("QUERY", "n=1000&last="+page[size-1], "HOST", r.Host).Replace(link))
		}
		writeTags(w, page...)
	}
}

const plainLink = `</v2/shop/web/tags/list?QUERY>; rel="next"`

func (m *mock) repository() string { return imagename.Repository(m.image) }

func (m *mock) listQuery(selections ...*pb.Selection) *pb.RegistryQuery {
	return &pb.RegistryQuery{Image: imagename.ListOf(m.repository()), Selections: selections, Cluster: "eu"}
}

func (m *mock) expectPages(t *testing.T, pages int) {
	t.Helper()
	m.expect(t, slices.Repeat([]string{"GET"}, pages)...)
}

func TestAListIsReadWholeHoweverItIsPaged(t *testing.T) {
	tags := versionTags(2000)
	for name, c := range map[string]struct {
		serve http.HandlerFunc
		want  []string
		pages int
	}{
		"with Links":               {paged(tags, 1000, plainLink), tags, 3}, // The last page is full, so there might be more.
		"in smaller pages":         {paged(tags, 100, plainLink), tags, 20},
		"all at once":              {paged(tags, 2000, ""), tags, 1},
		"without Links":            {paged(tags[:1500], 1000, ""), tags[:1500], 2},
		"with the wrong scheme":    {paged(tags, 900, `<https://HOST/v2/shop/web/tags/list?QUERY>; rel="next"`), tags, 3},
		"with the wrong path":      {paged(tags, 900, `</v2/web/tags/list?QUERY>; rel=next`), tags, 3},
		"with a Link back as well": {paged(tags, 900, `<?n=1000>; rel="prev", `+plainLink), tags, 3},
		"with no tags":             {paged(nil, 1000, plainLink), nil, 1},
		"ignoring the query":       {func(w http.ResponseWriter, _ *http.Request) { writeTags(w, tags[:1000]...) }, tags[:1000], 2},
		"refusing a tag as a token": {func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("last") != "" {
				w.WriteHeader(http.StatusBadRequest)
			}
			writeTags(w, tags[:1000]...)
		}, tags[:1000], 2},
		"with what is no tag": {func(w http.ResponseWriter, _ *http.Request) {
			writeTags(w, "b", "", "a", "b", "-a", "a b", "a\n", "é", "1.0+5", "a@sha256:0", "x/y", strings.Repeat("a", 129))
		}, []string{"a", "b"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := startMock(t, c.serve)
			if got, err := registry.New(nil).List(t.Context(), m.repository()); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("got %d tags, want %d: %v", len(got), len(c.want), err)
			}
			m.expectPages(t, c.pages)
		})
	}
}

func TestAListThatCannotBeReadWholeIsAProblemThatQuotesNothing(t *testing.T) {
	tags := versionTags(2000)
	secondPage := func(trouble http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("last") == "" {
				paged(tags, 1000, plainLink)(w, r)
			} else {
				trouble(w, r)
			}
		}
	}
	says := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	other := startMock(t, nil)
	elsewhere := "http://" + strings.Replace(other.host(), "127.0.0.1", "localhost", 1) + "/v2/hunter2/tags/list?n=1"
	for name, c := range map[string]struct {
		serve http.HandlerFunc
		want  string
	}{
		"too many tags": {paged(versionTags(registry.MaxTags+1), 50_000, plainLink), "has more than 100000 tags"},
		"endless pages": {func(w http.ResponseWriter, r *http.Request) {
			page, _ := strconv.Atoi(r.FormValue("page"))
			w.Header().Set("Link", fmt.Sprintf("<?page=%d>", page+1))
			writeTags(w)
		}, "has more than 2000 pages"},
		"a huge page":       {says(http.StatusOK, `{"name": "`+strings.Repeat("a", 32<<20)), "has a page of more than 32 MiB"},
		"a loop":            {paged(tags, 1000, `<?n=1000&hunter2>; rel="next"`), "leads back to an earlier page"},
		"another host":      {paged(tags, 1000, "<"+elsewhere+`>; rel="next"`), "leads to another host"},
		"a URL in the body": {says(http.StatusOK, `{"next": "`+elsewhere+`"}`), "leads to another host"},
		"no JSON":           {says(http.StatusOK, "<html>hunter2"), "did not answer as a registry does"},
		"a page fails":      {secondPage(says(http.StatusInternalServerError, "hunter2")), "answered 500"},
		"a page is refused": {secondPage(says(http.StatusBadRequest, "hunter2")), "answered 400"},
	} {
		t.Run(name, func(t *testing.T) {
			m := startMock(t, c.serve)
			answer := registry.New(nil).Answer(t.Context(), m.listQuery(&pb.Selection{Follow: "semver:^1", Present: "1.0.0"}), time.Time{})
			if !strings.Contains(answer.GetProblem(), c.want) || strings.Contains(answer.String(), "hunter2") {
				t.Errorf("got %v, want %s", answer, c.want)
			}
			if answer.GetSelections()[0].GetHighest() != "" || answer.GetMissing() {
				t.Errorf("got %v from a part of the list", answer)
			}
		})
	}
	other.expect(t)
}

func TestAListThatIsThrottledLeavesTheRegistryAloneAndOneThatIsSlowDoesNot(t *testing.T) {
	for want, c := range map[string]struct {
		trouble  http.HandlerFunc
		requests []string
	}{
		"429": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }, []string{"GET"}},
		"did not come within": {func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				<-r.Context().Done()
			}
			w.WriteHeader(http.StatusNotFound)
		}, []string{"GET", "GET", "HEAD"}},
	} {
		m := startMock(t, c.trouble)
		client := registry.New(nil)
		client.SetListTimeout(500 * time.Millisecond)
		for range 2 {
			if _, err := client.List(t.Context(), m.repository()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		if _, err := client.Resolve(t.Context(), m.image, time.Time{}); err == nil {
			t.Error("the tag was found")
		}
		m.expect(t, c.requests...)
	}
}

func TestOneListOfTenThousandTagsAnswersEverySelection(t *testing.T) {
	m := startMock(t, paged(versionTags(10_000), 1000, plainLink))
	want := []*pb.Selection{
		{Follow: "glob:1.*", Present: "1.0.0"},
		{Follow: `regexp:^1\.(\d+)\.7$`, Present: "1.9.7", Highest: "1.99.7"},
		{Follow: "semver:~1.4", Present: "1.4.0", Highest: "1.4.99"},
		{Follow: "semver:^1.4", Present: "1.99.99"},
	}
	for i := range 400 {
		want = append(want, &pb.Selection{Follow: "semver:^1.4", Present: fmt.Sprintf("1.5.%d", i), Highest: "1.99.99"})
	}
	query := m.listQuery()
	for _, selection := range want {
		query.Selections = append(query.Selections, &pb.Selection{Follow: selection.GetFollow(), Present: selection.GetPresent()})
	}
	if got := registry.New(nil).Answer(t.Context(), query, time.Time{}); !proto.Equal(got, &pb.RegistryAnswer{Selections: want}) {
		t.Errorf("got %.1000v", got)
	}
	m.expectPages(t, 11)
}

func TestAListWithPullSecretsIsTheWatchersAndOneThatIsTooOldSaysSo(t *testing.T) {
	m := startMock(t, paged(versionTags(10), 1000, plainLink))
	m.logIn(t, "wrong-password")
	query := m.listQuery(&pb.Selection{Follow: "semver:^1", Present: "1.0.0"})
	query.PullSecrets = []string{"pull"}
	ask := func(answer func() *pb.RegistryAnswer) *pb.RegistryAnswer {
		watcher := func(context.Context, *pb.RegistryQuery) (*pb.RegistryAnswer, error) { return answer(), nil }
		return registry.New(nil).Ask(t.Context(), watcher, query, time.Time{})
	}
	with := func(password string) func() *pb.RegistryAnswer {
		client := registry.New(nil).With(keyringOf("shop", pullSecret("pull", m.host(), password)))
		return func() *pb.RegistryAnswer { return client.Answer(t.Context(), query, time.Time{}) }
	}
	if got := ask(with("hunter2")); got.GetProblem() != "" || got.GetSelections()[0].GetHighest() != "1.0.9" {
		t.Errorf("with the pull secret: %v", got)
	}
	if got := ask(with("stale")); !strings.Contains(got.GetProblem(), "401 Unauthorized to the pull secret pull") {
		t.Errorf("with a stale pull secret: %v", got)
	}
	for _, old := range []*pb.RegistryAnswer{{Problem: "tag can only contain the characters"}, {Digest: child}} {
		got := ask(func() *pb.RegistryAnswer { return old })
		if !strings.Contains(got.GetProblem(), "lists no tags with pull secrets; upgrade") {
			t.Errorf("after %v: %v", old, got)
		}
	}
	query.Selections[0].Follow = "later:release"
	if got := ask(with("hunter2")); !strings.Contains(got.GetProblem(), "unknown to the watcher") {
		t.Errorf("with an unknown policy: %v", got)
	}
}

func TestOnlyA404ForTheTagOrItsListSaysThatItIsMissing(t *testing.T) {
	answers := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	for name, c := range map[string]struct {
		serve     http.HandlerFunc
		tag, list bool
	}{
		"404": {answers(http.StatusNotFound), true, true},
		"403": {answers(http.StatusForbidden), false, false},
		"503": {answers(http.StatusServiceUnavailable), false, false},
		"404 to the GET that stands in for a HEAD": {func(w http.ResponseWriter, r *http.Request) {
			answers(map[string]int{"HEAD": http.StatusMethodNotAllowed, "GET": http.StatusNotFound}[r.Method])(w, r)
		}, true, true},
		"404 to the index of a tag that is there": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
			w.Header().Set("Docker-Content-Digest", child)
			w.Header().Set("Content-Length", "0")
			answers(map[string]int{"HEAD": http.StatusOK, "GET": http.StatusNotFound}[r.Method])(w, r)
		}, false, true},
		"404 from a login page": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/login" {
				http.NotFound(w, r)
			} else {
				http.Redirect(w, r, "/login", http.StatusFound)
			}
		}, false, false},
	} {
		m := startMock(t, c.serve)
		tag := registry.New(nil).Answer(t.Context(), &pb.RegistryQuery{Image: m.image}, time.Time{})
		list := registry.New(nil).Answer(t.Context(), m.listQuery(), time.Time{})
		if tag.GetProblem() == "" || tag.GetMissing() != c.tag || list.GetMissing() != c.list {
			t.Errorf("%s: got %v for the tag, and %v for the list", name, tag, list)
		}
	}
}

func TestATagIsMissingIfAnyLoginIsToldSoAndNoneFindsIt(t *testing.T) {
	m := startMock(t, http.NotFound)
	good, stale := pullSecret("good", m.host(), "hunter2"), pullSecret("stale", m.host(), "stale")
	for name, c := range map[string]struct {
		keyring *registry.Keyring
		own     string
		want    bool
	}{
		"the pull secret":               {keyringOf("shop", good), "wrong", true},
		"the first of two":              {keyringOf("shop", good, stale), "wrong", true},
		"the second of two":             {keyringOf("shop", stale, good), "wrong", true},
		"its own, after a refusal":      {keyringOf("shop", stale), "hunter2", true},
		"its own, without a login":      {keyringOf("shop", pullSecret("pull", "reg.example.com", "other")), "hunter2", true},
		"its own, without a watcher":    {nil, "hunter2", true},
		"no login that the host admits": {keyringOf("shop", stale), "wrong", false},
	} {
		m.logIn(t, c.own)
		watcher := func(ctx context.Context, query *pb.RegistryQuery) (*pb.RegistryAnswer, error) {
			if c.keyring == nil {
				return nil, errors.New("no watcher")
			}
			return registry.New(nil).With(c.keyring).Answer(ctx, query, time.Time{}), nil
		}
		got := registry.New(nil).Ask(t.Context(), watcher, &pb.RegistryQuery{Image: m.image, PullSecrets: []string{"pull"}}, time.Time{})
		if got.GetMissing() != c.want || strings.Contains(got.GetProblem(), "answered 404") != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
