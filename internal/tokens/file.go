package tokens

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
)

const (
	maxFile = 1 << 20
	// maxTokens bounds the work of checking a signature, which has to be tried with each.
	maxTokens   = 256
	maxClusters = 64
)

// entry is one token as the file has it. Its lists stay nodes, so that a key without items can be told from a missing one.
type entry struct {
	Name, Token                  string
	Scope                        Scope
	Images, Clusters, Namespaces yaml.Node
}

// list returns nil for a key that is missing, and refuses one without items, which could mean none or all.
func list(key string, node yaml.Node) (items []string, err error) {
	if !node.IsZero() && (node.Decode(&items) != nil || len(items) == 0 || slices.Contains(items, "")) {
		return nil, fmt.Errorf("line %d: %s must be a list such as [a, b], and no empty list; leave it out for all", node.Line, key)
	}
	return items, nil
}

var (
	plainName = regexp.MustCompile(`^[\w][\w.@/-]{0,62}$`)
	lineOf    = regexp.MustCompile(`line \d+`)
)

// ReadFile returns the text of a tokens file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if len(text) > maxFile {
		return nil, errors.New("it has more than 1 MiB")
	}
	return text, err
}

// Parse reads a tokens file. No error quotes anything that might be a secret.
func Parse(text []byte) (set Set, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var document struct{ Tokens []entry }
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return set, nil
		} else if err != nil {
			return nil, describe(err)
		}
		for _, e := range document.Tokens {
			token, err := e.token(set)
			if err != nil {
				return nil, fmt.Errorf("token %d: %w", len(set)+1, err)
			}
			set = append(set, token)
		}
	}
}

// describe replaces an error of the YAML decoder, which may quote a secret, with one that has only its line number.
func describe(err error) error {
	problem := "it is not valid YAML; indent with spaces, and put a token in quotes if it has punctuation"
	if _, mismatch := errors.AsType[*yaml.TypeError](err); mismatch {
		problem = "it must be a list under `tokens:`, each with one name, token and scope, and at most the lists images, " +
			"clusters and namespaces"
	}
	if line := lineOf.FindString(err.Error()); line != "" {
		problem = line + ": " + problem
	}
	return errors.New(problem)
}

// token checks an entry, given the tokens before it in the file.
func (e entry) token(others Set) (_ *Token, err error) {
	if len(others) == maxTokens {
		return nil, fmt.Errorf("there may be at most %d", maxTokens)
	}
	secret := strings.TrimSpace(e.Token)
	if err := cmp.Or(checkName(e.Name, others), checkSecret(secret)); err != nil {
		return nil, err
	}
	images, badImages := list("images", e.Images)
	clusters, badClusters := list("clusters", e.Clusters)
	scope := Scope(strings.ToLower(string(e.Scope)))
	switch {
	case slices.ContainsFunc(clusters, func(name string) bool { return strings.ContainsAny(name, "*,") }):
		return nil, errors.New("clusters takes one name in each item, and no globs; leave it out for all")
	case others.Find(secret) != nil:
		return nil, errors.New("an earlier one has the same secret")
	case !slices.Contains([]Scope{Push, Read, Admin}, scope):
		return nil, errors.New("its scope must be push, read or admin")
	case images != nil && scope != Push:
		return nil, errors.New("only a push token can be limited to images")
	case badImages != nil || badClusters != nil:
		return nil, cmp.Or(badImages, badClusters)
	case len(clusters) > maxClusters:
		return nil, fmt.Errorf("it may name at most %d clusters", maxClusters)
	}
	token := New(e.Name, secret, scope)
	token.Clusters = slices.Compact(slices.Sorted(slices.Values(clusters)))
	if token.images, err = imagename.CompileGlobs(images); err != nil {
		// The error is not passed on, since it quotes the item, which may be a misplaced secret.
		return nil, fmt.Errorf("line %d: each of images must be a glob on the full name, with no scheme, such as docker.io/acme/*",
			e.Images.Line)
	}
	token.Namespaces, err = namespacesIn(e.Namespaces)
	return token, err
}

func namespacesIn(node yaml.Node) (namespaces.Set, error) {
	items, err := list("namespaces", node)
	if err != nil {
		return nil, err
	}
	return namespaces.Parse(items)
}

func checkName(name string, others Set) error {
	switch {
	case slices.Contains([]string{RootName, pushes.Poller, pushes.Docker}, name):
		return fmt.Errorf("the name %s is taken: the ledger shows it for pushes that came another way", name)
	case !plainName.MatchString(name):
		return errors.New("its name must be 1 to 63 letters, digits or any of -_.@/")
	case slices.ContainsFunc(others, func(other *Token) bool { return other.Name == name }):
		return errors.New("an earlier one has the same name")
	default:
		return nil
	}
}

func checkSecret(secret string) error {
	switch {
	case secret == "" || strings.ContainsFunc(secret, unicode.IsControl):
		return errors.New("`token` must be one line of text")
	case strings.HasPrefix(secret, "${") || strings.HasPrefix(secret, "{{"):
		return errors.New("`token` is a placeholder; the file is read as it is, with no variables")
	default:
		return nil
	}
}
