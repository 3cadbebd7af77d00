package e2e_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// redated has an API server seem to run on a clock that is behind this machine's.
type redated struct {
	http.ResponseWriter
	behind time.Duration
}

func (r redated) WriteHeader(status int) {
	r.Header().Set("Date", time.Now().Add(-r.behind).UTC().Format(http.TimeFormat))
	r.ResponseWriter.WriteHeader(status)
}

func (r redated) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// A proxy dates the API server's responses two days back, which to Sexton is the same as its own clock being ahead.
func TestAClockThatIsAheadExpiresNothingAndOpensNoWindow(t *testing.T) {
	ownsCluster(t)
	s := newScene(t)
	var behind atomic.Int64
	behind.Store(int64(48 * time.Hour))
	s.run(s.proxy(s.cluster.Config, func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		apiServer.ServeHTTP(redated{w, time.Duration(behind.Load())}, r)
	}))
	inADay := fmt.Sprintf("annotations: {sexton.dev/expires: %q}", time.Now().Add(-24*time.Hour).UTC().Format(time.RFC3339))
	young := []thing{s.configMap("young", inADay), s.create("Namespace", s.ns+"-young", inADay, "")}
	s.ruleOfKind("ExpiryRule", s.ns, fmt.Sprintf(
		"{mode: Enforce, namespaces: [%s, %[1]s-young], kinds: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Namespace}]}",
		s.ns))
	s.awaitGone(s.configMap("overdue", "annotations: {sexton.dev/expires: '2020-01-01'}"))
	s.expectUntouched(young...)
	s.awaitStory("delete young waiting ClockSkew")
	s.cli(0, "the cluster's clock is 2d behind", "why", "ns/"+s.ns+"-young")
	s.cli(1, "clock skew: its clock is 2d ahead of the API server's", "doctor")

	opened := time.Now().UTC().Add(-time.Hour)
	s.reapRule(fmt.Sprintf("window: {cron: '0 %d * * %d', duration: 3h}", opened.Hour(), opened.Weekday()), "value: new")
	old := s.stamped("Service", "old", "old")
	s.awaitStory("delete old waiting OutsideWindow")
	s.expectWrites("delete overdue")

	behind.Store(0)
	s.awaitOutput("the services agree with the API servers", "doctor")
	s.awaitGone(old, young[0])
}

func TestAGraceStandsStillWhileTheOwnersKindIsAway(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	const grace = 8 * time.Second
	crd := rig.CRD{Group: s.ns + ".example.com", Kind: "Release"}
	s.install(crd)
	anchor := s.anchor(s.create(crd.Group+"/v1/Release", "web", "", ""))
	s.ruleOfKind("AnchorRule", s.ns, fmt.Sprintf("{mode: Enforce, grace: %s, namespaces: [%s], anchor: {uidKey: InstallationTargetUID}, "+
		"owner: {apiVersion: %s/v1, kind: Release, nameLabel: shipper-release}}", grace, s.ns, crd.Group))
	s.awaitOutput("OwnerExists", "why", "cm/web-anchor", "-n", s.ns)

	began := time.Now()
	s.kubectl("", "delete", "crd", crd.Name())
	s.awaitStory("delete web waiting Grace", "delete web waiting UnknownKind")
	hidden := time.Now()
	// Another rule's grace of the same length shows when this one would have been over.
	s.reapRule("grace: "+grace.String(), "value: new")
	s.awaitGone(s.stamped("Service", "timer", "old"))
	away := time.Since(hidden)
	s.install(crd)

	s.awaitGone(anchor)
	for _, write := range s.changes() {
		if waited := write.Time.Sub(began); write.Name == "web-anchor" && waited < grace+away {
			t.Errorf("it was deleted after %s, of which its owner's kind was away for at least %s", waited, away)
		}
	}
}

func TestAnExpiryRulesGraceLeavesTimeToRenew(t *testing.T) {
	ownsCluster(t)
	s := running(t)
	rule := func(grace string) {
		s.ruleOfKind("ExpiryRule", s.ns,
			fmt.Sprintf("{mode: Enforce, namespaces: [%s-preview], kinds: [{apiVersion: v1, kind: Namespace}], grace: %s}", s.ns, grace))
	}
	rule("1h")
	preview := s.create("Namespace", s.ns+"-preview", "", "")
	why := []string{"why", "ns/" + preview.GetName()}
	s.kubectl("", "annotate", "namespace", preview.GetName(), "sexton.dev/ttl=1s")
	s.awaitOutput("its grace lasts until", why...)
	s.kubectl("", "annotate", "namespace", preview.GetName(), "sexton.dev/renewed-at=2099-01-01")
	s.awaitOutput("it expires at 2099-01-01", why...)
	rule("1s")
	s.awaitIdle()
	s.expectUntouched(preview)
	s.kubectl("", "annotate", "namespace", preview.GetName(), "sexton.dev/renewed-at-")
	s.awaitOutput("deleted, since its time is up", why...)
}
