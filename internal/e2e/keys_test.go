package e2e_test

import (
	"bytes"
	"slices"
	"testing"
)

func TestOnlyTheKeysThatPodsReadReloadThemEvenWhileSextonIsDown(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	settings := s.create("ConfigMap", "settings", "", "data: {colour: red, other: a}, binaryData: {logo: AA==}")
	password := s.create("Secret", "password", "", "stringData: {readtoken: hunter2, sparetoken: hunter2}")
	const ofSecret = "{secretKeyRef: {name: password, key: readtoken}}"
	s.deployAll(
		s.reading("env", "", "containers: [{APP, env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}]}]"),
		s.reading("file", "", mountsSettings+", containers: [{APP, volumeMounts: [{name: v, mountPath: /logo, subPath: logo}]}]"),
		s.reading("secret", "", "containers: [{APP, env: [{name: A, valueFrom: "+ofSecret+"}]}]"),
		s.reading("every", "sexton.dev/reload-keys: all", mountsSettings))
	s.run(s.cluster.Kubeconfig, "--watch-secrets", "--nats-listen", "127.0.0.1:0")
	const spec = "triggers: [config], keys: Used, debounce: 100ms, cooldown: 0s"
	rule := s.file(ruleYAML("RefreshRule", s.ns, "{namespaces: ["+s.ns+"], "+spec+"}"))
	s.awaitIdle()
	s.cli(0, "settings (only the key colour)", "plan", "-f", rule)
	s.rule(spec)
	s.awaitListed("deploy/secret", "cm/settings", "secret/password")
	s.cli(0, "password (only the key that its pods read) would lead to", "why", "deploy/secret", "-n", s.ns)
	s.cli(0, "/env (only the key colour) … /every, … /file (only the key logo)", "why", "cm/settings", "-n", s.ns)

	password.patch("{stringData: {sparetoken: hunter3}}")
	settings.patch("{data: {other: b}, binaryData: {logo: AQ==}}")
	s.awaitStory("refresh file done Refreshed", "refresh every done Refreshed")
	s.expectWrites("patch file", "patch every")

	s.sexton.Kill()
	password.patch("{stringData: {readtoken: hunter3}}")
	s.restart(s.sexton)
	s.awaitStory("refresh secret done Refreshed")
	s.expectWrites("patch file", "patch every", "patch secret")
	if replayed, done := s.actions("dryRun", "backtest", "-f", rule), s.actions("done", "log"); !slices.Equal(replayed, done) {
		t.Errorf("the backtest has %q, and the ledger %q", replayed, done)
	}

	history, err := s.jetStream().Stream(t.Context(), "SEXTON_HISTORY")
	s.must(err)
	for sequence := range history.CachedInfo().State.LastSeq {
		message, err := history.GetMsg(t.Context(), sequence+1)
		s.must(err)
		for _, secret := range []string{"hunter", "aHVudGVy", "readtoken", "sparetoken"} {
			if bytes.Contains(message.Data, []byte(secret)) {
				t.Errorf("%s has %s", message.Subject, secret)
			}
		}
	}
}

func TestWhyAndDoctorNameADeploymentThatReloaderLeftPaused(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	const pausedAt = "deployment.reloader.stakater.com/paused-at"
	s.deploy(s.reading("web", pausedAt+": '2026-01-01T00:00:00Z'", ""))
	s.kubectl("", "rollout", "pause", "deployment/web")
	wayOut := "Reloader has paused Deployment " + s.ns + "/web … kubectl rollout resume -n " + s.ns + " deployment/web"
	s.awaitOutput(wayOut, "why", "deploy/web", "-n", s.ns)
	s.awaitOutput(wayOut, "doctor")
	s.expectStory("refresh web skipped DeploymentPaused")
	s.expectWrites()
}
