package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func (s *scene) startReceiver() *rig.Receiver {
	s.Helper()
	receiver, err := rig.StartReceiver("127.0.0.1")
	s.must(err)
	s.Cleanup(receiver.Close)
	return receiver
}

// awaitNotification waits until a channel has taken a message with an entry of this reason about this object.
func (s *scene) awaitNotification(receiver *rig.Receiver, channel, reason, name string) (found rig.Notification) {
	s.Helper()
	s.eventually(func() (err error) {
		found, err = receiver.Find(channel, reason, name)
		return err
	})
	return found
}

// runCommandsOf runs the commands of a message, each of which must succeed and print the next of wants.
func (s *scene) runCommandsOf(n rig.Notification, wants ...string) {
	s.Helper()
	var event struct{ Data struct{ Commands []string } }
	s.must(json.Unmarshal([]byte(n.Body), &event))
	if len(event.Data.Commands) != len(wants) {
		s.Fatalf("the commands are %q", event.Data.Commands)
	}
	for i, command := range event.Data.Commands {
		s.cli(0, wants[i], strings.Fields(command)[1:]...)
	}
}

func TestATeamsAnnotationsSendItsPushesAndDeletesToItsChannel(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	receiver := s.startReceiver()
	channels := s.file(strings.ReplaceAll(`channels:
- {name: team, url: URL/team, namespaces: [], events: [Refreshed, Expired]}
- {name: keel, url: URL/keel, namespaces: [], events: [done]}
- {name: dead, url: URL/dead, events: [Expired, Stalld]}`, "URL", receiver.URL))
	s.run(s.cluster.Kubeconfig, "--channels-file", channels, "--compat", "keel")
	annotated := func(name, key, value string) rig.App {
		edit := func(meta *metav1.ObjectMeta, _ *corev1.PodTemplateSpec) { meta.Annotations[key] = value }
		return rig.App{Name: name, Refresh: "auto", Edit: edit}
	}
	byPods := annotated("db", "keel.sh/notify", "#keel, team")
	byPods.Kind, byPods.OnDelete = "StatefulSet", true
	s.deployAll(annotated("web", "sexton.dev/notify", "team"), byPods, annotated("typo", "sexton.dev/notify", "taem"),
		annotated("leak", "sexton.dev/notify", "https://hooks.example.com/s3cret"))
	if warnings := s.cli(0, "team … keel … dead … ok", "channels", "list").Stderr; !strings.Contains(warnings, "did you mean Stalled?") {
		t.Errorf("the list's warnings are %q", warnings)
	}
	s.cli(0, "Channel team took the test", "channels", "test", "team")
	s.cli(1, "did not take the test: it answered 503", "channels", "test", "dead")

	s.ship("v2", 0, "")
	push := s.awaitNotification(receiver, "team", "Refreshed", "web")
	if push.Data.Count != 2 || !strings.Contains(push.Data.Summary, "refresh done (Refreshed)") {
		t.Errorf("the push's message is %s", push.Body)
	}
	s.runCommandsOf(push, "Refreshed", "Refreshed")
	s.awaitNotification(receiver, "keel", "ImagePushed", "db-0")

	s.expiryRule("{apiVersion: v1, kind: ConfigMap}")
	s.awaitGone(s.configMap("brief", "annotations: {sexton.dev/ttl: 1s, sexton.dev/notify: team}"))
	s.runCommandsOf(s.awaitNotification(receiver, "team", "Expired", "brief"), "Expired", "brief")
	s.awaitOutput("Problem: channel dead has been failing", "status")
	report := s.cli(1, "channel dead has been failing … event Stalld … typo names the channel taem, which … leak has a notify", "doctor")
	if text := report.Stdout + s.sexton.Log() + s.get(s.sexton, "/metrics"); strings.Contains(text, "s3cret") ||
		strings.Contains(text, receiver.URL) || !strings.Contains(text, `sexton_channel_failing{channel="dead"} 1`) {
		t.Errorf("the report, the log and the metrics are:\n%s", text)
	}
}

// mailServer is a Mailpit that demands STARTTLS and a password.
type mailServer struct {
	api string
	// channel is a URL for the channels file, and trust the environment with which a notifier accepts the certificate.
	channel string
	trust   []string
}

func (s *scene) startMailServer() mailServer {
	s.Helper()
	program, err := sandbox.Mailpit()
	s.must(err)
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	s.must(err)
	chainFile := s.file(string(chain))
	smtpPort, apiPort := bustest.ReservePort(s.T), bustest.ReservePort(s.T)
	smtp, api := smtpPort.Addr().String(), apiPort.Addr().String()
	s.must(errors.Join(smtpPort.Close(), apiPort.Close()))
	process, err := sandbox.StartProcess(s.TempDir(), program, "--smtp", smtp, "--listen", api, "--database", "mail.db",
		"--disable-version-check", "--smtp-disable-rdns", "--smtp-auth-file", s.file("sexton:s3cret/#\n"),
		"--smtp-tls-cert", chainFile, "--smtp-tls-key", s.file(string(key)), "--smtp-require-starttls")
	s.must(err)
	s.Cleanup(process.Stop)
	server := mailServer{
		api:     "http://" + api + "/api/v1/",
		channel: "smtp://sexton:" + url.QueryEscape("s3cret/#") + "@" + smtp + "/?from=sexton@example.com&to=ops@example.com",
		trust:   []string{"SSL_CERT_FILE=" + chainFile},
	}
	s.must(process.Await(s.Context(), func(ctx context.Context) error { return getJSON(ctx, server.api+"messages", &struct{}{}) }))
	return server
}

