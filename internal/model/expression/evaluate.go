package expression

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/cel/common"
)

// Holds evaluates a Boolean expression.
func (e *Expression) Holds(object runtime.Object) (bool, error) {
	value, err := e.evaluate(object)
	if err != nil {
		return false, err
	}
	holds, isBoolean := value.(types.Bool)
	if !isBoolean {
		return false, e.wrongResult(value)
	}
	return bool(holds), nil
}

// Time evaluates a Time expression.
func (e *Expression) Time(object runtime.Object) (time.Time, error) {
	value, err := e.evaluate(object)
	if err != nil {
		return time.Time{}, err
	}
	converted := value
	if value.Type() == types.StringType {
		converted = value.ConvertToType(types.TimestampType)
	}
	at, isTime := converted.(types.Timestamp)
	switch {
	case !isTime && value.Type() == types.StringType:
		return time.Time{}, fmt.Errorf("%s gives a string that is no time in RFC 3339, such as 2027-01-31T12:00:00Z", e.field)
	case !isTime:
		return time.Time{}, e.wrongResult(value)
	case at.Unix() <= 0: // Programs write the year 1, or the start of 1970, for a time that is not set.
		return time.Time{}, fmt.Errorf("%s gives a time that stands for none", e.field)
	default:
		return at.Time, nil
	}
}

// StringOf evaluates a String expression.
func (e *Expression) StringOf(object runtime.Object) (string, error) {
	value, err := e.evaluate(object)
	if err != nil {
		return "", err
	}
	text, isString := value.(types.String)
	if !isString {
		return "", e.wrongResult(value)
	}
	return string(text), nil
}

func (e *Expression) wrongResult(value ref.Val) error {
	return fmt.Errorf("%s gives a value of the type %s, which is not %s", e.field, value.Type().TypeName(), e.result)
}

func (e *Expression) evaluate(object runtime.Object) (ref.Val, error) {
	var input ref.Val
	if untyped, isUntyped := object.(runtime.Unstructured); isUntyped {
		input = types.DefaultTypeAdapter.NativeToValue(untyped.UnstructuredContent())
	} else {
		input = common.SchemalessTypedToVal(object) // This converts only the fields that are read.
	}
	value, _, err := e.program.Eval(map[string]any{e.input.variable: input})
	if err != nil {
		return nil, fmt.Errorf("%s fails%s: %s", e.field, e.placeOf(err), e.withoutContents(err))
	}
	return value, nil
}

// placeOf says where in the expression an evaluation has failed, or returns "".
func (e *Expression) placeOf(failure error) string {
	err, hasNode := errors.AsType[*types.Err](failure)
	if !hasNode {
		return ""
	}
	at := e.checked.NativeRep().SourceInfo().GetStartLocation(err.NodeID())
	if at.Line() < 1 {
		return ""
	}
	return fmt.Sprintf(" at %d:%d", at.Line(), at.Column()+1)
}

// withoutContents puts a failure into words of Sexton's own. CEL's messages quote the values that they are about, and
// those must not leave the process.
func (e *Expression) withoutContents(failure error) string {
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](failure); cancelled {
		return fmt.Sprintf("it costs more than the limit of %d", CostLimit)
	}
	what, detail, _ := strings.Cut(failure.Error(), ": ")
	switch {
	case what == "no such key" && e.writes(detail):
		return fmt.Sprintf("the %s has no %q there; test for it with has() or `in`", e.input.noun, detail)
	case what == "no such key":
		return "the " + e.input.noun + " has no such key"
	case what == "no such overload":
		return "a value is not of the type that is needed"
	case what == "index out of bounds" || what == "division by zero" || what == "modulus by zero":
		return what
	default:
		return "a value is not of the form that is needed"
	}
}

// writes reports whether the expression itself has a key, as a field or as a string.
func (e *Expression) writes(key string) bool {
	return strings.Contains(e.text, "."+key) || strings.Contains(e.text, "'"+key+"'") || strings.Contains(e.text, `"`+key+`"`)
}
