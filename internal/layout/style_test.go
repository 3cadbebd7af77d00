package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"testing"
)

const (
	// maxOperands is how many conditions one expression may join with && and ||.
	maxOperands = 4
	// maxValues is how many values one assignment may list on its right.
	maxValues = 3
)

func TestTheCodeReadsFromTopToBottom(t *testing.T) {
	for path, file := range parseAll(t) {
		for node := range ast.Preorder(file.syntax) {
			if fault := faultOf(node); fault != "" {
				t.Errorf("%s:%d: %s", path, file.lineOf(node), fault)
			}
		}
	}
}

func TestTheStyleCheckTellsGoodCodeFromBad(t *testing.T) {
	for statement, isFaulty := range map[string]bool{
		"if err := f(); err != nil {}":           false,
		"if a.b, err = f(); err != nil {}":       false,
		"switch a := f(); {case a > 1:}":         false,
		"_ = a && b || (c && !d)":                false,
		"a, b, c = b, c, a":                      false,
		"if a = b; c {}":                         true,
		"if a := f(); c {}":                      true,
		"if f(); c {}":                           true,
		"if a++; a > 1 {}":                       true,
		"if a, b = f(), g(); a {}":               true,
		"switch a = f(); {case b: default: g()}": true,
		"_ = a && b || !(c && d) || e":           true,
		"a, b, c, d = d, c, b, a":                true,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() {"+statement+"}", 0)
		if err != nil {
			t.Fatal(err)
		}
		found := slices.ContainsFunc(slices.Collect(ast.Preorder(file)), func(node ast.Node) bool { return faultOf(node) != "" })
		if found != isFaulty {
			t.Errorf("%s: a fault was found: %v", statement, found)
		}
	}
}

// faultOf says what makes a node hard to read, or returns "".
func faultOf(node ast.Node) string {
	const hidden = "this statement is hidden in a condition that is not about it; give it a line of its own"
	switch node := node.(type) {
	case *ast.IfStmt:
		if !preparesFor(node.Init, node.Cond) {
			return hidden
		}
	case *ast.SwitchStmt:
		if !preparesFor(node.Init, conditionsOf(node)...) {
			return hidden
		}
	case *ast.BinaryExpr:
		if countOperands(node) > maxOperands {
			return "this joins too many conditions; give some of them a name"
		}
	case *ast.AssignStmt:
		if len(node.Rhs) > maxValues {
			return "this assigns too many values at once; give each a line"
		}
	}
	return ""
}

// preparesFor reports whether the statement before a condition, if there is one, only gets what the condition is about.
func preparesFor(statement ast.Stmt, conditions ...ast.Expr) bool {
	if statement == nil {
		return true
	}
	assignment, isAssignment := statement.(*ast.AssignStmt)
	if !isAssignment {
		return false
	}
	takesOneResult := assignment.Tok == token.ASSIGN && len(assignment.Rhs) == 1
	if assignment.Tok != token.DEFINE && !takesOneResult {
		return false
	}
	return slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		return slices.ContainsFunc(conditions, func(condition ast.Expr) bool { return mentions(condition, target) })
	})
}

func mentions(condition, target ast.Expr) bool {
	for node := range ast.Preorder(condition) {
		if part, ok := node.(ast.Expr); ok && types.ExprString(part) == types.ExprString(target) {
			return true
		}
	}
	return false
}

func conditionsOf(statement *ast.SwitchStmt) (conditions []ast.Expr) {
	if statement.Tag != nil {
		conditions = append(conditions, statement.Tag)
	}
	for _, clause := range statement.Body.List {
		conditions = append(conditions, clause.(*ast.CaseClause).List...)
	}
	return conditions
}

func countOperands(expression ast.Expr) int {
	switch expression := ast.Unparen(expression).(type) {
	case *ast.BinaryExpr:
		if expression.Op == token.LAND || expression.Op == token.LOR {
			return countOperands(expression.X) + countOperands(expression.Y)
		}
	case *ast.UnaryExpr:
		return countOperands(expression.X)
	}
	return 1
}
