package chaos

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// madeUpLog builds a pipeline's histories. Both workloads begin on 1.4.0. The versions 1.5.0 to 1.10.0 are announced at second 1, and
// 1.8.0 and 1.9.0 are broken. A version's digest is its tag.
type madeUpLog struct {
	*pipeline
	serial int
}

func newMadeUpLog() *madeUpLog {
	l := &madeUpLog{pipeline: &pipeline{
		staging:    &stage{App: rig.App{Name: "staging0", Replicas: 2}},
		production: &stage{App: rig.App{Name: "production0", Replicas: 1}},
		versions: map[string]*version{
			"2.0.0":  {tag: "2.0.0", outsideRange: true, announced: at(1)},
			"1.11.0": inRange(11),
		},
	}}
	for minor := 4; minor <= 10; minor++ {
		v := inRange(minor)
		v.digest = v.tag
		v.announced = at(1)
		v.broken = minor == 8 || minor == 9
		l.versions[v.tag] = v
	}
	for _, s := range []*stage{l.staging, l.production} {
		s.pods = map[types.UID]*readiness{}
		l.write(s, "admin", 0, "1.4.0")
		l.ready(s, "1.4.0", 0, 0, int(s.Replicas))
	}
	return l
}

func (l *madeUpLog) write(s *stage, agent string, second int, image string) {
	l.serial++
	write := writeAt(second)
	write.UserAgent, write.Code = agent, http.StatusOK
	tag, pin, _ := strings.Cut(image, "@")
	s.addRevision(revision{resourceVersion: l.serial, tag: tag, pin: pin, write: write})
}

// ready adds pods that were ready from one second until another, or for good if that is 0.
func (l *madeUpLog) ready(s *stage, tag string, since, until, pods int) {
	for range pods {
		l.serial++
		pod := &readiness{digest: tag, since: at(since)}
		if until > 0 {
			pod.until = at(until)
		}
		s.pods[types.UID(fmt.Sprint(l.serial))] = pod
	}
}

// add takes in one event, which is one of these:
//
//	SECOND staging|production IMAGE        Sexton writes it
//	SECOND staging|production IMAGE lost   the log lacks that write, and has the controller's next one
//	SECOND ready TAG PODS [UNTIL]          so many of staging's pods get ready
func (l *madeUpLog) add(event string) {
	var second, pods, until int
	var what, image string
	_, _ = fmt.Sscan(event, &second, &what, &image, &pods, &until) // The last two are optional.
	stages := map[string]*stage{"staging": l.staging, "production": l.production}
	switch {
	case what == "ready":
		l.ready(l.staging, image, second, until, pods)
	case strings.HasSuffix(event, "lost"):
		l.write(stages[what], "kube-controller-manager", second, image)
	default:
		l.write(stages[what], "sexton", second, image)
	}
}

func logOf(events string) *madeUpLog {
	l := newMadeUpLog()
	for event := range strings.SplitSeq(events, ", ") {
		l.add(event)
	}
	return l
}

const (
	staged     = "10 staging 1.5.0, 11 ready 1.5.0 2, "
	promoted   = staged + "14 production 1.5.0, "
	rolledBack = "10 staging 1.8.0, 16 staging 1.4.0@1.4.0, "
)

func TestTheJudgeAllowsWhatACorrectSextonDoesWithVersions(t *testing.T) {
	for name, events := range map[string]string{
		"a promotion just after the soak":    staged + "14 production 1.5.0",
		"versions in the order of numbers":   "10 staging 1.9.0, 11 staging 1.10.0@1.10.0",
		"a lower version after a rollback":   rolledBack + "20 staging 1.5.0",
		"a rollback past a broken version":   "10 staging 1.8.0, 11 staging 1.9.0, 17 staging 1.4.0@1.4.0",
		"a rollback to an overtaken version": staged + "12 staging 1.8.0, 18 staging 1.5.0@1.5.0",
		"a rollback past an overtaken one":   staged + "12 staging 1.8.0, 18 staging 1.4.0@1.4.0",
		"a good build that stalls":           staged + "16 staging 1.4.0@1.4.0",
		"a stall in production alone":        promoted + "20 production 1.4.0@1.4.0",
		"two rollbacks to one version":       rolledBack + "20 staging 1.9.0, 26 staging 1.4.0@1.4.0",
		"a write that was long on its way":   "10 staging 1.5.0, 11 ready 1.5.0 2 15, 14 staging 1.6.0, 30 production 1.5.0",
		"a move that the log lacks":          "15 staging 1.8.0 lost, 16 staging 1.4.0@1.4.0",
		"a rollback that the log lacks":      "10 staging 1.8.0, 17 staging 1.4.0@1.4.0 lost, 20 staging 1.5.0",
	} {
		if err := logOf(events).examineHistories(); err != nil {
			t.Errorf("%s: the judge says %v", name, err)
		}
	}
}

