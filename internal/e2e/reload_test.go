package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

// reading returns an app with annotations, whose pod spec has further members that are written in YAML. It goes with
// the test, since the Sexton of a later one would report on it.
func (s *scene) reading(name, annotations, spec string) rig.App {
	s.Cleanup(func() {
		// The error is ignored, since the Deployment may never have been made.
		_ = s.cluster.Client.AppsV1().Deployments(s.ns).Delete(context.Background(), name, metav1.DeleteOptions{})
	})
	return rig.App{Name: name, Edit: func(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
		s.must(yaml.Unmarshal([]byte("{"+annotations+"}"), &meta.Annotations))
		s.must(yaml.Unmarshal([]byte("{"+strings.ReplaceAll(spec, "APP", "name: app, image: '"+s.image+"'")+"}"), &template.Spec))
	}}
}

const reload, mountsSettings = "sexton.dev/reload: 'true'", "volumes: [{name: v, configMap: {name: settings}}]"

func mountsSecret(name string) string {
	return "volumes: [{name: v, secret: {secretName: " + name + "}}]"
}

// awaitListed waits until the planner knows of a workload's opt-in, and has the contents of its sources.
func (s *scene) awaitListed(workload string, sources ...string) {
	s.Helper()
	s.awaitOutput("NextChange", "why", workload, "-n", s.ns)
	for _, source := range sources {
		s.awaitOutput("A change of it reloads", "why", source, "-n", s.ns)
	}
	s.awaitIdle()
}

