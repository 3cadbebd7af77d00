// Package expression compiles and evaluates the CEL expressions in rules.
//
// An expression sees one variable, object, which is the object's JSON, as in an admission policy. It has Kubernetes'
// libraries and no clock, so its result changes only when the object does. No error of this package quotes the object.
// An expression in the tokens file is the same, but for its variable, which is claims.
package expression

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/utils/lru"
)

const (
	// CostLimit bounds one evaluation, in CEL's units of cost. It is a tenth of what the API server allows, since an
	// expression runs on every change of every object of its kind, and the watch of that kind waits for it.
	CostLimit = 100_000
	// assumedSize is how many items the estimate of the cost takes each list, map and string of an object to have. Two
	// nested loops over such lists are then within the limit, and three are not.
	assumedSize = 32
	// cachedExpressions bounds the cache. A worker compiles the rules anew for each attempt.
	cachedExpressions = 256

	variable = "object"
)

// Result is the type of value that an expression has to give.
type Result int

// The results.
const (
	Boolean Result = iota
	// Time is a timestamp, or a string in RFC 3339, which is how objects hold their times.
	Time
	String
)

func (r Result) accepts(given *cel.Type) bool {
	accepted := []*cel.Type{cel.DynType, cel.BoolType}
	switch r {
	case Time:
		accepted = []*cel.Type{cel.DynType, cel.TimestampType, cel.StringType}
	case String:
		accepted = []*cel.Type{cel.DynType, cel.StringType}
	}
	return slices.ContainsFunc(accepted, given.IsExactType)
}

func (r Result) String() string {
	return [...]string{Boolean: "a boolean", Time: "a time", String: "a string"}[r]
}

// Expression is a compiled expression. It is safe for concurrent use.
type Expression struct {
	source
	checked *cel.Ast
	program cel.Program
}

type source struct {
	// field is where the rule has the expression, such as spec.when.
	field, text string
	result      Result
	input       *input
}

// input is what an expression is about.
type input struct {
	// variable is its name in an expression, and noun that in a message.
	variable, noun string
	env            func() (*cel.Env, error)
}

func newInput(variable, noun string) *input {
	env := sync.OnceValues(func() (*cel.Env, error) { return baseEnv().Extend(cel.Variable(variable, cel.DynType)) })
	return &input{variable: variable, noun: noun, env: env}
}

// baseEnv has the libraries of one release of Kubernetes, so that an upgrade of a dependency changes no rule's meaning.
var baseEnv = sync.OnceValue(func() *cel.Env {
	return environment.MustBaseEnvSet(version.MajorMinor(1, 34)).NewExpressionsEnv()
})

var objectInput, claimsInput = newInput(variable, "object"), newInput("claims", "token")

var compiled = lru.New(cachedExpressions)

// Compile compiles the expression in a field of a rule, for objects of any kind. Its error says where the mistake is.
func Compile(field, text string, result Result) (*Expression, error) {
	return compile(source{field: field, text: text, result: result, input: objectInput})
}

// CompileForClaims is Compile for an expression about the claims of a token. It is evaluated on them as an unstructured object.
func CompileForClaims(field, text string, result Result) (*Expression, error) {
	return compile(source{field: field, text: text, result: result, input: claimsInput})
}

func compile(from source) (*Expression, error) {
	if cached, isCached := compiled.Get(from); isCached {
		return cached.(*Expression), nil
	}
	env, err := from.input.env()
	if err != nil {
		return nil, err
	}
	checked, err := from.check(env)
	if err != nil {
		return nil, err
	}
	cost, err := env.EstimateCost(checked, &library.CostEstimator{SizeEstimator: assumedSizes{}})
	if err != nil {
		return nil, err
	}
	if cost.Max > CostLimit {
		return nil, fmt.Errorf("it costs too much: an estimated %d, and the limit is %d; use fewer loops inside one another",
			cost.Max, CostLimit)
	}
	program, err := env.Program(checked, cel.CostLimit(CostLimit))
	if err != nil {
		return nil, err
	}
	expression := &Expression{source: from, checked: checked, program: program}
	compiled.Add(from, expression)
	return expression, nil
}

// Text returns the expression as it was written, or "" for nil.
func (e *Expression) Text() string {
	if e == nil {
		return ""
	}
	return e.text
}

// Comment returns the comment on the expression's first line, which says in words what it tests, or "".
func (e *Expression) Comment() string {
	first, _, _ := strings.Cut(strings.TrimSpace(e.text), "\n")
	if comment, isComment := strings.CutPrefix(first, "//"); isComment {
		return fmt.Sprintf("%.120s", strings.TrimSuffix(strings.TrimSpace(comment), "."))
	}
	return ""
}

// check parses the text, and checks its types. It reports the first mistake only, since the others often follow from it.
func (s source) check(env *cel.Env) (*cel.Ast, error) {
	checked, issues := env.Compile(s.text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(first.Message, " (in container '')")
		if message == "undeclared reference to 'now'" && s.input == objectInput {
			message += "; an expression has no clock, so use spec.since and spec.for"
		}
		return nil, fmt.Errorf("at %d:%d: %.300s", max(first.Location.Line(), 1), first.Location.Column()+1, message)
	}
	if given := checked.OutputType(); !s.result.accepts(given) {
		return nil, errors.New("it must give " + s.result.String() + ", and gives the type " + given.String())
	}
	return checked, nil
}

// assumedSizes is what the estimate of a cost knows of the object.
type assumedSizes struct{}

// EstimateSize implements checker.CostEstimator.
func (assumedSizes) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: assumedSize}
}

// EstimateCallCost implements checker.CostEstimator.
func (assumedSizes) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}
