package webhook

import (
	"cmp"
	"slices"
	"strings"
)

type githubPackage struct {
	Name, Namespace, Ecosystem string
	Owner                      struct{ Login string }
	Registry                   struct{ URL string }
	Type                       string `json:"package_type"`
	Version                    struct {
		Version   string
		URL       string `json:"package_url"`
		Container *struct {
			Tag      struct{ Name, Digest string }
			Manifest struct {
				Config struct {
					MediaType string `json:"media_type"`
				}
			}
		} `json:"container_metadata"`
	} `json:"package_version"`
}

// github reads the events package, registry_package and package_v2, whose action is create. They are not dated: a
// version's times are those of its first tag.
func github(r Request) ([]event, error) {
	body, err := parse[struct {
		Action          string
		Package         *githubPackage
		RegistryPackage *githubPackage `json:"registry_package"`
		Repository      struct {
			FullName string `json:"full_name"`
		}
	}](Payload(r.Body))
	p := cmp.Or(body.Package, body.RegistryPackage)
	if p == nil {
		return ignore("the event %.60q is not about a package", r.Header.Get("X-GitHub-Event")), err
	}
	if !slices.Contains([]string{"", "published", "updated", "create"}, body.Action) {
		return ignore("the event's action is %.60q", body.Action), err
	}
	if kind := strings.ToLower(cmp.Or(p.Type, p.Ecosystem, "container")); kind != "container" && kind != "docker" {
		return ignore("the package's type is %.60q", kind), err
	}
	e := p.repository(body.RegistryPackage != nil, body.Repository.FullName)
	e.id = r.Header.Get("X-GitHub-Delivery")
	e.tag = p.Version.Version
	if container := p.Version.Container; container != nil {
		e.tag = container.Tag.Name
		e.digest = container.Tag.Digest
		e.configType = container.Manifest.Config.MediaType
	}
	return []event{e}, err
}

// repository returns an event with the host and the repository of a package's image.
func (p *githubPackage) repository(isRegistryEvent bool, gitRepository string) event {
	spelled := eventForName(p.Version.URL)
	switch {
	case spelled.host != "docker.io" && !strings.Contains(p.Version.URL, "://"):
		return event{host: spelled.host, repository: spelled.repository}
	case strings.HasPrefix(hostOf(p.Registry.URL), "docker."): // GitHub's older registry has images under their Git repository.
		return eventForName(p.Registry.URL + "/" + p.Name)
	case p.Version.Container == nil && isRegistryEvent: // This is how Keel reads a body that says no more.
		return event{host: "ghcr.io", repository: gitRepository}
	default:
		return event{host: "ghcr.io", repository: cmp.Or(p.Namespace, p.Owner.Login) + "/" + p.Name}
	}
}

func gitea(r Request) ([]event, error) {
	body, err := parse[struct {
		Action  string
		Package struct {
			Type, Name, Version string
			Owner               struct{ Login string }
			URL                 string `json:"html_url"`
		}
	}](Payload(r.Body))
	p := body.Package
	switch {
	case p.Type == "":
		return ignore("the event %.60q is not about a package", r.Header.Get("X-Gitea-Event")), err
	case p.Type != "container":
		return ignore("the package's type is %.60q", p.Type), err
	case body.Action != "created":
		return ignore("the event's action is %.60q", body.Action), err
	}
	// Only the header can tell a redelivery, since some versions keep an index's id and date when its tag is pushed again.
	id := cmp.Or(r.Header.Get("X-Gitea-Delivery"), r.Header.Get("X-Forgejo-Delivery"))
	return []event{{host: hostOf(p.URL), repository: p.Owner.Login + "/" + p.Name, tag: p.Version, id: id, anyCase: true}}, err
}
