package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/support/typo"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// ChannelsCheck is the check of the findings about the notifier's channels. They are about all teams.
const ChannelsCheck = "channels"

// namedChannels is how many failing channels have a finding of their own. The findings travel in a heartbeat.
const namedChannels = 10

// JudgeChannels finds a broken channels file, and the channels that fail.
func JudgeChannels(list *pb.ListChannelsResponse) []*pb.Finding {
	r := report{check: ChannelsCheck}
	if list.GetProblem() != "" {
		r.add(Problem, "", "the channels file cannot be used, so the former channels stay in force: %s", list.GetProblem())
	}
	failing := slices.DeleteFunc(slices.Clone(list.GetChannels()), func(channel *pb.Channel) bool { return channel.GetProblem() == "" })
	for _, channel := range failing[:min(len(failing), namedChannels)] {
		r.add(Problem, channel.GetName(),
			"channel %s has been failing since %s, and its messages wait: %s; try `sexton channels test %[1]s`",
			channel.GetName(), channel.GetFailingSince().AsTime().Format(time.RFC3339), channel.GetProblem())
	}
	if more := len(failing) - namedChannels; more > 0 {
		r.add(Problem, "", "%d more channels fail; see `sexton channels list`", more)
	}
	return r.findings
}

// JudgeNotifier says that no channel fails, or that a running notifier cannot be asked, and warns of events that match nothing.
// It leaves the rest to JudgeChannels.
func JudgeNotifier(list *pb.ListChannelsResponse, err error) []*pb.Finding {
	r := report{check: ChannelsCheck}
	if err != nil {
		r.add(Problem, services.Notifier, "%v", err)
	} else if len(JudgeChannels(list)) == 0 {
		r.add(OK, "", "%d in force, and none is failing", len(list.GetChannels()))
	}
	for _, warning := range UnknownEvents(list) {
		r.add(Warning, "", "%s", warning)
	}
	return r.findings
}

// UnknownEvents has a warning for each of a channel's events that is no result or reason, and so never matches.
func UnknownEvents(list *pb.ListChannelsResponse) (warnings []string) {
	for _, channel := range list.GetChannels() {
		for _, event := range channel.GetEvents() {
			isResult := func(result string) bool { return strings.EqualFold(event, result) }
			if event == "*" || slices.ContainsFunc(ledger.Results, isResult) || slices.Contains(ledger.Reasons, event) {
				continue
			}
			warning := fmt.Sprintf("channel %s has the event %s, which is no result or reason and matches nothing",
				channel.GetName(), event)
			if likely := closestEvent(event); likely != "" {
				warning += "; did you mean " + likely + "?"
			}
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// closestEvent returns the result or reason that a word is most likely a slip for, or "".
func closestEvent(word string) string {
	const maxEdits = 2
	word, events := strings.ToLower(word), slices.Concat(ledger.Results, ledger.Reasons)
	for edits := range maxEdits + 1 {
		for _, event := range events {
			if typo.Within(edits, word, strings.ToLower(event)) {
				return event
			}
		}
	}
	return ""
}

// ChannelNames checks the channels that a cluster's objects name.
type ChannelNames struct {
	Cluster string
	Compat  []string
	// List is nil if no notifier runs.
	List *pb.ListChannelsResponse

	// mistakes has the first few, and count counts them all.
	mistakes []string
	count    int
}

// Check looks at one object. One that has its annotations from a workload is left to that.
func (c *ChannelNames) Check(object *pb.Object) {
	if kinds.IsWorkload(object.GetController()) {
		return
	}
	for _, name := range policy.ChannelsNamedBy(object, c.Compat) {
		if mistake := c.mistakeIn(name); mistake != "" {
			c.count++
			c.mistakes = append(c.mistakes, ledger.Describe(object.GetRef())+" "+mistake)[:min(c.count, namedChannels)]
		}
	}
}

func (c *ChannelNames) mistakeIn(name string) string {
	switch {
	case name == annotation.NoChannel:
		return fmt.Sprintf("has a notify annotation that is not up to %d names of channels with commas between them; it never takes a URL",
			annotation.MaxChannels)
	case c.List == nil:
		return fmt.Sprintf("names the channel %s, but no notifier is running", name)
	case !slices.ContainsFunc(c.List.GetChannels(), func(channel *pb.Channel) bool { return channel.GetName() == name }):
		return fmt.Sprintf("names the channel %s, which the channels file does not have", name)
	default:
		return ""
	}
}

// Judge returns the findings. err says why not all objects could be checked.
func (c *ChannelNames) Judge(err error) []*pb.Finding {
	r := report{check: ChannelsCheck, cluster: c.Cluster}
	for _, mistake := range c.mistakes {
		r.add(Warning, "", "%s", mistake)
	}
	if more := c.count - len(c.mistakes); more > 0 {
		r.add(Warning, "", "%d more names in annotations lead to no channel", more)
	}
	if err != nil {
		r.add(Warning, "", "the names of channels in annotations cannot be checked: %v", err)
	}
	return r.findings
}
