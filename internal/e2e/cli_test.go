package e2e_test

import (
	"bufio"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func TestMistakesGetOneClearLine(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	data, kubeconfig := t.TempDir(), s.cluster.Kubeconfig
	s.sexton = s.launch(nil, "run", "--kubeconfig", kubeconfig, "--data-dir", data, "--nats-listen", "127.0.0.1:0")
	stopped := s.launchNATS(nil)
	stopped.Drain()
	garbage := filepath.Join(t.TempDir(), "garbage")
	s.must(os.WriteFile(garbage, []byte("clusters: [\n"), 0o600))
	run := "run --kubeconfig " + kubeconfig + " --listen 127.0.0.1:0 "

	for _, c := range []struct {
		env, args string
		status    int
		want      string
	}{
		{"", "run --ephemeral", 1, "no kubeconfig"},
		{"", "serve watcher --kubeconfig /missing/config", 1, "/missing/config does not exist"},
		{"SEXTON_KUBECONFIG=/missing/config", "unpin --all", 1, "/missing/config does not exist"},
		{"", "run --kubeconfig " + garbage, 1, garbage},
		{"", run + "--context nowhere", 1, "nowhere"},
		{"", run + "--ephemeral --listen " + s.sexton.Address, 1, "address already in use"},
		{"", run + "--ephemeral --nats-listen " + s.sexton.NATS, 1, "address already in use"},
		{"", run + "--data-dir " + data, 1, data + " is in use"},
		{"", run + "--data-dir " + garbage, 1, "not a directory"},
		{"", run + "--ephemeral --nats-listen 0.0.0.0:0", 1, "--nats-token"},
		{"", run + "--nats nats://user:hunter2@[", 1, "--nats is not a URL"},
		{"", run + "--cluster a --cluster b", 2, "same API server"},
		{"", "run --listen 0.0.0.0:0", 2, "SEXTON_TOKEN"},
		{"SEXTON_CONCURRENCY=many", "serve deleter", 2, "SEXTON_CONCURRENCY"},
		{"", "serve", 2, "needs a subcommand"},
		{"", "serve sideways", 2, `"sideways" is not one of`},
		{"", "stauts", 2, "unknown command"},
		{"", "notify", 2, "at least 1 arg"},
		{"", "notify Shop/Web:UPPER@x", 2, "image:"},
		{"", "notify app --digest abc", 2, "digest:"},
		{"", "notify app --digest=", 2, "--digest is empty"},
		{"", "run --compat keel,janitor", 2, "--compat takes keel, reloader, kube-janitor"},
		{"", "serve watcher --watch-secrets --kubeconfig " + kubeconfig, 1, "needs SEXTON_HASH_KEY"},
		{"SEXTON_HASH_KEY=hunter2", "run --watch-secrets", 2, "at least 16 characters"},
		{"", "run --listen 7398", 2, "host and a port"},
		{"", "run --ephemeral --replicas 3", 2, "the embedded bus is one server"},
		{"SEXTON_DRY_RUN=yes", "run", 2, "SEXTON_DRY_RUN must be true or false"},
		{"", "log --since yesterday", 2, "--since"},
		{"", "log -o yaml", 2, "table or json"},
		{"", "dead retry", 2, "either an ID or --all"},
		{"", "resume --rule=", 2, "must not be empty"},
		{"", "preset sideways", 2, "freshpod"},
		{"", "status --server " + stopped.Address, 1, "cannot reach Sexton"},
	} {
		output := s.expect(s.lab.Binary.Run(t.Context(), strings.Fields(c.env), strings.Fields(c.args)...), c.status, c.want)
		if strings.Count(output.Stderr, "\n") != 1 || output.Stdout != "" || strings.Contains(output.Stderr, "hunter2") {
			t.Errorf("sexton %s: want one line, got %s", c.args, output)
		}
	}
}

func TestTheLedgerCanBeFilteredAndFollowed(t *testing.T) {
	sharesCluster(t)
	s := running(t, "--cluster", "eu.prod/1 *")
	s.rule("selector: {matchLabels: {app: ruled}}")
	s.deployAll(rig.App{Name: "ruled"}, rig.App{Name: "annotated", Refresh: "auto"})
	s.cli(0, "No entries", "log")
	follow := s.lab.Binary.Command(t.Context(), s.sexton.ClientEnv(), "log", "--follow")
	followed, err := follow.StdoutPipe()
	s.must(err)
	s.must(follow.Start())

	s.ship("v2", 0, "2 workloads ready", "--cluster", "eu.prod/1 *")
	lines := bufio.NewScanner(followed)
	for verdicts := 0; verdicts < 2; verdicts += strings.Count(lines.Text(), "Refreshed") {
		if !lines.Scan() {
			t.Fatal("log --follow ended early")
		}
	}
	s.must(follow.Process.Signal(syscall.SIGINT))
	s.must(follow.Wait())

	all := s.entries("log")
	for args, want := range map[string][]rig.Entry{
		"--limit 1":      all[3:],
		"--since 1d":     all,
		"-n " + s.ns:     all,
		"-n elsewhere":   nil,
		"--rule " + s.ns: slices.DeleteFunc(slices.Clone(all), func(entry rig.Entry) bool { return entry.Target.Name != "ruled" }),
	} {
		if got := s.entries(append([]string{"log"}, strings.Fields(args)...)...); !slices.Equal(got, want) {
			t.Errorf("log %s gave %+v, want %+v", args, got, want)
		}
	}
	first := all[slices.IndexFunc(all, func(entry rig.Entry) bool { return entry.Target.Name == "ruled" })]
	uid := s.kubectl("", "get", "deployment/ruled", "-o", "jsonpath={.metadata.uid}")
	namesTarget := first.Cluster == "eu.prod/1 *" && first.Target.APIVersion == "apps/v1" && first.Target.UID == uid
	if !namesTarget || first.Rule != s.ns || first.Attempts != 1 || len(first.TraceID) != 32 {
		t.Errorf("unexpected entry %+v", first)
	}
	var fields map[string]json.RawMessage
	s.must(json.Unmarshal([]byte(s.cli(0, "", "log", "--limit", "1", "-o", "json").Stdout), &fields))
	want := strings.Fields("action actor attempts cause cluster id message namespaces note notify " +
		"pushed reason result rule rules sender target time traceId undoable")
	if got := slices.Sorted(maps.Keys(fields)); !slices.Equal(got, want) {
		t.Errorf("an entry has the fields %q", got)
	}
}

func TestWaitFailsOnATypoAndOutlastsARestart(t *testing.T) {
	sharesCluster(t)
	s := running(t)
	web := s.deploy(rig.App{Name: "web", Refresh: "evict"})
	s.cli(1, "no workload matched", "notify", s.image+"typo", "--wait")
	s.cli(1, `there is no cluster "typo"`, "notify", s.image, "--cluster", "typo", "--wait")
	s.cli(0, `warning: there is no cluster "typo"`, "notify", s.image, "--cluster", "typo")

	s.budget(web)
	waited := make(chan rig.Output, 1)
	image := s.image + "@" + s.push(s.image, "v2")
	go func() { waited <- s.sexton.Client(t.Context(), "notify", image, "--wait") }()
	s.awaitBlocked("web")
	s.sexton.Kill()
	s.kubectl("", "delete", "pdb", "web")
	s.restart(s.sexton)
	s.expect(<-waited, 0, "1 workload ready")
	s.expectWrites("evict web")
}
