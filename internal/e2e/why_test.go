package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// checkWhy reports an answer that lacks a piece of want, or says that Sexton has nothing to do with the object.
func (s *scene) checkWhy(output rig.Output, want string) {
	s.Helper()
	lacks := func(piece string) bool { return !strings.Contains(output.Stdout, piece) }
	for piece := range strings.SplitSeq(want, " … ") {
		if lacks(piece) || !lacks("No rule acts on it") || !lacks("does nothing to it") {
			s.Errorf("want %q, got %s", piece, output)
			return
		}
	}
}

func TestWhyTellsOfOwnersRulesAndWhatIsTerminating(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.rule("")
	widget, fleet := s.create("Widget", "pair", "", ""), s.create("Fleet", s.ns, "", "")
	for name, owner := range map[string]thing{"pair-1": widget, "pair-2": widget, "single-1": fleet} {
		s.create("Pod", name, "ownerReferences: ["+owner.ref("controller: true")+"]",
			fmt.Sprintf("spec: {containers: [{name: app, image: %q, imagePullPolicy: Always}]}", s.image))
	}
	s.kubectl("", "wait", "pods", "--all", "--for", "condition=Ready", "--timeout", "1m")
	s.announce("v2", nil)
	s.awaitStory("evict pair done ImagePushed", "evict single done ImagePushed")
	s.awaitValue("the evicted pod", "", func() string { return s.kubectl("", "get", "pod", "single-1", "--ignore-not-found") })

	s.adoptionRule("children: [{apiVersion: v1, kind: ConfigMap}]")
	pool := s.pool("pool", "{app: stray}")
	s.awaitController(s.configMap("stray", "labels: {app: stray}"), pool)
	s.create("ConfigMap", "instance", "", "data: {id: one}")
	widgetOfPods := s.create("Widget", "crew", "", "")
	controlled := "ownerReferences: [" + widgetOfPods.ref("controller: true") + "]"
	s.pod("crew-1", "labels: {executorType: poolmgr, executorInstanceId: one}, "+controlled)
	s.pod("crew-2", "labels: {executorType: poolmgr, executorInstanceId: old}, "+controlled)
	s.reapRule("", "configMapKeyRef: {namespace: "+s.ns+", name: instance, key: id}")
	s.finalizerRule("")
	listed := s.configMap("listed", "")
	s.stack("stack", listed.ref())
	s.configMap("foreign", "finalizers: [example.com/backup]").delete()
	s.awaitStory("adopt stray done SelectorMatches", "delete crew done OldInstance")
	s.awaitIdle()
	for target, want := range map[string]string{
		"widget/pair":         "Pod " + s.ns + "/pair- … evict … done ImagePushed … Now: … AwaitingReady",
		"fleet/" + s.ns:       "Pod " + s.ns + "/single-1 … done ImagePushed … Now:",
		"widget/crew":         "Pod " + s.ns + "/crew-2 … done OldInstance",
		"pod/single-1":        "does not exist now … evict … done ImagePushed",
		"pool/pool":           "owner under AdoptionRule/" + s.ns + " … ConfigMap " + s.ns + "/stray … done SelectorMatches",
		"cm/instance":         "holds the current id of ReapRule/" + s.ns,
		"cm/listed":           "FinalizerRule/" + s.ns + " deletes it along with an owner … Stack " + s.ns + "/stack",
		"cm/foreign":          "terminating since … example.com/backup (not Sexton's)",
		"refreshrule/" + s.ns: "a rule in Enforce mode … evict",
	} {
		s.checkWhy(s.sexton.Client(t.Context(), "why", target, "-n", s.ns), want)
	}

	s.cli(0, "Paused", "pause", "--rule", "FinalizerRule/"+s.ns)
	s.kubectl("", "delete", "namespace", s.ns, "--wait=false")
	s.kubectl("", "wait", "namespace/"+s.ns, "--for", "condition=NamespaceFinalizersRemaining", "--timeout", "1m")
	s.awaitStory("finalize stack held Paused")
	if !t.Failed() {
		s.awaitOutput("Kubernetes says", "why", "ns/"+s.ns)
	}
	s.checkWhy(s.sexton.Client(t.Context(), "why", "ns/"+s.ns), "terminating since … "+
		"Some content in the namespace has finalizers remaining … "+
		"Stack "+s.ns+"/stack waits for the finalizer "+s.finalizer()+" (Sexton's) … held Paused … "+
		"ConfigMap "+s.ns+"/foreign waits for")
}

func TestTheDefaultNamespaceIsThatOfTheKubeconfigsContext(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	s.create("Deployment", "pay", "", specs["Deployment"])
	current := s.stamped("Service", "current", "new")
	s.reapRule("", "value: new")
	config, err := clientcmd.LoadFromFile(s.cluster.Kubeconfig)
	s.must(err)
	config.Contexts["plain"] = config.Contexts[config.CurrentContext].DeepCopy()
	config.Contexts[config.CurrentContext].Namespace = s.ns
	text, err := clientcmd.Write(*config)
	s.must(err)
	kubeconfig := s.file(string(text))
	run := func(args ...string) rig.Output {
		return s.lab.Binary.Run(t.Context(), append(s.sexton.ClientEnv(), "KUBECONFIG="+kubeconfig), args...)
	}

	s.awaitOutput("NotOptedIn", "why", "deploy/pay", "-n", s.ns)
	s.expect(run("why", "deploy/pay"), 0, "Deployment "+s.ns+"/pay in cluster")
	s.cli(0, "Deployment "+s.ns+"/pay in cluster", "why", "deploy/pay", "--kubeconfig", kubeconfig)
	s.cli(1, "Deployment default/pay … name that with -n", "why", "deploy/pay")
	s.expect(run("why", "deploy/pay", "--context", "plain"), 1, "Deployment default/pay")
	s.expect(run("unpin", "deploy/pay"), 0, "deploy/pay in namespace "+s.ns)
	s.expect(run("reap", "svc/current", "--rule", s.ns, "--context", "typo"), 1, `no context "typo"`)
	s.expect(run("reap", "svc/current", "--rule", s.ns), 0, "Queued: Service "+s.ns+"/current … the namespace is "+s.ns)
	s.awaitGone(current)
}
