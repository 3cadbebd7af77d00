package layout_test

import (
	"go/ast"
	"path"
	"regexp"
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// Of the ledger's constants only the reasons begin with a capital. One that the list lacks would be called misspelt in a channel.
func TestEveryReasonIsListed(t *testing.T) {
	capitalized := regexp.MustCompile(`^"([A-Z][A-Za-z]*)"$`)
	found := 0
	for name, file := range parseAll(t) {
		if path.Dir(name) != "internal/model/ledger" || file.syntax.Name.Name != "ledger" {
			continue
		}
		for node := range ast.Preorder(file.syntax) {
			match := capitalized.FindStringSubmatch(literalOf(node))
			if match == nil {
				continue
			}
			found++
			if !slices.Contains(ledger.Reasons, match[1]) {
				t.Errorf("%s:%d: add %s to the list in reasons.go", name, file.lineOf(node), match[1])
			}
		}
	}
	if found == 0 {
		t.Error("no reason was found")
	}
}

// literalOf returns the literal that a declaration gives to its one name, or "".
func literalOf(node ast.Node) string {
	if spec, isValue := node.(*ast.ValueSpec); isValue && len(spec.Values) == 1 {
		if literal, isLiteral := spec.Values[0].(*ast.BasicLit); isLiteral {
			return literal.Value
		}
	}
	return ""
}
