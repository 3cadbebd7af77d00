package facts

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// MaxInventory is the most entries that an inventory may have. About half as many fit in a Kubernetes object.
const MaxInventory = 50000

var (
	// A version without a group must begin like v1, so that a group without a version is not taken for one.
	apiVersionPattern = regexp.MustCompile(
		`^([a-z0-9][-a-z0-9.]{0,252}/)?v[0-9][-a-z0-9]{0,61}$|^[a-z0-9][-a-z0-9.]{0,252}/[a-z][-a-z0-9]{0,62}$`)
	kindPattern = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]{0,62}$`)
)

// movedKinds maps what old inventories hold to the API version that serves the same objects now.
var movedKinds = map[string]string{
	"v1 DeploymentConfig":              "apps.openshift.io/v1",
	"v1 Route":                         "route.openshift.io/v1",
	"v1 Build":                         "build.openshift.io/v1",
	"v1 BuildConfig":                   "build.openshift.io/v1",
	"extensions/v1beta1 Deployment":    "apps/v1",
	"extensions/v1beta1 DaemonSet":     "apps/v1",
	"extensions/v1beta1 ReplicaSet":    "apps/v1",
	"extensions/v1beta1 Ingress":       "networking.k8s.io/v1",
	"extensions/v1beta1 NetworkPolicy": "networking.k8s.io/v1",
}

// Inventory returns the well-formed entries at a path, in order, and the first problem with the others.
func Inventory(object map[string]any, path fieldpath.Path) (entries []*pb.Ref, problem error) {
	found, problem := path.Find(object)
	found = fieldpath.Flatten(found)
	if len(found) > MaxInventory {
		return nil, fmt.Errorf("%s has %d entries, and the limit is %d", path, len(found), MaxInventory)
	}
	for i, value := range found {
		entry, err := inventoryEntry(value)
		if err != nil {
			problem = cmp.Or(problem, fmt.Errorf("entry %d of %s %w", i+1, path, err))
			continue
		}
		entries = append(entries, entry)
	}
	return entries, problem
}

// inventoryEntry reads one entry. Its error continues a message that begins with the entry's number.
func inventoryEntry(value any) (*pb.Ref, error) {
	members, isMap := value.(map[string]any)
	if !isMap {
		return nil, fmt.Errorf("is %s, not an object", fieldpath.TypeOf(value))
	}
	var err error
	text := func(name string) string {
		text, isText := members[name].(string)
		if !isText && members[name] != nil {
			err = cmp.Or(err, fmt.Errorf("has %s as its %s", fieldpath.TypeOf(members[name]), name))
		}
		return text
	}
	entry := &pb.Ref{
		ApiVersion: text("apiVersion"),
		Kind:       text("kind"),
		Namespace:  text("namespace"),
		Name:       text("name"),
		Uid:        text("uid"),
	}
	if err != nil {
		return nil, err
	}
	if moved, isOld := movedKinds[cmp.Or(entry.ApiVersion, "v1")+" "+entry.Kind]; isOld {
		entry.ApiVersion = moved
	}
	return entry, checkEntry(entry)
}

// checkEntry fails unless an entry can name just one object. Its parts end up in a URL, where an empty name would mean every
// object of the kind.
func checkEntry(entry *pb.Ref) error {
	for _, part := range []struct {
		name, value string
		valid       bool
	}{
		{"apiVersion", entry.ApiVersion, apiVersionPattern.MatchString(entry.ApiVersion)},
		{"kind", entry.Kind, kindPattern.MatchString(entry.Kind)},
		{"name", entry.Name, entry.Name != "" && isPlain(entry.Name) && len(content.IsPathSegmentName(entry.Name)) == 0},
		{"namespace", entry.Namespace, entry.Namespace == "" || len(content.IsDNS1123Label(entry.Namespace)) == 0},
		{"uid", entry.Uid, isPlain(entry.Uid)},
	} {
		if part.valid {
			continue
		}
		if part.value == "" {
			return fmt.Errorf("has no %s", part.name)
		}
		return fmt.Errorf("has the %s %.60q, which no object can have", part.name, part.value)
	}
	return nil
}

func isPlain(text string) bool {
	return len(text) <= 512 && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
