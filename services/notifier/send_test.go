package notifier

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"mime"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	slackHook = "slack://hook:T00000000-B00000000-s3cret000000000000000000@webhook"
	slackBot  = "slack://xoxb:123456789012-1234567890123-s3cret000000000000000000@C012"
)

// toLoopback takes each request to one server, whatever its host.
type toLoopback struct{ server *httptest.Server }

func (l toLoopback) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Meant-For", request.URL.String())
	request.URL.Scheme, request.URL.Host = "http", l.server.Listener.Addr().String()
	return l.server.Client().Transport.RoundTrip(request)
}

func open(t *testing.T, address string) sender {
	t.Helper()
	parsed, err := url.Parse(address)
	must(t, err)
	send, err := senderFor(parsed, "")
	must(t, err)
	return send
}

// sendTo sends a message to a channel whose server is a handler.
func sendTo(t *testing.T, address string, m *message, handler http.HandlerFunc) *failure {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	client := newClient()
	client.Transport = toLoopback{server}
	return failureOf(open(t, address)(t.Context(), client, m))
}

// posted returns where a message goes, and the request's body as JSON with sorted keys.
func posted(t *testing.T, address string, m *message) (target, body string) {
	t.Helper()
	failure := sendTo(t, address, m, func(w http.ResponseWriter, r *http.Request) {
		target = strings.TrimSpace(r.Method + " " + r.Header.Get("Meant-For") + " " + r.Header.Get("Authorization"))
		bustest.ExpectText(t, r.Header.Get("Content-Type"), "application/json")
		var payload any
		_ = json.NewDecoder(r.Body).Decode(&payload)
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(payload)
		body = strings.TrimSpace(text.String())
		_, _ = io.WriteString(w, `{"ok":true}`)
	})
	if failure != nil {
		t.Fatalf("%s: %v", address, failure)
	}
	return target, body
}

var chatRequests = func() []struct{ address, target, body string } {
	const (
		markdown    = "\"```\\nSexton: it held\\n```\\n```\\nsexton queue\\n```\\nhttps://c.example/#why?a=1&b=2\""
		slackBlocks = `{"blocks":[{"text":{"emoji":false,"text":"Sexton: it held","type":"plain_text"},"type":"section"},` +
			"{\"text\":{\"text\":\"```\\nsexton queue\\n```\\n\",\"type\":\"mrkdwn\",\"verbatim\":true},\"type\":\"section\"}," +
			`{"text":{"text":"<https://c.example/#why?a=1&amp;b=2|Open the console>","type":"mrkdwn","verbatim":true},"type":"section"}],`
		slackRest = `"mrkdwn":false,"text":"Sexton: held","unfurl_links":false}`
	)
	return []struct{ address, target, body string }{
		{slackHook, "https://hooks.slack.com/services/T00000000/B00000000/s3cret000000000000000000", slackBlocks + slackRest},
		{
			slackBot, "https://slack.com/api/chat.postMessage Bearer xoxb-123456789012-1234567890123-s3cret000000000000000000",
			slackBlocks + `"channel":"C012",` + slackRest,
		},
		{
			"discord://s3cret@42?thread_id=7", "https://discord.com/api/webhooks/42/s3cret?thread_id=7&wait=true",
			`{"allowed_mentions":{"parse":[]},"content":` + markdown + `}`,
		},
		{"mattermost://chat.example/s3cret/ops", "https://chat.example/hooks/s3cret", `{"channel":"ops","text":` + markdown + `}`},
		{
			"googlechat://chat.googleapis.com/v1/spaces/A/messages?key=k&token=s3cret%3D",
			"https://chat.googleapis.com/v1/spaces/A/messages?key=k&token=s3cret%3D", `{"text":` + markdown + `}`,
		},
		{
			"telegram://12:s3cret@telegram?chats=-100:5&parsemode=Markdown", "https://api.telegram.org/bot12:s3cret/sendMessage",
			`{"chat_id":"-100","disable_notification":false,"disable_web_page_preview":true,"message_thread_id":5,"parse_mode":"HTML",` +
				`"reply_to_message_id":0,"text":"<pre>Sexton: it held</pre>\n<pre>sexton queue</pre>\nhttps://c.example/#why?a=1&amp;b=2"}`,
		},
		{
			"teams://?host=" + url.QueryEscape("https://flows.example/invoke?sp=%2Frun&sig=s3cret"),
			"https://flows.example/invoke?sp=%2Frun&sig=s3cret",
			`{"attachments":[{"content":{"actions":[{"title":"Open the console","type":"Action.OpenUrl",` +
				`"url":"https://c.example/#why?a=1&b=2"}],` +
				`"body":[{"inlines":[{"fontType":"Default","text":"Sexton: it held","type":"TextRun"}],"type":"RichTextBlock"},` +
				`{"inlines":[{"fontType":"Monospace","text":"sexton queue","type":"TextRun"}],"type":"RichTextBlock"}],` +
				`"type":"AdaptiveCard","version":"1.2"},"contentType":"application/vnd.microsoft.card.adaptive"}],"type":"message"}`,
		},
	}
}()

var plain = &message{headline: "held", Notification: &pb.Notification{
	Summary: "it held", Count: 1, Commands: []string{"sexton queue"}, Link: "https://c.example/#why?a=1&b=2",
}}

