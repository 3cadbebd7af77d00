package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	humanize "k8s.io/apimachinery/pkg/util/duration"

	"github.com/sexton-dev/sexton/internal/cluster/scan"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
)

// shownOnTerminal is how many objects of a chore a terminal gets, so that the summary does not scroll away.
const shownOnTerminal = 10

// scanOutput prints the report of a scan.
type scanOutput struct {
	*printer
	scanOptions
	// now is on the cluster's clock.
	now time.Time
}

func (o scanOutput) print(cluster string, report scan.Report) {
	o.printSummary(report)
	found := 0
	for _, chore := range report.Chores {
		o.printObjects(chore)
		found += len(chore.Found)
	}
	o.line("")
	where := "cluster " + cluster
	if o.namespace != "" {
		where = "namespace " + o.namespace + " of " + where
	}
	o.line("Found %s in %s. Nothing was written.", plural(found, "object"), where)
	o.printLeftOut()
	o.printDoubts(report)
	if found > 0 {
		o.printNextStep(report)
	}
}

func (o scanOutput) printSummary(report scan.Report) {
	o.row("CHORE", "FOUND", "NOTE")
	for _, chore := range report.Chores {
		if chore.Unchecked != "" {
			o.row(chore.Rule, "", "not checked: "+chore.Unchecked)
			continue
		}
		var kept []string
		for _, reason := range slices.Sorted(maps.Keys(chore.Kept)) {
			kept = append(kept, fmt.Sprint(len(chore.Kept[reason]), " ", reason))
		}
		note := ""
		if len(kept) > 0 {
			note = "others are kept: " + strings.Join(kept, ", ")
		}
		o.row(chore.Rule, strconv.Itoa(len(chore.Found)), note)
	}
}

func (o scanOutput) printObjects(chore *scan.Chore) {
	shown := chore.Found
	if len(shown) == 0 {
		return
	}
	if !o.json && isTerminal(o.out) {
		shown = shown[:min(len(shown), shownOnTerminal)]
	}
	o.line("")
	o.line("%s:", chore.Rule)
	o.row("  OBJECT", "AGE", "WHY")
	for _, finding := range shown {
		o.object(finding.Entry)
		o.row("  "+ledger.Describe(finding.GetTarget()), humanize.HumanDuration(o.now.Sub(finding.Created)), finding.GetMessage())
	}
	if more := len(chore.Found) - len(shown); more > 0 {
		o.line("  and %d more, which a pipe or -o json gets too", more)
	}
}

// say writes a remark on the scan. With JSON that goes to standard error.
func (o scanOutput) say(format string, args ...any) {
	if o.json {
		o.warn(format, args...)
	} else {
		o.line(format, args...)
	}
}

// printLeftOut keeps the zeros of a system namespace from being taken to mean that it has no junk.
func (o scanOutput) printLeftOut() {
	if !policy.IsSystemNamespace(o.namespace) {
		return
	}
	if o.file != "" {
		o.say("A rule leaves namespace %s out unless spec.namespaces names it literally.", o.namespace)
		return
	}
	o.say("The presets leave namespace %s out, as does every rule that does not name it literally. "+
		"To try one there: sexton preset NAME -n %[1]s | sexton scan -f -", o.namespace)
}

// printDoubts says what the scan could not see.
func (o scanOutput) printDoubts(report scan.Report) {
	byCause := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(report.Unlisted)) {
		byCause[report.Unlisted[name]] = append(byCause[report.Unlisted[name]], name)
	}
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		o.say("Could not list these (%s): %s.", cause, strings.Join(byCause[cause], ", "))
	}
	if len(report.Unsearched) > 0 {
		o.say("Could not list these, which may mention an object that looks unused: %s.", strings.Join(report.Unsearched, ", "))
	}
	if report.Unlisted["namespaces"] != "" {
		o.say("The labels and protections of namespaces are therefore unknown.")
	}
	if report.Unlisted["pods"] != "" && o.namespace == "" {
		o.say("If you may read only some namespaces, name one with -n.")
	}
	for _, chore := range report.Chores {
		if failed := chore.Kept[ledger.ExpressionFailed]; len(failed) > 0 {
			o.say("An expression of %s fails on %s, such as %s: %s.",
				chore.Rule, plural(len(failed), "object"), ledger.Describe(failed[0].GetTarget()), failed[0].GetMessage())
		}
		if o.json && chore.Unchecked != "" && !chore.Mistaken {
			o.say("%s is not checked: %s.", chore.Rule, chore.Unchecked)
		}
	}
}

// printNextStep gives the commands that turn the chores that found something into rules.
func (o scanOutput) printNextStep(report scan.Report) {
	o.line("A rule waits out its `for` before it deletes, so it may take fewer of these.")
	o.line("")
	if o.file != "" {
		o.line("Once Sexton is installed, `sexton plan -f FILE` shows what these rules would do, and `kubectl apply -f FILE` applies them.")
		return
	}
	o.line("Once Sexton is installed, this turns a chore into a rule, in DryRun mode:")
	for _, chore := range report.Chores {
		if len(chore.Found) > 0 {
			o.line("  %s | kubectl apply -f -", strings.TrimSuffix("sexton preset "+chore.Rule+" -n "+o.namespace, " -n "))
		}
	}
}
