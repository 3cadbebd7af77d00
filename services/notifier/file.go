package notifier

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/namespaces"
)

const (
	// maxChannels bounds the consumers, each of which reads the whole ledger.
	maxChannels = 128
	maxItems    = 64
	maxItem     = 320
)

// channelSpec is one channel as the file has it. Its optional fields stay nodes, so that a key without a value can be told from a
// missing one.
type channelSpec struct {
	Name, URL                                   string
	Secret, Events, Namespaces, Clusters, Rules yaml.Node
}

var (
	lineOf   = regexp.MustCompile(`line \d+`)
	isReason = regexp.MustCompile(`^[A-Z][A-Za-z]*$`).MatchString
)

// parseChannels reads a channels file. No error quotes anything in it but a channel's name.
func parseChannels(text []byte) (channels []*channel, err error) {
	specs, err := decodeSpecs(text)
	if err != nil {
		return nil, err
	}
	if len(specs) > maxChannels {
		return nil, fmt.Errorf("there may be at most %d channels", maxChannels)
	}
	for i, spec := range specs {
		if !annotation.IsChannelName(spec.Name) {
			return nil, fmt.Errorf("channel %d: its name must be 1 to 63 lower-case letters, digits, dots, dashes or underscores", i+1)
		}
		if slices.Contains(namesOf(channels), spec.Name) {
			return nil, fmt.Errorf("channel %d: an earlier one has the same name", i+1)
		}
		c, err := spec.channel()
		if err != nil {
			return nil, fmt.Errorf("channel %s: %w", spec.Name, err)
		}
		channels = append(channels, c)
	}
	return channels, nil
}

// decodeSpecs refuses a text without a list. That may be a file which has been emptied by accident, and would drop all that
// waits to be sent.
func decodeSpecs(text []byte) (specs []channelSpec, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for hasList := false; ; {
		var document struct{ Channels []channelSpec }
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && hasList:
			return specs, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it has no list under `channels:`; write `channels: []` for none")
		case err != nil:
			return nil, withOnlyLine(err)
		}
		hasList = hasList || document.Channels != nil
		specs = append(specs, document.Channels...)
	}
}

// withOnlyLine replaces an error of the YAML decoder, which may quote a secret.
func withOnlyLine(err error) error {
	problem := "it is not valid YAML; indent with spaces, and put a URL, a secret or a * in quotes"
	if _, mismatch := errors.AsType[*yaml.TypeError](err); mismatch {
		problem = "it must be a list under `channels:`, each with one name and url, and at most a secret and the lists events, " +
			"namespaces, clusters and rules"
	}
	if line := lineOf.FindString(err.Error()); line != "" {
		problem = line + ": " + problem
	}
	return errors.New(problem)
}

func (s channelSpec) channel() (*channel, error) {
	c := &channel{name: s.Name}
	var secret string
	var bad [5]error
	c.events, bad[0] = eventsIn(s.Events)
	c.namespaces, bad[1] = namespacesIn(s.Namespaces)
	c.clusters, bad[2] = namesIn("clusters", s.Clusters)
	c.rules, bad[3] = namesIn("rules", s.Rules)
	secret, bad[4] = secretIn(s.Secret)
	if err := cmp.Or(bad[:]...); err != nil {
		return nil, err
	}
	address := strings.TrimSpace(s.URL)
	if isPlaceholder(address) || isPlaceholder(secret) {
		return nil, errors.New("its url or secret has a placeholder; the file is read as it is, with no variables")
	}
	parsed, err := url.Parse(address)
	if err != nil || strings.ContainsFunc(address, unicode.IsSpace) {
		return nil, errors.New("its url is malformed; percent-encode spaces, and the punctuation in a password")
	}
	c.service = parsed.Scheme
	c.fingerprint = ledger.ID(address, secret, fmt.Sprintf("%q", [][]string{{c.name}, c.events, c.namespaces, c.clusters, c.rules}))
	c.send, err = senderFor(parsed, secret)
	return c, err
}

// secretIn refuses a key without a value, as a template may leave it, since the webhook would then go unsigned.
func secretIn(node yaml.Node) (secret string, err error) {
	if !node.IsZero() && (node.Decode(&secret) != nil || strings.TrimSpace(secret) == "") {
		return "", fmt.Errorf("line %d: secret must be a text; leave it out for no signature", node.Line)
	}
	return strings.TrimSpace(secret), nil
}

func isPlaceholder(text string) bool {
	return strings.Contains(text, "${") || strings.Contains(text, "{{")
}

// listIn returns just everything for a key that is missing, or that has it among its items.
func listIn(key string, node yaml.Node) (items []string, err error) {
	if node.IsZero() {
		return []string{everything}, nil
	}
	isBad := func(item string) bool { return item == "" || len(item) > maxItem }
	if node.Decode(&items) != nil || items == nil || len(items) > maxItems || slices.ContainsFunc(items, isBad) {
		return nil, fmt.Errorf("line %d: %s must be a list such as [a, b], of at most %d names", node.Line, key, maxItems)
	}
	if slices.Contains(items, everything) {
		return []string{everything}, nil
	}
	return items, nil
}

func namespacesIn(node yaml.Node) ([]string, error) {
	items, err := listIn("namespaces", node)
	if err != nil {
		return nil, err
	}
	return namespaces.Parse(items)
}

func namesIn(key string, node yaml.Node) ([]string, error) {
	items, err := listIn(key, node)
	if slices.ContainsFunc(items, func(item string) bool { return item != everything && strings.ContainsAny(item, "*,") }) {
		return nil, fmt.Errorf("line %d: %s takes one name in each item, and no globs; leave it out for all", node.Line, key)
	}
	return items, err
}

// eventsIn returns nil for a key that is missing. It takes a reason that it does not know, since a later release's services may
// give that, and leaves the warning to doctor.
func eventsIn(node yaml.Node) ([]string, error) {
	if node.IsZero() {
		return nil, nil
	}
	items, err := listIn("events", node)
	isUnknown := func(item string) bool {
		return item != everything && !slices.Contains(ledger.Results, item) && !isReason(item)
	}
	if err == nil && (len(items) == 0 || slices.ContainsFunc(items, isUnknown)) {
		return nil, fmt.Errorf("line %d: events takes the results %s, and reasons such as Expiring; "+
			"leave it out for all that needs a person", node.Line, strings.Join(ledger.Results, ", "))
	}
	return items, err
}
