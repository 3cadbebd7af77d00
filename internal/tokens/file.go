package tokens

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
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
	// maxTokens bounds the work of checking a signature, which has to be tried with each.
	maxTokens   = 256
	maxClusters = 64
)

// reservedNames are what the ledger shows for pushes and changes that came with no token of the file.
var reservedNames = []string{RootName, pushes.Poller, pushes.Docker}

// File is what a tokens file says. Its zero value admits nobody.
type File struct {
	Set
	Issuers []*Issuer
}

// entry is one token as the file has it.
type entry struct {
	Name, Token string
	Rights      rights `yaml:",inline"`
}

// rights is what a token or a grant allows. Its lists stay nodes, so that a key without items can be told from a missing one.
type rights struct {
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

	errPlainName = errors.New("its name must be 1 to 63 letters, digits or any of -_.@/")
)

// Parse reads a tokens file. It contacts no issuer, and no error quotes anything that might be a secret.
func Parse(text []byte) (file File, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var next document
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return file, nil
		} else if err != nil {
			return File{}, describe(err)
		}
		if err := file.add(next); err != nil {
			return File{}, err
		}
	}
}

type document struct {
	Tokens  []entry
	Issuers []issuerEntry
}

func (f *File) add(next document) error {
	for _, e := range next.Tokens {
		token, err := e.token(f.Set)
		if err != nil {
			return fmt.Errorf("token %d: %w", len(f.Set)+1, err)
		}
		f.Set = append(f.Set, token)
	}
	for _, e := range next.Issuers {
		issuer, err := e.issuer(f.Issuers)
		if err != nil {
			return fmt.Errorf("issuer %d: %w", len(f.Issuers)+1, err)
		}
		f.Issuers = append(f.Issuers, issuer)
	}
	return nil
}

// describe replaces an error of the YAML decoder, which may quote a secret, with one that has only its line number.
func describe(err error) error {
	problem := "it is not valid YAML; indent with spaces, and put a token or an expression in quotes if it has punctuation"
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		problem = shapeOf(mismatch.Errors[0])
	}
	if line := lineOf.FindString(err.Error()); line != "" {
		problem = line + ": " + problem
	}
	return errors.New(problem)
}

// shapeOf describes the part of the file that the decoder's complaint is about, which ends with that part's Go type.
func shapeOf(complaint string) string {
	const lists = "and at most the lists images, clusters and namespaces"
	switch {
	case strings.HasSuffix(complaint, "tokens.entry"):
		return "it must be a list under `tokens:`, each with one name, token and scope, " + lists
	case strings.HasSuffix(complaint, "tokens.issuerEntry"):
		return "it must be a list under `issuers:`, each with one url, audience and grants, " +
			"and at most caFile, tokenFile, clientId and actor"
	case strings.HasSuffix(complaint, "tokens.grantEntry"):
		return "it must be a list under `grants:`, each with one when and scope, perhaps a name, " + lists
	default:
		return "it must be a list under `tokens:` or `issuers:`, in which only grants, images, clusters and namespaces are lists"
	}
}

// token checks an entry, given the tokens before it in the file.
func (e entry) token(others Set) (*Token, error) {
	if len(others) == maxTokens {
		return nil, fmt.Errorf("there may be at most %d", maxTokens)
	}
	secret := strings.TrimSpace(e.Token)
	if err := cmp.Or(checkName(e.Name, others), checkSecret(secret)); err != nil {
		return nil, err
	}
	if others.Find(secret) != nil {
		return nil, errors.New("an earlier one has the same secret")
	}
	token := New(e.Name, secret, "")
	return token, e.Rights.giveTo(token)
}

// giveTo checks the rights, and makes them a token's.
func (r rights) giveTo(token *Token) (err error) {
	images, badImages := list("images", r.Images)
	clusters, badClusters := list("clusters", r.Clusters)
	token.Scope = Scope(strings.ToLower(string(r.Scope)))
	switch {
	case slices.ContainsFunc(clusters, func(name string) bool { return strings.ContainsAny(name, "*,") }):
		return errors.New("clusters takes one name in each item, and no globs; leave it out for all")
	case !slices.Contains([]Scope{Push, Read, Admin}, token.Scope):
		return errors.New("its scope must be push, read or admin")
	case images != nil && token.Scope != Push:
		return errors.New("only a push token can be limited to images")
	case badImages != nil || badClusters != nil:
		return cmp.Or(badImages, badClusters)
	case len(clusters) > maxClusters:
		return fmt.Errorf("it may name at most %d clusters", maxClusters)
	}
	token.Clusters = slices.Compact(slices.Sorted(slices.Values(clusters)))
	if token.images, err = imagename.CompileGlobs(images); err != nil {
		// The error is not passed on, since it quotes the item, which may be a misplaced secret.
		return fmt.Errorf("line %d: each of images must be a glob on the full name, with no scheme, such as docker.io/acme/*",
			r.Images.Line)
	}
	token.Namespaces, err = namespacesIn(r.Namespaces)
	return err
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
	case slices.Contains(reservedNames, name):
		return fmt.Errorf("the name %s is taken: the ledger shows it for pushes that came another way", name)
	case !plainName.MatchString(name):
		return errPlainName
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