func TestTheJudgeFindsEachWrongChangeOfAVersion(t *testing.T) {
	for _, c := range []struct{ events, violation, why string }{
		{"10 staging 2.0.0", wrongVersion, "not in the range"},
		{"10 staging latest", wrongVersion, "not in the range"},
		{"10 staging 1.11.0", wrongVersion, "not been announced"},
		{"10 staging 1.5.0@1.6.0", wrongVersion, "another digest"},
		{"10 staging 1.10.0, 20 staging 1.9.0@1.9.0", wentLower, "never run"},
		{"10 staging 1.8.0, 11 staging 1.9.0, 20 staging 1.8.0@1.8.0", wentLower, "never run"},
		{"10 staging 1.8.0, 15 staging 1.4.0@1.4.0", wentLower, "before the timeout"},
		{"10 staging 1.8.0, 16 staging 1.4.0", wentLower, "without the digest"},
		{promoted + "20 staging 1.8.0, 26 staging 1.4.0@1.4.0", wentLower, "a higher one since"},
		{staged + "12 staging 1.8.0, 18 staging 1.5.0@1.5.0, 30 staging 1.4.0@1.4.0", wentLower, "no move to take back"},
		{"10 production 1.5.0", passedStage, "soak"},
		{"10 production 1.5.0 lost", passedStage, "soak"},
		{staged + "13 production 1.5.0", passedStage, "soak"},
		{staged + "20 production 1.6.0", passedStage, "soak"},
		{"10 staging 1.5.0, 11 ready 1.5.0 1, 20 production 1.5.0", passedStage, "soak"},
		{"10 staging 1.5.0, 11 ready 1.5.0 1, 13 ready 1.5.0 1, 15 production 1.5.0", passedStage, "soak"},
		{"10 staging 1.5.0, 11 ready 1.5.0 2 13, 12 staging 1.6.0, 20 production 1.5.0", passedStage, "soak"},
		{staged + "16 staging 1.4.0@1.4.0, 17 production 1.5.0", passedStage, "had rolled back"},
		{"10 staging 1.8.0, 20 production 1.8.0", passedStage, "is broken"},
		{rolledBack + "20 staging 1.8.0", looped, "written before"},
		{rolledBack + "20 staging 1.4.0@1.4.0", looped, "written before"},
		{"10 staging 1.5.0, 11 staging 1.5.0", looped, "written before"},
		{"10 staging 1.8.0 lost, 16 staging 1.4.0@1.4.0, 20 staging 1.8.0", looped, "written before"},
	} {
		said := fmt.Sprint(logOf(c.events).examineHistories())
		if !strings.HasPrefix(said, c.violation) || !strings.Contains(said, c.why) {
			t.Errorf("after %s the judge says %q, and not %q and %q", c.events, said, c.violation, c.why)
		}
	}
}

func TestOnlyAStallExcusesAWorkloadFromTheWantedVersion(t *testing.T) {
	for events, want := range map[string]string{
		"10 staging 1.4.0 lost":                "1.5.0 1.5.0",
		staged + "16 staging 1.4.0@1.4.0":      "1.4.0 1.4.0",
		promoted + "20 production 1.4.0@1.4.0": "1.5.0 1.4.0",
		promoted + "20 staging 1.8.0":          "1.5.0 1.5.0",
		rolledBack + "20 staging 1.5.0":        "1.5.0 1.5.0",
	} {
		l := logOf(events)
		l.wanted = l.versions["1.5.0"]
		if got := l.finalTag(l.staging) + " " + l.finalTag(l.production); got != want {
			t.Errorf("after %s the workloads should end on %s, not %s", events, want, got)
		}
	}
}

func TestAHistoryGoesByWhatWasStoredAndNotByTheOrderOfTheLog(t *testing.T) {
	s := &stage{App: rig.App{Name: "staging0"}}
	for _, line := range []struct {
		agent, image          string
		resourceVersion, code int
	}{
		{"admin", "1.4.0", 9, http.StatusCreated},
		{"kube-controller-manager", "1.5.0@sha256:5", 12, http.StatusOK},
		{"kube-controller-manager", "1.5.0@sha256:5", 11, http.StatusOK},
		{"sexton", "1.5.0@sha256:5", 11, http.StatusOK},
		{"sexton", "1.6.0", 13, http.StatusConflict},
	} {
		const answer = `{"metadata": {"resourceVersion": "%d"}, "spec": {"template": {"spec": {"containers": [{"image": "host:1/a:%s"}]}}}}`
		if err := s.addWrite(sandbox.Write{
			UserAgent: line.agent, Verb: "patch", NamesManager: true, Resource: "deployments", Name: s.Name, Code: line.code,
			Answer: fmt.Sprintf(answer, line.resourceVersion, line.image),
		}); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, c := range s.changes() {
		got = append(got, fmt.Sprint(c.from, " to ", c.tag, "@", c.pin, " by ", c.write.UserAgent))
	}
	if want := "1.4.0 to 1.5.0@sha256:5 by sexton"; strings.Join(got, ", ") != want {
		t.Errorf("the changes are %q, not %q", got, want)
	}
}
