package notifier

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// namedTallies is how many other verdicts a summary names.
const namedTallies = 4

// message is one notification.
type message struct {
	*pb.Notification
	id   string
	time time.Time
	// headline is the start of the summary: what happened to what.
	headline string
}

// compose makes the message of a group. console is the console's URL, or "".
//
// The count is part of the id because a NATS that stalls can end a batch early. Read again, that batch has more entries, and
// must not be taken for a repeat.
func compose(channel string, g *group, console string) *message {
	tallies := slices.SortedStableFunc(slices.Values(g.tallies), func(a, b *tally) int { return weight(b.first) - weight(a.first) })
	lead := tallies[0]
	m := &message{
		Notification: &pb.Notification{Count: int32(g.count), Entries: g.entries, Commands: lead.commands()},
		id:           ledger.ID(channel, g.entries[0].GetId(), g.stored.UTC().Format(time.RFC3339Nano), strconv.Itoa(g.count)),
		time:         g.stored,
		headline:     lead.describe(),
	}
	summary := fmt.Sprintf("%s%s: %.1000s", m.headline, lead.place(), lead.first.GetMessage())
	for _, other := range tallies[1:min(len(tallies), 1+namedTallies)] {
		summary += "; also " + other.describe()
	}
	m.Summary = strings.Join(strings.Fields(summary), " ")
	if console != "" {
		m.Link = console + "#" + lead.page()
	}
	return m
}

// weight says which entry of a push a message is to be about: the gravest, and of those the verdict on a whole workload.
func weight(entry *pb.Entry) int {
	gravity := slices.Index([]string{ledger.Done, ledger.Held, ledger.Failed}, entry.GetResult())
	if gravity < 1 && needsPerson(entry) {
		gravity = 1
	}
	if entry.GetAction() == ledger.Refresh {
		return 2*gravity + 1
	}
	return 2 * gravity
}

// describe reads as in "delete held (BrakeEngaged) for Pod shop/web and 299 more".
func (t *tally) describe() string {
	text := fmt.Sprintf("%s %s (%s)", t.first.GetAction(), t.first.GetResult(), t.first.GetReason())
	if t.hasTarget() {
		text += " for " + ledger.Describe(t.first.GetTarget())
	}
	if t.count > 1 {
		text += fmt.Sprintf(" and %d more", t.count-1)
	}
	return text
}

func (t *tally) place() (text string) {
	if t.cluster != "" {
		text = " in cluster " + t.cluster
	} else if t.first.GetCluster() != "" {
		text = " in several clusters"
	}
	if t.rule != "" {
		text += ", under " + t.rule
	}
	return text
}

func (t *tally) hasTarget() bool { return t.first.GetTarget().GetName() != "" }

// awaitsApproval reports whether `sexton approve` ends the hold.
func (t *tally) awaitsApproval() bool {
	reasons := []string{
		ledger.AwaitingApproval, ledger.AwaitingStage, ledger.Brake, ledger.ClusterReplaced, ledger.ProtectedContents,
		ledger.UnknownOrder, ledger.UnusedUnproven, ledger.WouldPullHeldImage,
	}
	return t.first.GetResult() == ledger.Held && slices.Contains(reasons, t.first.GetReason())
}

// isDeadLetter goes by the attempts, which only a worker's entry has.
func (t *tally) isDeadLetter() bool {
	return t.first.GetResult() == ledger.Failed && t.first.GetAttempts() > 0
}

// commands returns the commands that deal with the entries.
func (t *tally) commands() []string {
	scope := slices.Concat(flag("--rule", t.rule), flag("-n", t.namespace), flag("--cluster", t.cluster))
	switch {
	case t.awaitsApproval():
		return commandLines(append([]string{"queue"}, scope...), t.approval())
	case t.isDeadLetter():
		return commandLines(append([]string{"dead", "list"}, flag("--cluster", t.cluster)...))
	case !t.hasTarget() || ledger.IsPause(t.first.GetReason()):
		return commandLines(append([]string{"status"}, flag("--cluster", t.cluster)...))
	case t.count > 1:
		return commandLines(t.why(), append([]string{"log"}, scope...))
	case t.first.GetUndoable():
		return commandLines(t.why(), []string{"undo", t.first.GetId()})
	default:
		return commandLines(t.why())
	}
}

