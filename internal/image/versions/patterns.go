package versions

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// glob allows the tags that match a pattern.
type glob struct{ pattern string }

func parseGlob(pattern string) (Policy, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fmt.Errorf("has no glob such as main-*: %w", err)
	}
	if strings.ContainsAny(pattern, "/: ") {
		return nil, errors.New("has a glob that no tag can match; it is for the tag alone, such as main-*")
	}
	return glob{pattern}, nil
}

func (g glob) String() string { return "glob:" + g.pattern }

func (g glob) Fits(tag string) bool {
	matches, _ := path.Match(g.pattern, tag) // The pattern has been checked.
	return matches
}

func (g glob) WhyNot(_, tag string) string {
	if !g.Fits(tag) {
		return doesNotMatch
	}
	return ""
}

func (glob) Order() Order { return Unsorted }

func (glob) Compare(string, string) int { return 0 }

// expression allows the tags that match a regular expression. Its first group, if it has one, sorts them.
type expression struct{ *regexp.Regexp }

func parseRegexp(text string) (Policy, error) {
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("has no regular expression: %w", err)
	}
	return expression{compiled}, nil
}

func (e expression) String() string { return "regexp:" + e.Regexp.String() }

func (e expression) Fits(tag string) bool { return e.MatchString(tag) }

func (e expression) WhyNot(_, tag string) string {
	if !e.Fits(tag) {
		return doesNotMatch
	}
	return ""
}

func (e expression) Order() Order {
	if e.NumSubexp() == 0 {
		return Unsorted
	}
	return LastAnnounced
}

func (e expression) Compare(a, b string) int { return compareNaturally(e.group(a), e.group(b)) }

func (e expression) group(tag string) string {
	if match := e.FindStringSubmatch(tag); len(match) > 1 {
		return match[1]
	}
	return ""
}

var digitsOrOthers = regexp.MustCompile(`\d+|\D+`)

// compareNaturally compares runs of digits as numbers of any length, so that 9 comes before 10, and 1.9 before 1.10.
func compareNaturally(a, b string) int {
	xs, ys := digitsOrOthers.FindAllString(a, -1), digitsOrOthers.FindAllString(b, -1)
	for i := range min(len(xs), len(ys)) {
		x, y := xs[i], ys[i]
		order := cmp.Compare(x, y)
		if isDigit(x[0]) && isDigit(y[0]) {
			x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
			order = cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Compare(len(xs), len(ys))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
