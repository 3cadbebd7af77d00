package webhook_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/webhook"
)

var hex = strings.Repeat("ab", 32)

// read decodes a body for a route such as "jfrog?prefix=a.b", with headers given as "Name: value".
func read(t *testing.T, route, body string, headers ...string) (webhook.Result, error) {
	t.Helper()
	address, err := url.Parse(route)
	if err != nil {
		t.Fatal(err)
	}
	request := webhook.Request{Sender: address.Path, Query: address.Query(), Header: http.Header{}, Body: []byte(body)}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	return webhook.Decode(request)
}

// outcome returns the one push as IMAGE or IMAGE@DIGEST, "ignored" if a reason is given, or "refused".
func outcome(result webhook.Result, err error) string {
	switch {
	case err != nil:
		return "refused"
	case len(result.Deliveries) == 1:
		push := result.Deliveries[0].Push
		return strings.TrimSuffix(push.GetImage()+"@"+push.GetDigest(), "@")
	case len(result.Deliveries) == 0 && result.Ignored != "":
		return "ignored"
	default:
		return fmt.Sprintf("%+v", result)
	}
}

func TestJFrogsImageIsNamedByItsPath(t *testing.T) {
	for _, c := range []struct{ query, path, tag, want string }{
		{"", "team/tools/app/dev/manifest.json", "dev", "j.example.com/local/team/tools/app:dev"},
		{"", "team/app/dev/list.manifest.json", "dev", "j.example.com/local/team/app:dev"},
		{"", "dev/app/dev/manifest.json", "dev", "j.example.com/local/dev/app:dev"},
		{"", "app/RC1/manifest.json", "RC1", "j.example.com/local/app:RC1"},
		{"", "", "dev", "j.example.com/local/app:dev"},
		{"prefix=j.example.com/virtual", "team/app/dev/manifest.json", "dev", "j.example.com/virtual/team/app:dev"},
		{"prefix=j.example.com:5001", "team/app/dev/manifest.json", "dev", "j.example.com:5001/team/app:dev"},
		{"prefix=REPO_KEY.j.example.com", "team/app/dev/manifest.json", "dev", "local.j.example.com/team/app:dev"},
		{"prefix=virtual", "app/dev/manifest.json", "dev", "refused"},
		{"", "app/sha256__" + hex + "/manifest.json", "sha256__" + hex, "ignored"},
		{"", "app/sha256:" + hex + "/manifest.json", "dev", "ignored"},
		{"", "app/dev/sha256__" + hex, "dev", "ignored"},
		{"", "sample_dir/sample.txt", "sample_image", "ignored"},
	} {
		body := fmt.Sprintf(`{"event_type": "pushed", "jpd_origin": "https://j.example.com",
			"data": {"repo_key": "local", "image_name": "app", "path": %q, "tag": %q}}`, c.path, c.tag)
		if got := outcome(read(t, "jfrog?"+c.query, body)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestNoEventNamesAnotherImageOrLosesItsOwn(t *testing.T) {
	harbor := func(address, tag string) string {
		return fmt.Sprintf(`{"type": "PUSH_ARTIFACT", "event_data": {"resources": [{"resource_url": %q, "tag": %q}],
			"repository": {"repo_full_name": "shop/app"}}}`, address, tag)
	}
	ecr := func(region string) string {
		return `{"account": "111122223333", "region": "` + region + `",
			"detail": {"result": "SUCCESS", "action-type": "PUSH", "repository-name": "app", "image-tag": "dev"}}`
	}
	artifact := func(qualifiers string) string {
		return `{"context": {"type": "dev.cdevents.artifact.published.0.2.0"},
			"subject": {"id": "pkg:oci/app@sha256:` + hex + `?repository_url=r.example.com/app&tag=dev` + qualifiers + `"}}`
	}
	for _, c := range []struct{ route, body, want string }{
		{"harbor", harbor("h.example.com/shop/app:dev", "latest"), "h.example.com/shop/app:dev"},
		{"harbor", harbor("https://h.example.com:8443/shop/app:dev", "dev"), "h.example.com:8443/shop/app:dev"},
		{"harbor", harbor("h.example.com/shop/app:sha256:"+hex, "sha256:"+hex), "ignored"},
		{"harbor", harbor("harbor/shop/app:dev", "dev"), "refused"},
		{"harbor?registry=h.example.com", harbor("harbor/shop/app:dev", "dev"), "h.example.com/shop/app:dev"},
		{"quay?registry=q.example.com", `{"docker_url": "quay/a/b", "repository": "a/b", "updated_tags": ["c"]}`, "q.example.com/a/b:c"},
		{"quay", `{"docker_url": "quay.io/a/b", "name": "b", "docker_tags": ["c"]}`, "ignored"},
		{"registry", `{"events": [{"action": "push", "request": {"host": "upstream"},
			"target": {"repository": "a", "tag": "b", "url": "https://r.example.com/v2/a/manifests/b"}}]}`, "r.example.com/a:b"},
		{"registry", `{"events": [{"action": "rename", "target": {"repository": "a"}}]}`, "ignored"},
		{"registry", `{"hello": "world"}`, "ignored"},
		{"github", `{"package": {"name": "a", "namespace": "o", "ecosystem": "npm", "package_version": {"version": "1"}}}`, "ignored"},
		{"github", `{"repository": {"full_name": "Org/Shop"}, "registry_package": {"name": "app", "package_version": {"version": "1"},
			"registry": {"url": "https://docker.pkg.github.com/Org/Shop"}}}`, "docker.pkg.github.com/org/shop/app:1"},
		{"gar", `{"action": "INSERT", "tag": "nginx:latest"}`, "ignored"},
		{"ecr", ecr("cn-north-1"), "111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn/app:dev"},
		{"ecr", ecr("us-gov-west-1"), "111122223333.dkr.ecr.us-gov-west-1.amazonaws.com/app:dev"},
		{"ecr", ecr("eusc-de-east-1"), "111122223333.dkr.ecr.eusc-de-east-1.amazonaws.eu/app:dev"},
		{"cdevents", artifact(""), "r.example.com/app:dev@sha256:" + hex},
		{"cdevents", artifact("&arch=arm64"), "r.example.com/app:dev"},
		{"native", `{"name": "https://r.example.com:5000/a", "tag": "b"}`, "r.example.com:5000/a:b"},
		{"native", `{"host": "http://r.example.com/", "name": "a", "tag": "b"}`, "r.example.com/a:b"},
		{"native", `{"name": "index.docker.io/nginx", "tag": "b"}`, "docker.io/library/nginx:b"},
	} {
		if got := outcome(read(t, c.route, c.body)); got != c.want {
			t.Errorf("%s %s: got %s, want %s", c.route, c.body, got, c.want)
		}
	}
}

func TestZotsImageMayHaveASubject(t *testing.T) {
	for config, want := range map[string]string{"image.config": "z.example.com/app:dev", "empty": "ignored"} {
		manifest := `{"config": {"mediaType": "application/vnd.oci.` + config + `.v1+json"}, "subject": {"digest": "sha256:` + hex + `"}}`
		body := fmt.Sprintf(`{"name": "app", "reference": "dev", "manifest": %q}`, manifest)
		if got := outcome(read(t, "zot?registry=z.example.com", body, "Ce-Type: zotregistry.image.updated")); got != want {
			t.Errorf("%s: got %s, want %s", config, got, want)
		}
	}
}

func TestTwoOfGiteasPushesMayHaveOneBody(t *testing.T) {
	const body = `{"action": "created", "package": {"id": 8, "type": "container", "name": "app", "version": "dev",
		"owner": {"login": "shop"}, "html_url": "https://git.example.com/shop", "created_at": "2026-03-04T10:15:30Z"}}`
	ids := map[string]bool{}
	for _, delivery := range []string{"1", "2", "1"} {
		result, err := read(t, "gitea", body, "X-Gitea-Delivery: "+delivery)
		if err != nil || len(result.Deliveries) != 1 {
			t.Fatalf("got %+v, %v", result, err)
		}
		ids[result.Deliveries[0].SenderID] = true
	}
	if len(ids) != 2 {
		t.Errorf("two pushes and a redelivery have the ids %v", ids)
	}
}
