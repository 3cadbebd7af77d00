package notifier

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

const (
	// namedEntries is how many entries a chat's message lists under its summary.
	namedEntries = 5
	// The lengths are in bytes, which no service counts fewer of than of its own characters. A line of a mail may have 998.
	maxSummary, maxEntryLine = 900, 200
)

var (
	// markup replaces what ends a code block, or begins a mention, a tag or a link with a label.
	markup = strings.NewReplacer("`", "'", "<", "‹", ">", "›")
	// recognised matches where chats and mail readers find a mention, an address or a host in plain text.
	recognised = regexp.MustCompile(`@|://|\.\pL\pL|&[#\w]+;`)
)

// inert makes one line of a text from a cluster, in which nothing can mention or link, or get out of a code block. It puts
// a space of no width into what would be recognised.
func inert(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) { // That includes line breaks, and what changes the direction of writing.
			return ' '
		}
		return r
	}, markup.Replace(text))
	return cut(recognised.ReplaceAllStringFunc(text, func(found string) string { return found[:1] + "\u200b" + found[1:] }), limit)
}

// cut shortens a text to about limit bytes.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:max(0, limit-len("…"))], "") + "…"
}

// title returns a short line, for a mail's subject or a phone's notice.
func (m *message) title() string { return inert("Sexton: "+m.headline, maxEntryLine) }

// prose returns the summary and, if there are several entries, the first of them. It is inert, but may have * and _, so it
// belongs in a code block or a field for plain text.
func (m *message) prose() string {
	lines := []string{inert("Sexton: "+m.GetSummary(), maxSummary)}
	if m.GetCount() <= 1 {
		return lines[0]
	}
	for _, entry := range m.GetEntries()[:min(len(m.GetEntries()), namedEntries)] {
		line := "- " + ledger.Describe(entry.GetTarget())
		if !strings.Contains(m.GetSummary(), entry.GetMessage()) {
			line += ": " + entry.GetMessage()
		}
		lines = append(lines, inert(line, maxEntryLine))
	}
	if m.GetCount() > namedEntries {
		lines = append(lines, "- …")
	}
	return strings.Join(lines, "\n")
}

// commandText has only plain arguments, so it needs no change and can be copied.
func (m *message) commandText() string { return strings.Join(m.GetCommands(), "\n") }

// markdown returns the message in about limit bytes, with all but its link in code blocks.
func (m *message) markdown(limit int) string {
	rest := m.GetLink()
	if len(m.GetCommands()) > 0 {
		rest = codeBlock(m.commandText()) + rest
	}
	return codeBlock(cut(m.prose(), limit-len(rest)-len(codeBlock("")))) + rest
}

func codeBlock(text string) string { return "```\n" + text + "\n```\n" }