func TestEachChatGetsItsDocumentedRequest(t *testing.T) {
	for _, want := range chatRequests {
		if target, body := posted(t, want.address, plain); target != "POST "+want.target || body != want.body {
			t.Errorf("got\n%s\n%s\nwant\n%s\n%s", target, body, want.target, want.body)
		}
	}
}

func TestTextFromAClusterCannotMentionFormatOrLink(t *testing.T) {
	active := []string{
		"@channel", "@everyone", "<!here>", "<at>", "<users/all>", "<@U1>", "<b>", "https://", "bad.example", "&lt;!here", "`x`",
		"```x", "\u202e", "\nBcc: x",
	}
	text := strings.Join(active, " ") + " [a](https://bad.example) *bold*"
	entries := held("shop", 7)
	for i, entry := range entries {
		entry.Target.Name, entry.Message, entry.Cluster = text, fmt.Sprint(i, text, strings.Repeat("é", 5000)), text
	}
	m := messagesOf(channelWith(t, ""), spread(0, 0, entries))[0]
	m.Link = ""
	for _, chat := range chatRequests {
		_, body := posted(t, chat.address, m)
		for _, part := range active {
			quoted, _ := json.Marshal(part)
			if strings.Contains(body, part) || strings.Contains(body, strings.Trim(string(quoted), `"`)) {
				t.Errorf("%s gets %q in %s", chat.address, part, body)
			}
		}
	}
	// What could format is inside the first code block, or in a field for plain text.
	blocks := strings.Split(m.markdown(discordLimit), "```")
	if len(blocks) != 5 || blocks[0] != "" || !strings.Contains(blocks[1], "*bold*") || !strings.HasPrefix(blocks[3], "\nsexton approve ") {
		t.Errorf("the blocks are %q", blocks)
	}
	if size := len(m.markdown(discordLimit)); size > discordLimit || len(m.prose()) > 3000 {
		t.Errorf("it has %d bytes, and its prose %d", size, len(m.prose()))
	}
}

func TestANameCannotAddAHeaderToAMail(t *testing.T) {
	for _, name := range []string{"a\r\nBcc: b", "a\u2028b", "=?utf-8?q?=0D=0A?=", strings.Repeat("é", 1000)} {
		subject := subjectOf(&message{headline: name})
		shown, err := new(mime.WordDecoder).DecodeHeader(subject)
		if err != nil || strings.ContainsAny(subject+shown, "\r\n\u2028") || len(subject) > 900 || !strings.HasPrefix(shown, "Sexton: ") {
			t.Errorf("%q gives %q: %v", name, subject, err)
		}
	}
}

func TestARefusalIsToldWithoutTheURL(t *testing.T) {
	for _, chat := range append(chatRequests, struct{ address, target, body string }{address: "https://example.com/s3cret"}) {
		got := sendTo(t, chat.address, plain, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "99999")
			http.Error(w, r.Header.Get("Meant-For"), http.StatusTooManyRequests)
		})
		if got == nil || got.why != "it answered 429 Too Many Requests" || got.retryAfter != longestRetryAfter {
			t.Errorf("%s: got %+v", chat.address, got)
		}
	}
	for answer, want := range map[string]string{"not_in_channel": "answered not_in_channel", "xoxb-s3cret": "answered with an error"} {
		got := sendTo(t, slackBot, plain, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"ok":false,"error":%q}`, answer)
		})
		bustest.ExpectText(t, got, want)
	}
}

func TestABrokenConnectionIsToldWithoutTheURL(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = silent.Close() }()
	closed := httptest.NewServer(nil)
	closed.Close()
	const mail = "/?from=a@example.com&to=b@example.com"
	for address, want := range map[string]string{
		untrusted.URL + "/s3cret": "its certificate",
		closed.URL + "/s3cret":    "it cannot be reached: connection refused",
		"smtp://u:s3cret@" + closed.Listener.Addr().String() + mail: "it cannot be reached: connection refused",
		"http://" + silent.Addr().String() + "/s3cret":              "it did not answer in time",
		"smtp://u:s3cret@" + silent.Addr().String() + mail:          "it did not answer in time",
	} {
		timeout := time.Minute
		if strings.Contains(want, "in time") {
			timeout = 100 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		got := fmt.Sprint(failureOf(open(t, address)(ctx, newClient(), plain)))
		cancel()
		if !strings.HasPrefix(got, want) || strings.Contains(got, "s3cret") || strings.Contains(got, "127.") {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestAnOldMessageThatFailsMakesWayForTheNext(t *testing.T) {
	tries := 0
	refuse := func(context.Context, *http.Client, *message) error { tries++; return io.EOF }
	f := &feed{notifier: &Notifier{}, channel: &channel{name: "ops", send: refuse}, log: bustest.Log}
	must(t, f.deliver(t.Context(), &message{time: time.Now().Add(-giveUpAge)}))
	if tries != 1 || f.currentHealth().problem == nil {
		t.Errorf("after %d tries the problem is %v", tries, f.currentHealth().problem)
	}
}

func TestWhenAMessageIsGivenUp(t *testing.T) {
	for _, row := range []struct {
		status int
		age    time.Duration
		want   bool
	}{
		{503, 71 * time.Hour, false}, {503, 73 * time.Hour, true}, {404, 2 * time.Hour, false},
		{400, time.Minute, false}, {400, 2 * time.Hour, true},
	} {
		if got := refusalIn(&http.Response{StatusCode: row.status}).givesUp(row.age); got != row.want {
			t.Errorf("%d after %s: got %v", row.status, row.age, got)
		}
	}
}