type mail struct {
	ID, Subject, Text, HTML string
	To, Cc, Bcc             []struct{ Address string }
}

// awaitMails waits until the server has so many, and returns them, newest first.
func (s *scene) awaitMails(server mailServer, count int) []mail {
	s.Helper()
	var list struct{ Messages []mail }
	s.awaitValue("the number of mails", fmt.Sprint(count), func() string {
		s.must(getJSON(s.Context(), server.api+"messages", &list))
		return fmt.Sprint(len(list.Messages))
	})
	for i, listed := range list.Messages {
		s.must(getJSON(s.Context(), server.api+"message/"+listed.ID, &list.Messages[i]))
	}
	return list.Messages
}

func getJSON[Body any](ctx context.Context, address string, into *Body) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return json.NewDecoder(response.Body).Decode(into)
}

func TestAHoldOf300IsOneMessageAfterAnOutageOfTheReceiverAndAKill(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	receiver, mailServer := s.startReceiver(), s.startMailServer()
	receiver.Down.Store(true)
	nats, _ := s.launchCentre()
	s.serve(nil, nats, "watcher")
	s.serve(nil, nats, "deleter")
	notifier := s.serve(mailServer.trust, nats, "notifier", "--kubeconfig", "/missing", "--console-url", "https://sexton.example.com",
		"--channels-file", s.file(fmt.Sprintf("channels: [{name: ops, url: %q}, {name: mail, url: %q, events: [held, Paused]}]",
			receiver.URL+"/ops", mailServer.channel)))
	s.must(notifier.AwaitReady(t.Context()))
	source := s.create("ConfigMap", "instance", "", "data: {id: one}")
	for i := range 300 {
		s.stamped("ConfigMap", fmt.Sprint("many-", i), "one")
	}
	s.reapRule(reapConfigMaps, fmt.Sprintf("configMapKeyRef: {namespace: %s, name: instance, key: id}", s.ns))
	source.patch("{data: {id: two}}")

	// The channel that is down does not delay the mail.
	hold := s.awaitMails(mailServer, 1)[0]
	bustest.ExpectText(t, hold.Subject, "Sexton: delete held (BrakeEngaged) for ConfigMap "+s.ns+"/many-")
	for _, want := range []string{"and 299 more", "--held-for BrakeEngaged --expect 300", "https://sexton.example.com/#attention"} {
		bustest.ExpectText(t, hold.Text, want)
	}
	s.awaitOutput("channel ops has been failing … 503", "status")
	notifier.Kill()
	s.awaitOutput("no notifier is running", "status")
	s.restart(notifier)
	s.eventually(func() error {
		if tries := receiver.All(); tries[len(tries)-1].Arrived.Sub(tries[0].Arrived) < time.Minute {
			return fmt.Errorf("%d tries do not span a minute", len(tries))
		}
		return nil
	})
	receiver.Down.Store(false)
	s.restart(notifier)
	s.awaitValue("the last try's answer", "200", func() string { all := receiver.All(); return fmt.Sprint(all[len(all)-1].Status) })
	s.awaitValue("whether a channel fails", "false", func() string {
		return fmt.Sprint(strings.Contains(s.cli(0, "", "status").Stdout, "channel"))
	})
	message := receiver.All()[0]
	s.runCommandsOf(message, "many-299", "Approved 300 actions")
	s.awaitValue("the objects that are left", "0", s.countStamped)

	s.cli(0, "", "pause", "--reason", "größer\r\nBcc: all@example.com\r\n.\r\n<b>https://example.com/x</b>")
	pause := s.awaitMails(mailServer, 2)[0]
	if len(pause.To) != 1 || len(pause.Cc)+len(pause.Bcc) > 0 || pause.HTML != "" || strings.Contains(pause.Text, "https://example") {
		t.Errorf("the mail is %+v", pause)
	}
	bustest.ExpectText(t, pause.Text, "größer Bcc:")
	tries := receiver.All()
	isTaken := func(try rig.Notification) bool { return try.Status == http.StatusOK }
	isOther := func(try rig.Notification) bool { return try.Body != message.Body }
	if message.Data.Count != 300 || slices.IndexFunc(tries, isTaken) != len(tries)-1 || slices.ContainsFunc(tries, isOther) {
		t.Errorf("the receiver has had %+v", tries)
	}
}
