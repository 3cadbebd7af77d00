package team

import (
	"regexp"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// Messages are stored once, for all readers. They name an object only as ledger.Describe does, so a name can be found again.

// askThePlatform takes the place of a cause that may name or count what is another's.
const askThePlatform = "a token without namespaces shows more"

const storeHold = "Sexton cannot trust its store, and holds every write; " + askThePlatform

var (
	// objectName matches "Deployment shop/web" and "Namespace shop", with the count that ledger.DescribeSome adds.
	objectName = regexp.MustCompile(
		`\b(?:[A-Z][A-Za-z0-9]* ([a-z0-9-]+)/[^\s,;]*[^\s,;.:)]|(?:v1 |The )?Namespace ([a-z0-9-]+))(?: and \d+ more)?`)
	// clusterName matches how a message places an owner or a stage.
	clusterName = regexp.MustCompile(`\bin cluster ([^\s,;]*[^\s,;.:)])`)
	// kindInSentence matches where "Namespace" is the kind, so that the next word is no name.
	kindInSentence = regexp.MustCompile(`^(v1|The) Namespace (in|is|and|or|has|of|that|which)$`)
)

const (
	hiddenObject = "an object elsewhere"
	// elaboration begins what a message goes on to tell of an object, in whatever words a policy or the API server had.
	elaboration = ": "
)

// Text takes others' objects and clusters out of a message. It errs towards taking out whatever reads like their names.
func (f Filter) Text(text string) string {
	if !f.IsTeam() {
		return text
	}
	text = objectName.ReplaceAllStringFunc(text, func(name string) string {
		if match := objectName.FindStringSubmatch(name); f.Namespaces.Has(match[1]+match[2]) || kindInSentence.MatchString(name) {
			return name
		}
		return hiddenObject
	})
	if before, after, hasHidden := strings.Cut(text, hiddenObject); hasHidden {
		after, _, _ = strings.Cut(after, elaboration)
		text = before + hiddenObject + after
	}
	return clusterName.ReplaceAllStringFunc(text, func(place string) string {
		if f.hasCluster(strings.TrimPrefix(place, "in cluster ")) {
			return place
		}
		return "in another cluster"
	})
}

// Texts is Text for a list, which it edits in place.
func (f Filter) Texts(texts []string) []string {
	for i, text := range texts {
		texts[i] = f.Text(text)
	}
	return texts
}

// Message is Text for the message of a verdict on one of the team's objects. For some reasons it goes on to tell how another's
// object fares, or quotes a rule, so taking the names out would not do.
func (f Filter) Message(reason, message string) string {
	switch text := f.Text(message); {
	case !f.IsTeam(), reason == ledger.RejectedByOperator: // A rejection's message has only what the operator wrote.
		return message
	case reason == ledger.AwaitingStage && text != message:
		return "it waits for a stage elsewhere; `sexton approve` lets it go without that"
	case reason == ledger.RuleNotReady:
		return "its rule is not ready; " + askThePlatform
	case reason == ledger.ClusterRenamed:
		return "this cluster is already known under another name; " + askThePlatform
	case ledger.IsHold(reason):
		return storeHold
	default:
		return text
	}
}
