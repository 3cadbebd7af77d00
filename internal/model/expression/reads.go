package expression

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// CheckNamesItsFields fails if the expression takes the object as a whole, as dyn(object) does. Check cannot tell which
// fields such an expression reads. A nil expression passes.
func (e *Expression) CheckNamesItsFields() error {
	return e.refuse(isWholeObject, variable+" must be followed by a field")
}

// CheckAvoidsKey fails if the expression has a string that is this key. A nil expression passes.
func (e *Expression) CheckAvoidsKey(key string) error {
	isKey := func(node ast.NavigableExpr) bool {
		return node.Kind() == ast.LiteralKind && node.AsLiteral() == types.String(key)
	}
	return e.refuse(isKey, key+" is hidden")
}

// refuse returns an error with the place of the first node that matches, if one does.
func (e *Expression) refuse(matches ast.ExprMatcher, why string) error {
	if e == nil {
		return nil
	}
	tree := e.checked.NativeRep()
	found := ast.MatchDescendants(ast.NavigateAST(tree), matches)
	if len(found) == 0 {
		return nil
	}
	at := tree.SourceInfo().GetStartLocation(found[0].ID())
	return fmt.Errorf("%s: at %d:%d: %s", e.field, at.Line(), at.Column()+1, why)
}

// isWholeObject reports whether a node is the variable, and is not followed by .field or .?field.
func isWholeObject(node ast.NavigableExpr) bool {
	// A leading dot reaches the variable from inside a loop whose own variable has the same name.
	if node.Kind() != ast.IdentKind || strings.TrimPrefix(node.AsIdent(), ".") != variable {
		return false
	}
	parent, hasParent := node.Parent()
	if !hasParent {
		return true
	}
	isOptionalSelect := parent.Kind() == ast.CallKind && parent.AsCall().FunctionName() == operators.OptSelect
	return parent.Kind() != ast.SelectKind && !isOptionalSelect
}
