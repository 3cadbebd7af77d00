package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// podsOf returns the pod of each Deployment among some manifests, by its component.
func (s *scene) podsOf(manifests string) map[string]corev1.PodSpec {
	s.Helper()
	pods := map[string]corev1.PodSpec{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: Deployment\n") {
			var deployment appsv1.Deployment
			s.must(yaml.Unmarshal([]byte(document), &deployment))
			pods[deployment.Labels["app.kubernetes.io/component"]] = deployment.Spec.Template.Spec
		}
	}
	return pods
}

// channelsIn returns the components that mount the Secret called channels, and the console URLs that any are given.
func channelsIn(pods map[string]corev1.PodSpec) (components, links string) {
	isChannels := func(v corev1.Volume) bool { return v.Secret != nil && v.Secret.SecretName == "channels" }
	for name, pod := range pods {
		if slices.ContainsFunc(pod.Volumes, isChannels) {
			components += name
		}
		for _, arg := range pod.Containers[0].Args {
			if url, found := strings.CutPrefix(arg, "--console-url="); found {
				links += url
			}
		}
	}
	return components, links
}

func TestOnlyThePodThatNotifiesHasTheChannels(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	const channels = "notifier: {channelsSecret: channels}\n"
	for _, c := range []struct{ values, component, link string }{
		{values: "shape: distributed"},
		{values: channels + "gateway: {ingress: {host: a.example.com}}", component: "run"},
		{channels + "gateway: {ingress: {host: a.example.com, wholeAPI: true, tlsSecret: tls}}", "run", "https://a.example.com"},
		{"{shape: distributed, notifier: {channelsSecret: channels, consoleURL: 'http://b:1/c'}}", "notifier", "http://b:1/c"},
	} {
		manifests, err := s.render(c.values)
		s.must(err)
		component, link := channelsIn(s.podsOf(manifests))
		if component != c.component || link != c.link || strings.Contains(manifests, "subPath") {
			t.Errorf("with %q, the channels are in %q and link to %q, or a mount would not follow its Secret", c.values, component, link)
		}
	}
}

func TestOfTheCentralPodsOnlyTheGatewayCanHaveAToken(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	for _, asked := range []bool{false, true} {
		const values = "{shape: distributed, notifier: {channelsSecret: a}, gateway: {tokensSecret: b, serviceAccountToken: %t}}"
		manifests, err := s.render(fmt.Sprintf(values, asked))
		s.must(err)
		pods := s.podsOf(manifests)
		for component, want := range map[string]bool{"gateway": asked, "planner": false, "notifier": false} {
			if got := *pods[component].AutomountServiceAccountToken; got != want {
				t.Errorf("with serviceAccountToken: %t, that of the %s is %t", asked, component, got)
			}
		}
	}
}

func TestAnUpgradeOfTheChartKeepsThePasswordsAndCanAddTheNotifier(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	released := t.TempDir()
	s.must(unpackCommit(t.Context(), releases[len(releases)-1].commit, released, "deploy/chart"))
	upgrade := func(chart string, flags ...string) (string, error) {
		return s.cluster.Helm(t.Context(), "", append([]string{"upgrade", "--install", "sexton", chart, "-n", s.ns}, flags...)...)
	}
	password := func(user string) string {
		return s.kubectl("", "get", "secret", "sexton-nats", "-o", "jsonpath={.data."+user+"}")
	}
	// No pod is scheduled, so that the simulated node is not asked for the image.
	const own = "--set=shape=distributed,crds.install=false,nodeSelector.node=none,grants.namespaces={kube-public}"
	const channels = "--set=notifier.channelsSecret=channels"
	_, err := upgrade(filepath.Join(released, "deploy/chart"), own)
	s.must(err)
	defer func() {
		_, err := s.cluster.Helm(t.Context(), "", "uninstall", "sexton", "-n", s.ns)
		s.must(err)
	}()
	before := password("gateway")
	s.kubectl("", "create", "secret", "generic", "former", "--from-literal=gateway=a", "--from-literal=planner=b")
	s.kubectl("", "create", "secret", "generic", "channels", "--from-literal=channels.yaml=channels: []")

	for _, c := range []struct{ flags, want string }{
		{"--reuse-values --set=nats.existingSecret=former", "until you set notifier.channelsSecret"},
		{own + " --set=nats.existingSecret=former", "until you set notifier.channelsSecret"},
		{"--reuse-values --set=nats.existingSecret=former " + channels, "under the key notifier of the Secret former"},
		{"--reuse-values --set=notifier.channelsSecret=former", "needs the key channels.yaml, and has gateway, planner"},
	} {
		if output, _ := upgrade(chart, append(strings.Fields(c.flags), "--dry-run=server")...); !strings.Contains(output, c.want) {
			t.Errorf("%s: it does not say %q: %.1000s", c.flags, c.want, output)
		}
	}

	_, err = upgrade(chart, "--reuse-values", channels)
	s.must(err)
	if password("gateway") != before || password("notifier") == "" {
		t.Error("a password has changed, or the notifier has none")
	}
	const fields = "{.spec.replicas} {..limits.memory} {..secretKeyRef.key}"
	if got := s.kubectl("", "get", "deployment", "sexton-notifier", "-o", "jsonpath="+fields); got != "1 256Mi notifier" {
		t.Errorf("%s of the notifier are %s", fields, got)
	}
	// Events about a Namespace go into it, whatever grants.namespaces says.
	for _, c := range []struct{ service, action, want string }{
		{"watcher", "create events", "yes"},
		{"notifier", "create events", "no"},
		{"notifier", "get pods", "no"},
	} {
		command := fmt.Sprintf("auth can-i %s -n default --as system:serviceaccount:%s:sexton-%s", c.action, s.ns, c.service)
		if answer, _ := s.cluster.Kubectl(t.Context(), "", strings.Fields(command)...); strings.TrimSpace(answer) != c.want {
			t.Errorf("%s: %s", command, answer)
		}
	}
}
