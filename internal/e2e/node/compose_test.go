//go:build node && linux

package node_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

func TestTheComposeStackRefreshesAPodAndHasEveryMetric(t *testing.T) {
	withImage(t)
	c := client{env: []string{"SEXTON_SERVER=http://127.0.0.1:7398"}}
	c.site, c.binary = bareSite(t, "composed")
	c.must(c.binary.InstallCRDs(t.Context(), machine.Cluster))
	defer c.kubectl(c.run("crds"), "delete", "-f", "-")
	path, err := sandbox.DeployTool("docker-compose")
	c.must(err)
	receiver := c.startReceiver("127.0.0.1")
	channels := fmt.Sprintf("channels:\n- {name: all, url: '%s/all', events: [done]}\n- {name: dead, url: '%[1]s/%s', events: [done]}",
		receiver.URL, rig.DeadChannel)
	compose := func(command string) string {
		kubeconfig := c.kubectl("", "config", "view", "--minify", "--flatten")
		return sh(t, path+" "+command, "SEXTON_IMAGE="+sextonImage, "KUBECONFIG_DATA="+kubeconfig, "CHANNELS_DATA="+channels)
	}
	defer func() {
		if t.Failed() {
			t.Log(compose("logs --tail 10"))
		}
		compose("down --volumes")
	}()
	compose("--profile observe config")
	compose("up -d --scale deleter=4")
	c.await(4, `"service":"deleter"`, "status", "-o", "json")

	const rule = "{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: composed}, " +
		"spec: {namespaces: [composed], strategy: Evict}}"
	c.kubectl(rule, "apply", "-f", "-")
	c.await(1, "1 of 1 are ready", "doctor")
	web := c.deploy(rig.App{Name: "web"})
	c.run("notify", "--wait", c.push(web, "v2"))
	c.awaitPrinted("v2", web)

	c.checkMonitoring(func() { compose("stop planner") })
	c.awaitTold(receiver, web, "http://127.0.0.1:7398/")
	compose("up -d --force-recreate nats planner")
	c.await(1, "Refreshed", "log") // The volume has kept the ledger.
}

// checkMonitoring runs Prometheus as the compose file does, but from conda-forge, since its image cannot be pulled.
func (s site) checkMonitoring(stopPlanner func()) {
	s.Helper()
	path, err := sandbox.DeployTool("prometheus")
	s.must(err)
	config, err := filepath.Abs(checkout + "/deploy/prometheus.yaml")
	s.must(err)
	server, err := sandbox.StartProcess(s.TempDir(), path, "--config.file="+config, "--web.listen-address=127.0.0.1:9090")
	s.must(err)
	defer server.Stop()
	ask := func(path, want string) {
		s.Helper()
		s.must(server.Await(s.Context(), func(ctx context.Context) error {
			status, body, err := (&rig.Process{Address: "127.0.0.1:9090"}).Request(ctx, http.MethodGet, "/api/v1/"+path, nil, "")
			if err != nil || status != http.StatusOK || !strings.Contains(body, want) {
				return fmt.Errorf("%s lacks %s: %.2000s: %w", path, want, body, err)
			}
			return nil
		}))
	}
	query := func(expression, want string) {
		s.Helper()
		ask("query?query="+url.QueryEscape(expression), want)
	}

	var (
		dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		alerts struct {
			Groups []struct {
				Rules []struct{ Alert, Expr string }
			}
		}
		expressions []string
	)
	s.must(yaml.Unmarshal([]byte(sh(s.T, "cat deploy/chart/files/dashboard.json")), &dashboard))
	s.must(yaml.Unmarshal([]byte(sh(s.T, "cat deploy/chart/files/alerts.yaml")), &alerts))
	for _, panel := range dashboard.Panels {
		expressions = append(expressions, strings.NewReplacer("$cluster", ".*", "$__rate_interval", "1m").Replace(panel.Targets[0].Expr))
	}
	for _, rule := range alerts.Groups[0].Rules {
		ask("rules", rule.Alert)
		expressions = append(expressions, rule.Expr)
	}
	for _, expression := range expressions {
		query(expression, `"success"`)
		names := regexp.MustCompile(`sexton_\w+`).FindAllString(expression, -1)
		if len(names) == 0 {
			s.Errorf("%s uses no metric", expression)
		}
		for _, name := range names {
			query(name, `"__name__":"`+name+`"`)
		}
	}
	query(`ALERTS{channel="dead"}`, "SextonChannelFailing")
	query(`absent(ALERTS{channel!="dead"})`, `"value"`)
	stopPlanner()
	query("ALERTS", "SextonNoPlanner")
	query(`ALERTS{component="planner"}`, "SextonServiceNotReady")
}
