package notifier

import (
	"context"
	"errors"
	"html"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/discord"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/googlechat"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/mattermost"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/telegram"
)

// shoutrrr reads the chats' URLs, and has the types of their payloads. It does not post them: it would use the default
// client, which follows redirects and has no timeout, and its errors have lost the Retry-After.

// The longest texts that the services take.
const discordLimit, googleChatLimit, mattermostLimit = 2000, 4096, 4000

var errIncomplete = errors.New("a part of the URL is missing")

// discordPayload can forbid mentions.
type discordPayload struct {
	discord.WebhookPayload
	AllowedMentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

func openDiscord(address *url.URL) (sender, error) {
	var service discord.Service
	if err := service.Initialize(address, nil); err != nil {
		return nil, err
	}
	config := service.Config
	endpoint, err := url.Parse(discord.CreateAPIURLFromConfig(config))
	if err != nil {
		return nil, err
	}
	// Without wait, Discord answers with success even if it does not store the message.
	endpoint.RawQuery = query("wait", "true", "thread_id", config.ThreadID)
	return func(ctx context.Context, client *http.Client, m *message) error {
		payload := discord.WebhookPayload{Content: m.markdown(discordLimit), Username: config.Username, AvatarURL: config.Avatar}
		return postJSON(ctx, client, endpoint.String(), discordPayload{WebhookPayload: payload})
	}, nil
}

func openMattermost(address *url.URL) (sender, error) {
	var service mattermost.Service
	if err := service.Initialize(address, nil); err != nil {
		return nil, err
	}
	config := service.Config
	if config.Host == "" || config.Token == "" {
		return nil, errIncomplete
	}
	endpoint := url.URL{Scheme: "https", Host: config.Host, Path: "/hooks/" + config.Token}
	if config.DisableTLS {
		endpoint.Scheme = "http"
	}
	return func(ctx context.Context, client *http.Client, m *message) error {
		payload := mattermost.JSON{Text: m.markdown(mattermostLimit), UserName: config.UserName, Channel: config.Channel}
		payload.SetIcon(config.Icon)
		return postJSON(ctx, client, endpoint.String(), payload)
	}, nil
}

func openGoogleChat(address *url.URL) (sender, error) {
	var service googlechat.Service
	if err := service.Initialize(address, nil); err != nil {
		return nil, err
	}
	config := service.Config
	if config.Host == "" || config.Key == "" || config.Token == "" {
		return nil, errIncomplete
	}
	endpoint := url.URL{Scheme: "https", Host: config.Host, Path: config.Path, RawQuery: query("key", config.Key, "token", config.Token)}
	return func(ctx context.Context, client *http.Client, m *message) error {
		return postJSON(ctx, client, endpoint.String(), googlechat.JSON{Text: m.markdown(googleChatLimit)})
	}, nil
}

// openTelegram takes one chat, since a message that one of several has refused would be repeated to the others.
func openTelegram(address *url.URL) (sender, error) {
	var service telegram.Service
	if err := service.Initialize(address, nil); err != nil {
		return nil, err
	}
	config := service.Config
	if len(config.Chats) != 1 || config.Chats[0] == "" {
		return nil, errIncomplete
	}
	chat, topic, hasTopic := strings.Cut(config.Chats[0], ":")
	template := telegram.SendMessagePayload{
		ID: chat, ParseMode: telegram.ParseModes.HTML.String(), DisablePreview: true, DisableNotification: !config.Notification,
	}
	if hasTopic {
		thread, err := strconv.Atoi(topic)
		if err != nil {
			return nil, err
		}
		template.MessageThreadID = &thread
	}
	return func(ctx context.Context, client *http.Client, m *message) error {
		payload := template
		for _, block := range []string{m.prose(), m.commandText()} {
			if block != "" {
				payload.Text += "<pre>" + html.EscapeString(block) + "</pre>\n"
			}
		}
		payload.Text += html.EscapeString(m.GetLink())
		return postJSON(ctx, client, "https://api.telegram.org/bot"+config.Token+"/sendMessage", payload)
	}, nil
}
