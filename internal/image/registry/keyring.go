package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

// go-containerregistry has a keychain for pull secrets, but it gives only the first login that matches, and fails as a whole
// on one Secret that is malformed. The kubelet tries them all, and passes over such a Secret.

const (
	// maxLogins bounds how many logins one look-up tries, and maxProblems how many Secrets its error tells of.
	maxLogins   = 8
	maxProblems = 3
	// dockerHub is what a login for Docker Hub goes by, as https://index.docker.io/v1/ does.
	dockerHub = "index.docker.io"
)

// Keyring holds the logins in some pull secrets of one namespace.
type Keyring struct {
	// owner identifies the namespace.
	owner   string
	entries []keyringEntry
	// read has the names of the Secrets that were in order, and problems says what is wrong with each of the others.
	read, problems []string
}

// keyringEntry is a login, and the images that it is for. Each label of the host may be a glob, and the path is a prefix.
type keyringEntry struct {
	host, path string
	login      login
}

// NewKeyring returns an empty keyring.
func NewKeyring(cluster, namespace string) *Keyring {
	return &Keyring{owner: cluster + "/" + namespace}
}

// AddProblem notes why a Secret is not in the keyring. The problem completes "the pull secret NAME".
func (k *Keyring) AddProblem(name, problem string) {
	k.problems = append(k.problems, "the pull secret "+name+" "+problem)
}

// Add takes the logins from a Secret, if it is of one of the two types of pull secret.
func (k *Keyring) Add(secret *corev1.Secret) {
	var file struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	var err error
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson:
		err = json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &file)
	case corev1.SecretTypeDockercfg:
		err = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &file.Auths)
	default:
		k.AddProblem(secret.Name, "is not of the type kubernetes.io/dockerconfigjson; make it with `kubectl create secret docker-registry`")
		return
	}
	if err != nil { // The error may quote the Secret.
		k.AddProblem(secret.Name, "is malformed; make it anew with `kubectl create secret docker-registry`")
		return
	}
	k.read = append(k.read, secret.Name)
	for location, config := range file.Auths {
		// A config.json whose logins are in a credential store has only empty entries.
		if entry, valid := entryFor(location); valid && config.Username+config.Password != "" {
			// The kubelet takes nothing but these two from a pull secret.
			entry.login = login{config: authn.AuthConfig{Username: config.Username, Password: config.Password}, source: secret.Name}
			k.entries = append(k.entries, entry)
		}
	}
	// The longest path comes first, and a host before a glob. Logins for the same place stay in the order of their Secrets.
	slices.SortStableFunc(k.entries, func(a, b keyringEntry) int { return cmp.Compare(b.host+b.path, a.host+a.path) })
}

// entryFor reads a key of a pull secret. Its scheme does not count, nor does a /v1/ or /v2/ before its path.
func entryFor(location string) (_ keyringEntry, valid bool) {
	parsed, err := url.Parse("https://" + strings.TrimPrefix(strings.TrimPrefix(location, "https://"), "http://"))
	if err != nil {
		return keyringEntry{}, false
	}
	entry := keyringEntry{host: parsed.Host, path: parsed.Path}
	if strings.HasPrefix(entry.path, "/v1/") || strings.HasPrefix(entry.path, "/v2/") {
		entry.path = entry.path[len("/v1"):]
	}
	if entry.path == "/" {
		entry.path = ""
	}
	return entry, true
}

// loginsFor returns the logins for a fully qualified repository, in the order in which they are tried.
func (k *Keyring) loginsFor(repository string) []login {
	// A push may name the registry otherwise than the workload and its pull secret do. The name as it is written comes first.
	for _, name := range imagename.Synonyms(repository) {
		host, rest, _ := strings.Cut(name, "/")
		logins := k.loginsWhere(func(entry keyringEntry) bool {
			return hostMatches(entry.host, host) && strings.HasPrefix("/"+rest, entry.path)
		})
		if len(logins) > 0 {
			return logins
		}
	}
	if strings.HasPrefix(repository, "docker.io/") {
		return k.loginsWhere(func(entry keyringEntry) bool { return entry.host == dockerHub && entry.path == "" })
	}
	return nil
}

func (k *Keyring) loginsWhere(matches func(keyringEntry) bool) (logins []login) {
	for _, entry := range k.entries {
		isSame := func(other login) bool { return other.config == entry.login.config }
		if matches(entry) && !slices.ContainsFunc(logins, isSame) && len(logins) < maxLogins {
			logins = append(logins, entry.login)
		}
	}
	return logins
}

// hostMatches reports whether a host has the port of a pattern, and as many labels, each of which matches.
func hostMatches(pattern, host string) bool {
	patternLabels, patternPort := splitHost(pattern)
	labels, port := splitHost(host)
	return port == patternPort && slices.EqualFunc(patternLabels, labels, func(glob, label string) bool {
		matches, _ := path.Match(glob, label) // A malformed glob matches nothing.
		return matches
	})
}

func splitHost(address string) (labels []string, port string) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	return strings.Split(host, "."), port
}

// fingerprint tells apart keyrings that may get different answers. A nil keyring has one too.
func (k *Keyring) fingerprint() string {
	if k == nil {
		return ""
	}
	parts := slices.Concat(k.read, k.problems)
	for _, entry := range k.entries {
		parts = append(parts, entry.host, entry.path, entry.login.fingerprint())
	}
	return strings.Join(parts, "\x00")
}

// NoLoginError means that the registry was not asked, since no pull secret has a login for the repository.
type NoLoginError struct{ why string }

func (e *NoLoginError) Error() string { return e.why }

func (k *Keyring) whyNoLogin(host string) string {
	why := slices.Clone(k.problems[:min(len(k.problems), maxProblems)])
	if len(k.read) > 0 {
		names := strings.Join(k.read[:min(len(k.read), maxProblems)], ", ")
		why = append(why, fmt.Sprintf("the pull secret %s has no login for this repository of %s; add one", names, host))
	}
	return strings.Join(why, "; and ")
}

// withProblems adds to an error the Secrets that could not be tried.
func (k *Keyring) withProblems(err error) error {
	if len(k.problems) == 0 {
		return err
	}
	return fmt.Errorf("%w; and %s", err, strings.Join(k.problems[:min(len(k.problems), maxProblems)], "; and "))
}
