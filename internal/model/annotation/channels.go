package annotation

import (
	"regexp"
	"strings"
)

const (
	// KeelNotify is Keel's Notify. It counts only where Keel's annotations are obeyed.
	KeelNotify = "keel.sh/notify"
	// NoChannel stands for an item of Notify that is no name. It may be a URL, and so a secret, which no fact may have.
	NoChannel = "?"
	// MaxChannels is how many channels one annotation may name.
	MaxChannels = 4
)

var channelName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,62}$`)

// IsChannelName reports whether a notification channel may have this name.
func IsChannelName(name string) bool { return channelName.MatchString(name) }

// Channels reads a value of Notify or KeelNotify, which is names with commas between them. The # of a Slack channel is
// left out. A value that has anything else, or too many, gives NoChannel alone, since a part of a URL can look like a name.
func Channels(value string) (names []string) {
	for item := range strings.SplitSeq(value, ",") {
		name := strings.TrimPrefix(strings.TrimSpace(item), "#")
		if name == "" {
			continue
		}
		if !IsChannelName(name) || len(names) == MaxChannels {
			return []string{NoChannel}
		}
		names = append(names, name)
	}
	return names
}
