package notifier

import (
	"context"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// maxStuckMails bounds the connections that a channel leaves open to a server that has stopped answering.
const maxStuckMails = 16

func openMail(address *url.URL) (sender, error) {
	service := &smtp.Service{}
	if err := service.Initialize(address, nil); err != nil {
		return nil, err
	}
	if service.Config.Host == "" {
		return nil, errIncomplete
	}
	service.Config.UseHTML = false // shoutrrr would put the text into HTML as it is.
	// shoutrrr has no deadline once it has connected, so a send that takes too long is left behind.
	inFlight := make(chan struct{}, maxStuckMails)
	return func(ctx context.Context, _ *http.Client, m *message) error {
		body := strings.TrimSpace(strings.Join([]string{m.prose(), m.commandText(), m.GetLink()}, "\n\n")) + "\n"
		result := make(chan error, 1)
		select {
		case inFlight <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		go func() {
			defer func() { <-inFlight }()
			result <- service.Send(body, &types.Params{"subject": subjectOf(m)})
		}()
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, nil
}

// subjectOf returns the value of the header, which shoutrrr writes as it is. An encoded word in the headline would be decoded
// by the reader, so its mark is broken up.
func subjectOf(m *message) string {
	return mime.BEncoding.Encode("utf-8", strings.ReplaceAll(m.title(), "=?", "=\u200b?"))
}
