//go:build console

package e2e_test

import (
	"strings"
	"testing"
)

func TestConsoleOpensTheLinksOfNotificationsAndShowsAFailingChannel(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	receiver := s.startReceiver()
	const console = "https://sexton.example.com"
	s.run(s.cluster.Kubeconfig, "--console-url", console, "--channels-file",
		s.file(strings.ReplaceAll("channels: [{name: ops, url: URL/ops}, {name: dead, url: URL/dead}]", "URL", receiver.URL)))
	s.configMap("due", "annotations: {sexton.dev/ttl: 1s}")
	s.configMap("typo", "annotations: {sexton.dev/ttl: soon}")
	s.configMap("later-1", "annotations: {sexton.dev/ttl: 30m}")
	s.configMap("later-2", "annotations: {sexton.dev/ttl: 30m}")
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Approve, namespaces: ["+s.ns+"], kinds: [{apiVersion: v1, kind: ConfigMap}]}")
	page := s.openConsole()
	for _, row := range []struct{ reason, name, shown string }{
		{"AwaitingApproval", "due", "Needs you … /due … Approve"},
		{"InvalidAnnotation", "typo", "/typo … soon"},
		{"Expiring", "later-1", "Ledger … /later-1 … /later-2"},
	} {
		link := s.awaitNotification(receiver, "ops", row.reason, row.name).Data.Link
		page.MustNavigate(strings.Replace(link, console, "http://"+s.sexton.Address, 1))
		page.await(row.shown)
	}
	s.runCommandsOf(s.awaitNotification(receiver, "ops", "AwaitingApproval", "due"), "/due", "Approved")
	page.press("Overview")
	page.await("Problem: channel dead has been failing … notifier")
}
