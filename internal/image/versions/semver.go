package versions

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// version is a tag that reads as a version.
type version struct {
	*semver.Version
	// parts is how many numbers it has. A tag such as 1.10 usually moves along with 1.10.3, so the two are different series.
	parts int
	// suffix names a variant of the image, such as -alpine. Semantic versioning would take it for a pre-release.
	suffix string
}

// preRelease matches what makes a version a pre-release. Any other ending is a suffix, and so is a bare -dev.
const preRelease = `-(?:(?:alpha|beta|rc)(?:[.-]?\d+)*|(?:pre|preview|dev|next|canary|nightly|snapshot|m)(?:[.-]?\d+)+|\d+(?:\.\d+)*)`

var versionTag = regexp.MustCompile(`(?i)^(v?\d+(?:\.\d+){0,2})(` + preRelease + `)?([-_].*)?$`)

var (
	namedPreRelease = regexp.MustCompile(`-[A-Za-z]+(?:[.-]?\d+)*`)
	leadingOfNumber = regexp.MustCompile(`[.-]?0*(\d+)`)
)

// withDottedPreReleases writes -RC09 as -rc.9, in a tag or a range. Semantic versioning sorts rc10 before rc9, but rc.10 after rc.9.
func withDottedPreReleases(text string) string {
	return namedPreRelease.ReplaceAllStringFunc(text, func(ending string) string {
		return leadingOfNumber.ReplaceAllString(strings.ToLower(ending), ".$1")
	})
}

func parseVersion(tag string) (_ version, isVersion bool) {
	match := versionTag.FindStringSubmatch(tag)
	if match == nil {
		return version{}, false
	}
	numbers, ending, suffix := strings.ToLower(match[1]), match[2], match[3]
	parsed, err := semver.NewVersion(numbers + withDottedPreReleases(ending))
	if err != nil { // An ending such as -22.04 is no pre-release, for its leading zero.
		parsed, err = semver.NewVersion(numbers)
		suffix = ending + suffix
	}
	return version{Version: parsed, parts: strings.Count(numbers, ".") + 1, suffix: suffix}, err == nil
}

// versionRange allows the higher versions within a range.
type versionRange struct {
	text        string
	constraints *semver.Constraints
}

func parseRange(text string) (Policy, error) {
	constraints, err := semver.NewConstraint(withDottedPreReleases(text))
	if err != nil {
		return nil, fmt.Errorf("has no range such as ^1.4, ~1.4.2 or >=1.4 <3: %w", err)
	}
	return versionRange{text, constraints}, nil
}

func (r versionRange) String() string { return "semver:" + r.text }

func (r versionRange) Fits(tag string) bool {
	parsed, isVersion := parseVersion(tag)
	return isVersion && r.constraints.Check(parsed.Version)
}

func (r versionRange) WhyNot(present, tag string) string {
	to, isVersion := parseVersion(tag)
	if !isVersion {
		return isNoVersion
	}
	from, isVersion := parseVersion(present)
	switch {
	case !isVersion:
		return cannotBeCompared
	case to.suffix != from.suffix:
		return "has another suffix"
	case to.parts != from.parts:
		return "has another number of parts"
	case !to.GreaterThan(from.Version):
		return isNotHigher
	case r.constraints.Check(to.Version):
		return ""
	case to.Prerelease() != "":
		return "is a pre-release that the range does not take"
	default:
		return "is outside the range"
	}
}

func (versionRange) Order() Order { return Highest }

func (versionRange) Compare(a, b string) int {
	x, xIsVersion := parseVersion(a)
	y, yIsVersion := parseVersion(b)
	if !xIsVersion || !yIsVersion {
		return 0
	}
	return x.Compare(y.Version)
}

// NeverLeaves reports whether a policy is a range, and a tag is no version. It cannot then be told which others are higher.
func NeverLeaves(policy Policy, present string) bool {
	_, isRange := policy.(versionRange)
	_, isVersion := parseVersion(present)
	return isRange && !isVersion
}
