package webhook

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/sexton-dev/sexton/internal/image/pushes"
)

// repoKeyWord stands in ?prefix= for the repository's key, so that one webhook can serve several repositories.
const repoKeyWord = "REPO_KEY"

// digestFolder is where Artifactory keeps a manifest that was pushed by digest, such as one platform of an index.
var digestFolder = regexp.MustCompile(`^sha256(:|__)[0-9a-f]{64}$`)

// jfrogFile is the file that an event is about.
type jfrogFile struct {
	Path, Tag, SHA256 string
	RepoKey           string `json:"repo_key"`
	ImageName         string `json:"image_name"`
}

// jfrog reads an event of Artifactory, which does not say by what name pods pull the image. So ?prefix= can take the place
// of the host and the repository's key.
func jfrog(r Request) ([]event, error) {
	body, err := parse[struct {
		EventType string `json:"event_type"`
		Origin    string `json:"jpd_origin"`
		Data      jfrogFile
	}](r.Body)
	if cmp.Or(body.EventType, "pushed") != "pushed" {
		return ignore("the event's type is %.60q", body.EventType), err
	}
	file := body.Data
	name := file.image()
	if name == "" {
		return ignore("%.200q is not the manifest of a tag", file.Path), err
	}
	e := event{host: hostOf(body.Origin), repository: strings.TrimPrefix(file.RepoKey+"/"+name, "/")}
	if prefix := strings.Trim(r.Query.Get("prefix"), "/ "); prefix != "" {
		e.host, e.repository, _ = strings.Cut(strings.ReplaceAll(prefix, repoKeyWord, file.RepoKey)+"/"+name, "/")
		if !isHost(e.host) {
			return nil, pushes.BadField("prefix", "%.100q does not begin with a host such as artifacts.example.com", prefix)
		}
	}
	e.tag = file.Tag
	e.digest = "sha256:" + file.SHA256
	return []event{e}, err
}

// image returns the image's name within its repository, or "" if the file is not the manifest that the tag stands for.
// That lies at NAME/TAG/manifest.json, or list.manifest.json for an index. Only the path has all of a nested name.
func (f jfrogFile) image() string {
	if digestFolder.MatchString(f.Tag) {
		return ""
	}
	if f.Path == "" { // Keel does not read the path, so scripts may leave it out.
		return f.ImageName
	}
	folder, file := path.Split(strings.TrimPrefix(f.Path, "/"))
	name, inTag := strings.CutSuffix(folder, "/"+f.Tag+"/")
	if !inTag || file != "manifest.json" && file != "list.manifest.json" {
		return ""
	}
	return name
}
