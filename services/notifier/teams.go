package notifier

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// Teams takes an Adaptive Card at a workflow's URL. The releases of shoutrrr that know of workflows need a later Go, so the
// card is spelt out here. The channel's URL has their form.

type teamsPayload struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string       `json:"contentType"`
	Content     adaptiveCard `json:"content"`
}

type adaptiveCard struct {
	Type    string          `json:"type"`
	Version string          `json:"version"`
	Body    []richTextBlock `json:"body"`
	Actions []openURL       `json:"actions,omitempty"`
}

// richTextBlock does not read Markdown, as a TextBlock would.
type richTextBlock struct {
	Type    string    `json:"type"`
	Inlines []textRun `json:"inlines"`
}

type textRun struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	FontType string `json:"fontType"`
}

type openURL struct {
	Type  string `json:"type"`
	Title string `json:"title"`
	URL   string `json:"url"`
}

func openTeams(address *url.URL) (sender, error) {
	workflow, err := url.Parse(address.Query().Get("host"))
	// Any further option is most likely the end of a workflow's URL that was not encoded.
	if err != nil || !isHTTP(workflow) || len(address.Query()) > 1 {
		return nil, errIncomplete
	}
	return func(ctx context.Context, client *http.Client, m *message) error {
		attachment := teamsAttachment{ContentType: "application/vnd.microsoft.card.adaptive", Content: cardOf(m)}
		return postJSON(ctx, client, workflow.String(), teamsPayload{Type: "message", Attachments: []teamsAttachment{attachment}})
	}, nil
}

func cardOf(m *message) adaptiveCard {
	card := adaptiveCard{Type: "AdaptiveCard", Version: "1.2"}
	add := func(line, font string) {
		run := textRun{Type: "TextRun", Text: line, FontType: font}
		card.Body = append(card.Body, richTextBlock{Type: "RichTextBlock", Inlines: []textRun{run}})
	}
	for line := range strings.SplitSeq(m.prose(), "\n") {
		add(line, "Default")
	}
	for _, command := range m.GetCommands() {
		add(command, "Monospace")
	}
	if m.GetLink() != "" {
		card.Actions = []openURL{{Type: "Action.OpenUrl", Title: "Open the console", URL: m.GetLink()}}
	}
	return card
}
