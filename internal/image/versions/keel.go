package versions

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/sexton-dev/sexton/internal/model/compat"
)

// This file has Keel's policies. They differ from Keel's own where it would take a lower version: see docs/migrating.md.

// parseKeel reads what compat.ReadKeel writes: a prefix, and a value of keel.sh/policy.
func parseKeel(text string) (Policy, error) {
	policy := strings.TrimPrefix(text, compat.KeelPrefix)
	if pattern, isGlob := strings.CutPrefix(policy, "glob:"); isGlob {
		return parseKeelGlob(keelText(text), pattern)
	}
	if source, isRegexp := strings.CutPrefix(policy, "regexp:"); isRegexp {
		compiled, err := regexp.Compile(source)
		if err != nil {
			return nil, fmt.Errorf("has no regular expression: %w", err)
		}
		return keelRegexp{keelText(text), compiled}, nil
	}
	switch level, anyEnding := strings.CutSuffix(policy, compat.KeelAnyPreRelease); level {
	case "all", "major", "minor", "patch":
		return keelSemver{keelText: keelText(text), level: level, anyEnding: anyEnding || level == "all"}, nil
	case "force":
		return keelForce{keelText(text)}, nil
	default:
		return nil, errors.New("is none of Keel's policies")
	}
}

// keelText gives each of Keel's policies its String.
type keelText string

func (t keelText) String() string { return string(t) }

// keelVersion is a tag as Keel reads it. Any ending is a pre-release to Keel, even -alpine.
type keelVersion struct {
	numbers *semver.Version
	ending  string
}

var keelVersionTag = regexp.MustCompile(`^(v?\d+(?:\.\d+){0,2})(?:-([0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*))?$`)

func parseKeelVersion(tag string) (_ keelVersion, isVersion bool) {
	match := keelVersionTag.FindStringSubmatch(tag)
	if match == nil {
		return keelVersion{}, false
	}
	numbers, err := semver.NewVersion(match[1])
	return keelVersion{numbers, match[2]}, err == nil
}

// parseDottedVersion leaves out a bare number, which may be a commit's hash that happens to have no letter.
func parseDottedVersion(tag string) (_ keelVersion, isVersion bool) {
	if !strings.Contains(tag, ".") {
		return keelVersion{}, false
	}
	return parseKeelVersion(tag)
}

// compare puts a release above its pre-releases, and rc10 above rc9.
func (v keelVersion) compare(other keelVersion) int {
	return cmp.Or(v.numbers.Compare(other.numbers), compareTruths(v.ending == "", other.ending == ""),
		compareNaturally(v.ending, other.ending))
}

func compareTruths(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

// compareVersionsFirst puts versions in their order, above all other texts, which it sorts naturally.
func compareVersionsFirst(a, b string) int {
	x, xIsVersion := parseDottedVersion(a)
	y, yIsVersion := parseDottedVersion(b)
	if xIsVersion && yIsVersion {
		return x.compare(y)
	}
	return cmp.Or(compareTruths(xIsVersion, yIsVersion), compareNaturally(a, b))
}

// keelSemver is the policy all, major, minor or patch.
type keelSemver struct {
	keelText
	level     string
	anyEnding bool
}

func (keelSemver) Fits(tag string) bool {
	_, isVersion := parseDottedVersion(tag)
	return isVersion
}

func (s keelSemver) WhyNot(present, tag string) string {
	to, isVersion := parseDottedVersion(tag)
	if !isVersion {
		return isNoVersion
	}
	from, isVersion := parseKeelVersion(present)
	switch {
	case present == "latest":
		return ""
	case !isVersion:
		return cannotBeCompared
	case to.ending != from.ending && !s.anyEnding:
		return "has another pre-release or suffix"
	case to.compare(from) <= 0:
		return isNotHigher
	default:
		return s.whyTooFar(from.numbers, to.numbers)
	}
}

func (s keelSemver) whyTooFar(from, to *semver.Version) string {
	switch {
	case (s.level == "minor" || s.level == "patch") && to.Major() != from.Major():
		return "has another major version"
	case s.level == "patch" && to.Minor() != from.Minor():
		return "has another minor version"
	default:
		return ""
	}
}

func (keelSemver) Order() Order { return Highest }

func (keelSemver) Compare(a, b string) int { return compareVersionsFirst(a, b) }

// keelForce is the policy force without matchTag. It takes any tag, but of two versions only the higher.
type keelForce struct{ keelText }

func (keelForce) Fits(string) bool { return true }

func (keelForce) WhyNot(present, tag string) string {
	from, fromIsVersion := parseKeelVersion(present)
	to, toIsVersion := parseKeelVersion(tag)
	if fromIsVersion && toIsVersion && to.compare(from) <= 0 {
		return isNotHigher
	}
	return ""
}

func (keelForce) Order() Order { return LastAnnounced }

// Compare ties all tags that are no versions, so that a poll takes none of them.
func (keelForce) Compare(a, b string) int {
	x, xIsVersion := parseKeelVersion(a)
	y, yIsVersion := parseKeelVersion(b)
	if xIsVersion && yIsVersion {
		return x.compare(y)
	}
	return compareTruths(xIsVersion, yIsVersion)
}

// keelGlob takes a tag that matches, and sorts after the present one.
type keelGlob struct {
	keelText
	pattern *regexp.Regexp
}

// parseKeelGlob reads a pattern in which only * is special.
func parseKeelGlob(text keelText, pattern string) (Policy, error) {
	compiled, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
	if err != nil || pattern == "" || strings.Contains(pattern, ":") {
		return nil, errors.New("has no glob such as main-*")
	}
	return keelGlob{text, compiled}, nil
}

func (g keelGlob) Fits(tag string) bool { return g.pattern.MatchString(tag) }

func (g keelGlob) WhyNot(present, tag string) string {
	if !g.Fits(tag) {
		return doesNotMatch
	}
	from, fromIsVersion := parseDottedVersion(present)
	to, toIsVersion := parseDottedVersion(tag)
	order := compareNaturally(tag, present)
	if fromIsVersion && toIsVersion {
		order = to.compare(from)
	}
	switch {
	case order <= 0:
		return isNotHigher
	case fromIsVersion && !toIsVersion && g.Fits(present):
		// From there, a lower version could sort higher still.
		return isNoVersion
	default:
		return ""
	}
}

func (keelGlob) Order() Order { return Highest }

func (keelGlob) Compare(a, b string) int { return compareVersionsFirst(a, b) }

// keelRegexp takes any tag that matches, but for a lower version. A poll sorts by the group named compare, or else by the whole tag.
type keelRegexp struct {
	keelText
	pattern *regexp.Regexp
}

func (r keelRegexp) Fits(tag string) bool { return r.pattern.MatchString(tag) }

func (r keelRegexp) WhyNot(present, tag string) string {
	if !r.Fits(tag) {
		return doesNotMatch
	}
	from, fromIsVersion := parseDottedVersion(present)
	to, toIsVersion := parseDottedVersion(tag)
	if fromIsVersion && toIsVersion && to.compare(from) < 0 {
		return "is lower"
	}
	return ""
}

func (keelRegexp) Order() Order { return LastAnnounced }

func (r keelRegexp) Compare(a, b string) int { return compareVersionsFirst(r.sortKey(a), r.sortKey(b)) }

func (r keelRegexp) sortKey(tag string) string {
	group := r.pattern.SubexpIndex("compare")
	if match := r.pattern.FindStringSubmatch(tag); match != nil && group > 0 {
		return match[group]
	}
	return tag
}
