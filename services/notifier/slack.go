package notifier

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/slack"
)

// slackPayload has blocks, since only they take plain text. Its text is what a phone's notice shows.
type slackPayload struct {
	slack.MessagePayload
	Blocks      []slackSection `json:"blocks"`
	Markdown    bool           `json:"mrkdwn"`
	UnfurlLinks bool           `json:"unfurl_links"`
}

type slackSection struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

// slackText takes Emoji only as plain_text, and Verbatim only as mrkdwn. Verbatim turns off its finding links and mentions.
type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Emoji    *bool  `json:"emoji,omitempty"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

func openSlack(address *url.URL) (sender, error) {
	var service slack.Service
	if err := service.Initialize(address, nil); err != nil {
		return nil, err
	}
	config := service.Config
	if _, err := slack.ParseToken(config.Token.String()); err != nil { // shoutrrr lets its own example through unchecked.
		return nil, err
	}
	return func(ctx context.Context, client *http.Client, m *message) error {
		if config.Token.IsAPIToken() {
			return postAsSlackBot(ctx, client, config, slackPayloadOf(config, m))
		}
		return postJSON(ctx, client, config.Token.WebhookURL(), slackPayloadOf(config, m))
	}, nil
}

func slackPayloadOf(config *slack.Config, m *message) slackPayload {
	escape := strings.NewReplacer("&", "&amp;").Replace // Neither inert text nor a link has < or >.
	payload := slackPayload{MessagePayload: slack.MessagePayload{
		Text: escape(m.title()), BotName: config.BotName, ThreadTS: config.ThreadTS,
	}}
	payload.SetIcon(config.Icon)
	if config.Token.IsAPIToken() {
		payload.Channel = config.Channel
	}
	add := func(text slackText) {
		payload.Blocks = append(payload.Blocks, slackSection{Type: "section", Text: text})
	}
	add(slackText{Type: "plain_text", Text: m.prose(), Emoji: new(false)})
	if len(m.GetCommands()) > 0 {
		add(slackText{Type: "mrkdwn", Text: codeBlock(m.commandText()), Verbatim: true})
	}
	if m.GetLink() != "" {
		add(slackText{Type: "mrkdwn", Text: "<" + escape(m.GetLink()) + "|Open the console>", Verbatim: true})
	}
	return payload
}

var slackErrorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// postAsSlackBot reads the answer, since the Web API refuses with the status 200.
func postAsSlackBot(ctx context.Context, client *http.Client, config *slack.Config, payload slackPayload) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	header := http.Header{"Content-Type": {jsonType}, "Authorization": {config.Token.Authorization()}}
	answer, err := post(ctx, client, "https://slack.com/api/chat.postMessage", header, body)
	if err != nil {
		return err
	}
	var response slack.APIResponse
	if err := json.Unmarshal(answer, &response); err != nil || response.Ok {
		return err
	}
	return &failure{
		why:           "Slack answered " + cmp.Or(slackErrorCode.FindString(response.Error), "with an error"),
		faultsMessage: response.Error == "invalid_blocks",
	}
}
