package e2e_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// scan runs `sexton scan` with no server to talk to.
func (s *scene) scan(kubeconfig string, args ...string) rig.Output {
	return s.lab.Binary.Run(s.Context(), nil, append([]string{"scan", "--kubeconfig", kubeconfig}, args...)...)
}

// expectScan demands that a scan finds just these in the scene's namespaces, as "rule name".
func (s *scene) expectScan(kubeconfig string, args []string, want ...string) {
	s.Helper()
	entries, err := s.lab.Binary.Entries(s.Context(), nil, append([]string{"scan", "--kubeconfig", kubeconfig}, args...)...)
	s.must(err)
	var got []string
	for _, entry := range entries {
		if entry.Message == "" {
			s.Errorf("%s has no message", entry.Target.Name)
		}
		if entry.Target.Namespace == s.ns || strings.HasSuffix(entry.Target.Name, "-"+s.ns) {
			got = append(got, entry.Rule+" "+entry.Target.Name)
		}
	}
	if !slices.Equal(sorted(got), sorted(want)) {
		s.Errorf("scan %v found %q, want %q", args, got, want)
	}
}

// namespaceUser returns the kubeconfig of a user who has a ClusterRole in the scene's namespace, and nothing else.
func (s *scene) namespaceUser(role string) string {
	s.Helper()
	user := s.ns + "-" + role
	s.kubectl("", "create", "rolebinding", role, "-n", s.ns, "--clusterrole", role, "--user", user)
	kubeconfig, err := s.cluster.KubeconfigAs(user)
	s.must(err)
	return kubeconfig
}

func TestScanListsJunkWithNothingInstalledAndSaysWhatItCannotSee(t *testing.T) {
	sharesCluster(t)
	s := newScene(t)
	admin := s.cluster.Kubeconfig
	s.pod("crashed", "").patch("{status: {phase: Failed}}", "status")
	s.pod("guarded", "annotations: {sexton.dev/protect: 'true'}").patch("{status: {phase: Failed}}", "status")
	keeper := s.create("Pool", "keeper", "annotations: {sexton.dev/protect: 'true'}", "spec: {settings: mentioned}")
	s.pod("of-keeper", "ownerReferences: ["+keeper.ref("controller: true")+"]").patch("{status: {phase: Failed}}", "status")
	s.podReading("reader", "used")
	for _, name := range []string{"junk", "used", "mentioned"} {
		s.configMap(name, "")
	}
	s.configMap("tracked", "annotations: {argocd.argoproj.io/tracking-id: a}")
	s.create("Secret", "stray", "", "")
	for _, name := range []string{"pr-" + s.ns, "preview-" + s.ns} {
		s.create("Namespace", name, "", "")
	}
	s.pod("just-deployed", "namespace: preview-"+s.ns)

	inScene := []string{"failed-pods crashed", "unused-configmaps junk", "unused-secrets stray"}
	s.expectScan(admin, nil, append(inScene, "idle-previews pr-"+s.ns)...)
	s.expectScan(admin, []string{"-n", s.ns}, inScene...)
	s.expect(s.scan(admin, "-n", s.ns), 0, "failed-pods        1      others are kept: 2 Protected … "+
		"released-volumes   -      not checked: persistentvolumes are in no namespace … others are kept: 1 GitOpsManaged, 1 Mentioned … "+
		"ConfigMap "+s.ns+"/junk … no pod or template refers to it … Found 3 objects … "+
		"sexton preset failed-pods -n "+s.ns+" | kubectl apply -f -")
	printed := s.expect(s.lab.Binary.Run(t.Context(), nil, "preset", "unused-configmaps", "-n", s.ns), 0, "")
	s.expectScan(admin, []string{"-f", s.file(printed.Stdout)}, "unused-configmaps-"+s.ns+" junk")

	viewer := s.namespaceUser("view")
	// A controller fills in the rules of that role.
	s.awaitValue("the exit status", "0", func() string { return strconv.Itoa(s.scan(viewer, "-n", s.ns).Status) })
	s.expect(s.scan(viewer, "-n", s.ns), 0, "not checked: secrets may not be listed … unproven, since … "+
		"Could not list these (forbidden): secrets. … pools.example.com")
	s.expect(s.scan(viewer), 1, "name one with -n … no rule could be checked")

	rule := func(spec string) string {
		return s.file(ruleYAML("CleanupRule", "mine", "{mode: DryRun, namespaces: ["+s.ns+"], "+ofConfigMaps+", "+spec+"}"))
	}
	s.expectScan(admin, []string{"-f", rule(`when: "object.metadata.name == 'used'", for: 1w`)}, "mine used")
	s.expectScan(admin, []string{"-f", rule(`when: "true", since: object.metadata.creationTimestamp, for: 1w`)})
	s.expect(s.scan(admin, "-f", rule(`when: "object.data.a == 'b'", for: 1w`)), 0, "An expression of mine fails on")
	s.expect(s.scan(admin, "-f", rule(`when: "object.dta.a == 'b'", for: 1w`)), 1, "mine would not be ready … undefined field 'dta'")
	s.expect(s.scan(admin, "-n", "kube-system"), 0, "Found 0 objects … The presets leave namespace kube-system out")
	s.expect(s.scan(admin, "-n", "nowhere"), 1, "there is no namespace nowhere")
	s.expect(s.scan(admin, "-n", ""), 2, "--namespace must be the name of one namespace")
	s.expect(s.scan(s.kubeconfigFor("http://127.0.0.1:1")), 1, "cannot read the cluster at")
	s.expectWrites()
}
