package notifier

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sexton-dev/sexton/internal/support/backoff"
	"github.com/sexton-dev/sexton/internal/version"
)

const (
	// longestRetryAfter keeps a mistaken header from silencing a channel for days.
	longestRetryAfter = 10 * time.Minute
	maxResponse       = 64 << 10
)

// sender sends a message to one channel, once. Its errors may quote the URL, until failureOf has replaced them.
type sender func(context.Context, *http.Client, *message) error

// chats has the services that take a URL of their own form, by its scheme.
var chats = map[string]struct {
	open func(*url.URL) (sender, error)
	form string
}{
	"slack":      {openSlack, "slack://hook:T000-B000-XXXX@webhook or slack://xoxb:TOKEN@CHANNEL"},
	"teams":      {openTeams, "teams://?host=URL, with a workflow's URL percent-encoded"},
	"discord":    {openDiscord, "discord://TOKEN@WEBHOOK-ID"},
	"mattermost": {openMattermost, "mattermost://HOST/TOKEN"},
	"googlechat": {openGoogleChat, "googlechat://chat.googleapis.com/v1/spaces/SPACE/messages?key=KEY&token=TOKEN"},
	"telegram":   {openTelegram, "telegram://TOKEN@telegram?chats=CHAT, with one chat"},
	"smtp":       {openMail, "smtp://USER:PASSWORD@HOST:PORT/?from=ADDRESS&to=ADDRESS"},
}

// senderFor checks a channel's URL. It contacts nothing, and its errors quote nothing.
func senderFor(address *url.URL, secret string) (sender, error) {
	if isHTTP(address) {
		return webhook(address.String(), secret), nil
	}
	service, known := chats[address.Scheme]
	if !known {
		return nil, fmt.Errorf("its url must begin with https://HOST or http://HOST, or have one of the schemes %s",
			strings.Join(slices.Sorted(maps.Keys(chats)), ", "))
	}
	if secret != "" {
		return nil, errors.New("only an http or https channel takes a secret")
	}
	send, err := service.open(address)
	if err != nil {
		return nil, fmt.Errorf("its url must have the form %s, and only options that the service knows", service.form)
	}
	return send, nil
}

func isHTTP(address *url.URL) bool {
	return (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != ""
}

// newClient follows no redirect, since that would call what the file does not name.
func newClient() *http.Client {
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func postJSON[Payload any](ctx context.Context, client *http.Client, address string, payload Payload) error {
	body, err := json.Marshal(payload)
	if err == nil {
		_, err = post(ctx, client, address, http.Header{"Content-Type": {jsonType}}, body)
	}
	return err
}

const jsonType = "application/json; charset=utf-8"

// post returns the body of a successful response.
func post(ctx context.Context, client *http.Client, address string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set("User-Agent", "sexton/"+version.String())
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return nil, refusalIn(response)
	}
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxResponse)) // The status has said that the message was taken.
	return answer, nil
}

// failure says why a message was not delivered, in words that are Sexton's own. Those of a library or a server may quote
// the URL.
type failure struct {
	why        string
	retryAfter time.Duration
	// faultsMessage is set if the channel objects to this message, and may take the next.
	faultsMessage bool
}

func (f *failure) Error() string { return f.why }

// givesUp reports whether a message of this age is not tried again.
func (f *failure) givesUp(age time.Duration) bool {
	return age > giveUpAge || f.faultsMessage && age > giveUpAgeIfFaulted
}

func refusalIn(response *http.Response) *failure {
	code := response.StatusCode
	f := &failure{why: strings.TrimSpace(fmt.Sprintf("it answered %d %s", code, http.StatusText(code)))}
	f.retryAfter, _ = backoff.RetryAfter(response.Header, longestRetryAfter)
	f.faultsMessage = slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, code)
	if code/100 == 3 {
		f.why += ", and Sexton follows no redirect"
	}
	return f
}

// failureOf returns nil for nil.
func failureOf(err error) *failure {
	if known, isKnown := errors.AsType[*failure](err); isKnown || err == nil {
		return known
	}
	if reply, isReply := errors.AsType[*textproto.Error](err); isReply {
		return &failure{why: fmt.Sprintf("the mail server answered %d", reply.Code), faultsMessage: reply.Code >= 550}
	}
	if _, isLookUp := errors.AsType[*net.DNSError](err); isLookUp {
		return &failure{why: "its host's name cannot be resolved"}
	}
	if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); isUntrusted {
		return &failure{why: "its certificate has expired, is for another name, or is from a CA that the notifier does not trust"}
	}
	if network, isNetwork := errors.AsType[net.Error](err); isNetwork && network.Timeout() {
		return &failure{why: "it did not answer in time"}
	}
	if number, isSystem := errors.AsType[syscall.Errno](err); isSystem {
		return &failure{why: "it cannot be reached: " + number.Error()}
	}
	return &failure{why: "the exchange broke off; check the URL's port, and whether the server takes TLS"}
}