// approval returns the arguments that approve the entries and nothing else, or nil if there are none such.
func (t *tally) approval() []string {
	byRule := func(namespace string) []string {
		if t.rule == "" || t.cluster == "" {
			return nil
		}
		return slices.Concat([]string{"approve", "--rule", t.rule}, flag("-n", namespace),
			[]string{"--cluster", t.cluster, "--held-for", t.first.GetReason(), "--expect", strconv.Itoa(t.count)})
	}
	switch {
	case t.first.GetReason() == ledger.AwaitingStage: // An approval would skip the stage, which a message must not invite.
		return nil
	case t.first.GetAttempts() > 0 && t.first.GetOwner() != nil: // It is an inventory's entry, and only the queue has its owner's id.
		return nil
	case t.first.GetReason() == ledger.ClusterReplaced: // Ids, or a namespace, would leave the rule held as a whole.
		return byRule("")
	case len(t.ids) < t.count:
		return byRule(t.namespace)
	default: // Without --held, an id would take back a rejection that has come since.
		return append([]string{"approve", "--held"}, t.ids...)
	}
}

// why returns the arguments that explain the first entry's object.
func (t *tally) why() []string {
	object := t.object()
	kind := object.GetKind()
	if group, _, hasGroup := strings.Cut(object.GetApiVersion(), "/"); hasGroup {
		kind += "." + group
	}
	return slices.Concat([]string{"why", strings.ToLower(kind) + "/" + object.GetName()},
		flag("-n", object.GetNamespace()), flag("--cluster", t.first.GetCluster()))
}

// object returns the first entry's target or, for a pod that a push replaces, its workload.
func (t *tally) object() *pb.Ref {
	if t.first.GetPushed() != nil {
		return cmp.Or(t.first.GetWorkload(), t.first.GetTarget())
	}
	return t.first.GetTarget()
}

func flag(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name, value}
}

// plainArgument matches what means nothing to a shell or a chat. Some kinds, and clusters, may have any name.
var plainArgument = regexp.MustCompile(`^(-n|--[a-z]+(-[a-z]+)?|[A-Za-z0-9]+(([-_.]+|[:/@])[A-Za-z0-9]+)*)$`)

// commandLines leaves out a command that has any other argument, since without that it would cover more.
func commandLines(commands ...[]string) (lines []string) {
	for _, arguments := range commands {
		if arguments != nil && !slices.ContainsFunc(arguments, func(argument string) bool { return !plainArgument.MatchString(argument) }) {
			lines = append(lines, "sexton "+strings.Join(arguments, " "))
		}
	}
	if len(lines) == 0 {
		return []string{"sexton log"}
	}
	return lines
}

// page returns the console's page for the entries, as the fragment of its address.
func (t *tally) page() string {
	switch {
	case t.awaitsApproval() || t.isDeadLetter():
		return "attention"
	case !t.hasTarget() || ledger.IsPause(t.first.GetReason()):
		return "overview"
	case t.count == 1:
		object := t.object()
		return "why?" + query("cluster", t.cluster, "apiVersion", object.GetApiVersion(), "kind", object.GetKind(),
			"namespace", object.GetNamespace(), "name", object.GetName())
	case t.first.GetPushed() != nil:
		return "ledger?" + query("text", t.first.GetCause(), "namespace", t.namespace)
	default:
		return "ledger?" + query("text", t.first.GetReason(), "result", t.first.GetResult(), "rule", t.rule, "namespace", t.namespace)
	}
}

// query encodes names and their values, and leaves out the empty ones.
func query(pairs ...string) string {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			values.Set(pair[0], pair[1])
		}
	}
	return values.Encode()
}