// Tests of reloads own their clusters, since every Sexton on the cluster would obey the annotations.
func TestRelatedEditsRollEachWayOfReadingThemOnce(t *testing.T) {
	ownsCluster(t)
	s := running(t, "--watch-secrets", "--nats-listen", "127.0.0.1:0")
	settings := s.create("ConfigMap", "settings", "", "data: {a: '1;b=2'}")
	password := s.create("Secret", "password", "", "stringData: {a: hunter2}")
	apps := []rig.App{s.reading("plain", "", mountsSettings), s.reading("pulls", reload, "imagePullSecrets: [{name: password}]")}
	var want []string
	for name, spec := range map[string]string{
		"volume":    mountsSettings,
		"secret":    mountsSecret("password"),
		"projected": "volumes: [{name: v, projected: {sources: [{configMap: {name: settings}}, {secret: {name: password}}]}}]",
		"env":       "containers: [{APP, env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: a}}}]}]",
		"init": "initContainers: [{name: init, image: '" + s.image + "', " +
			"env: [{name: A, valueFrom: {secretKeyRef: {name: password, key: a}}}]}]",
		"from": "containers: [{APP, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: password}}]}]",
	} {
		apps = append(apps, s.reading(name, reload, spec))
		want = append(want, "patch "+name)
	}
	s.deployAll(apps...)
	s.kubectl(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, annotations: {`+reload+`}},
		spec: {schedule: '@daily', suspend: true,
		jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}], `+mountsSettings+`}}}}}}`,
		"create", "-f", "-")
	s.awaitListed("deploy/from", "cm/settings", "secret/password")
	s.cli(0, "the next change of ConfigMap "+s.ns+"/settings, Secret "+s.ns+"/password would lead to: rollout",
		"why", "deploy/from", "-n", s.ns)
	s.rule("triggers: [config], debounce: 3s")
	want = append(want, "patch plain")
	settings.patch("{metadata: {labels: {a: b}, annotations: {a: b}}}")
	s.awaitIdle()
	s.expectStory()

	settings.patch("{data: {a: '1', b: '2'}}")
	password.patch("{stringData: {a: hunter3}}")
	for _, write := range want {
		s.awaitStory("refresh " + strings.Fields(write)[1] + " done Refreshed")
	}
	s.awaitStory("refresh nightly skipped NextRun")
	s.expectWrites(want...)
	s.cli(0, "rollout … done ConfigChanged … the changed ", "why", "deploy/from", "-n", s.ns)
	if jobs := s.kubectl("", "get", "jobs", "-o", "name"); jobs != "" {
		t.Errorf("the CronJob was run: %s", jobs)
	}
	rule := s.file(ruleYAML("RefreshRule", s.ns, "{namespaces: ["+s.ns+"], triggers: [config], debounce: 3s}"))
	if replayed, done := s.actions("dryRun", "backtest", "-f", rule), s.actions("done", "log"); !slices.Equal(replayed, done) {
		t.Errorf("the backtest has %q, and the ledger %q", replayed, done)
	}

	history, err := s.jetStream().Stream(t.Context(), "SEXTON_HISTORY")
	s.must(err)
	unkeyed, err := facts.Lens{Kind: kinds.Kind{APIVersion: "v1", Name: kinds.Secret}, Hasher: &facts.Hasher{}}.Fact(password.now())
	s.must(err)
	for sequence := range history.CachedInfo().State.LastSeq {
		message, err := history.GetMsg(t.Context(), sequence+1)
		s.must(err)
		for _, secret := range []string{"hunter", "aHVudGVy", "1;b=2", unkeyed.GetContents().GetHash()} {
			if bytes.Contains(message.Data, []byte(secret)) {
				t.Errorf("%s has %s", message.Subject, secret)
			}
		}
	}
}

func TestOneOfFiftySecretsThatChangesWhileSextonIsDownIsCaught(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var apps []rig.App
	var secrets []thing
	for i := range 50 {
		name := fmt.Sprint("app", i)
		secrets = append(secrets, s.create("Secret", name, "", "stringData: {a: b}"))
		if i < 4 {
			apps = append(apps, s.reading(name, reload, mountsSecret(name)))
		}
	}
	s.deployAll(apps...)
	s.run(s.cluster.Kubeconfig, "--watch-secrets")
	s.awaitListed("deploy/app1", "secret/app1")
	s.sexton.Kill()
	secrets[1].patch("{stringData: {a: c}}")
	secrets[2].patch("{metadata: {annotations: {a: c}}}")
	s.restart(s.sexton)
	s.awaitStory("refresh app1 done Refreshed")
	s.restart(s.sexton, "--hash-key", "another key, which is no change")
	s.awaitIdle()
	s.expectStory("rollout app1 done ConfigChanged", "refresh app1 done Refreshed")
	s.expectWrites("patch app1")
}

func TestAReleaseThatChangesTheTemplateTooRollsOnceEvenWhileSextonIsDown(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	settings := s.create("ConfigMap", "settings", "", "data: {a: b}")
	web := s.deploy(s.reading("web", reload, mountsSettings))
	s.awaitListed("deploy/web", "cm/settings")
	s.sexton.Kill()
	nextSecond(settings)
	settings.patch("{data: {a: c}}")
	time.Sleep(time.Until(settings.now().GetManagedFields()[0].Time.Add(3 * time.Second))) // This outlasts the allowance for clock skew.
	s.kubectl("", "rollout", "restart", "deployment/web")
	s.kubectl("", "rollout", "status", "deployment/web")
	s.restart(s.sexton)
	s.awaitStory("refresh web skipped NewerThanChange")

	// This release never gets ready, so its old pod stays.
	s.push(web.Image, "broken")
	s.rule("triggers: [config], debounce: 1h")
	settings.patch("{data: {a: d}}")
	s.awaitOutput("Debounce", "queue")
	s.kubectl("", "set", "env", "deployment/web", "RELEASE=2")
	s.awaitOutput("a rollout is replacing the pods", "why", "deploy/web", "-n", s.ns)
	s.expectWrites()
}

func TestConfigMapsAreWatchedFromTheFirstOptInAndSecretsOnlyOnRequest(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	settings := s.create("ConfigMap", "settings", "", "data: {a: b}")
	s.deployAll(s.reading("web", "", mountsSettings), s.reading("secretive", "", mountsSecret("password")))
	s.cli(0, "NextChange", "plan", "-f", s.file(ruleYAML("RefreshRule", s.ns, "{namespaces: ["+s.ns+"], triggers: [config]}")))
	settings.patch("{data: {a: before}}")
	s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/reload=evict")
	defer s.kubectl("", "annotate", "namespace", s.ns, "sexton.dev/reload-")
	s.awaitListed("deploy/web", "cm/settings")
	s.expectStory("refresh secretive skipped NotWatched")
	settings.delete()
	s.create("ConfigMap", "settings", "", "immutable: true, binaryData: {a: AA==}")
	s.awaitStory("evict web done ConfigChanged", "refresh web done Refreshed")
	s.expectWrites("evict web")
}

func TestManifestsForKeelReloaderAndKubeJanitorWorkUnchanged(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	const keel = "keel.sh/policy: force, keel.sh/matchTag: 'true', keel.sh/trigger: poll, keel.sh/pollSchedule: '@every 1s'"
	settings, old := s.create("ConfigMap", "settings", "", ""), s.configMap("old", "annotations: {janitor/ttl: 1s}")
	apps := s.deployAll(s.reading("keel", keel, ""), s.reading("voted", keel+", keel.sh/approvals: '1', janitor/ttl: 1s", ""),
		s.reading("reloader", "reloader.stakater.com/auto: 'true', deployment.reloader.stakater.com/pause-period: 4s",
			mountsSettings+", containers: [{APP, volumeMounts: [{name: v, mountPath: /etc/app}]}]"))
	minor, repository := s.reading("minor", "keel.sh/policy: minor", ""), strings.TrimSuffix(s.image, ":dev")
	minor.Image = repository + ":1.4.0"
	s.push(minor.Image, "v1")
	minor = s.deploy(minor)
	s.ruleOfKind("ExpiryRule", s.ns, "{mode: Enforce, namespaces: ["+s.ns+"], kinds: [{apiVersion: v1, kind: ConfigMap}]}")
	s.awaitOutput("NoExpiry", "why", "cm/old", "-n", s.ns)
	s.cli(0, "NotOptedIn", "why", "deploy/keel", "-n", s.ns)
	s.expectStory()

	flags := []string{"--compat", "keel,reloader,kube-janitor"}
	s.restart(s.sexton, flags...)
	s.awaitGone(old)
	s.awaitOutput("no ExpiryRule covers 1 with kube-janitor's annotations, such as Deployment "+s.ns+"/voted", "doctor")
	s.awaitStory("refresh keel skipped AlreadyCurrent")
	s.push(s.image, "v2")
	for _, tag := range []string{"2.0.0", "1.10.0", "1.9.0"} {
		s.cli(0, "", "notify", repository+":"+tag, "--digest", s.push(repository+":"+tag, tag))
	}
	s.awaitBuild("v2", apps[0])
	s.awaitBuild("1.10.0", minor)
	edited := time.Now()
	settings.patch("{data: {a: b}}")
	s.awaitOutput("Debounce", "queue")
	s.restart(s.sexton, flags...)
	s.awaitStory("refresh reloader done Refreshed")
	s.expectWrites("delete old", "patch keel", "patch minor", "patch reloader")
	if s.changes()[len(s.changes())-1].Time.Before(edited.Add(4 * time.Second)) {
		t.Error("the pause was cut short")
	}
	if log := s.cli(0, "", "log", "-n", s.ns).Stdout; strings.Count(log, "keel.sh/approvals") != 1 {
		t.Errorf("the approvals are not reported once:\n%s", log)
	}
}
