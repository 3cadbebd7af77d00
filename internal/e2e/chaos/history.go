package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// history is what an audit log says of one Deployment and its pods.
//
// An API server that is killed can apply a write and not log it. So it has the object from everybody's writes: the controller's
// next one shows what a lost one did.
type history struct {
	// read counts the writes of the log that have been taken in.
	read      int
	revisions []revision
	pods      map[types.UID]*readiness
}

// revision is a Deployment as a write left it.
type revision struct {
	resourceVersion int
	tag, pin        string
	write           sandbox.Write
}

// readiness is the time for which a pod was ready. The pod dates its beginning, in whole seconds. until is zero while it lasts.
type readiness struct {
	digest       string
	since, until time.Time
}

// change is a write of Sexton's, or an image that no logged write accounts for.
type change struct {
	from string
	// The revision's write is a later one, by somebody else, if the change is not logged.
	revision
}

func (c change) isLogged() bool { return isEffect(c.write) }

// changes returns them in their order.
func (h *history) changes() (changes []change) {
	for i := 1; i < len(h.revisions); i++ {
		before, after := h.revisions[i-1], h.revisions[i]
		if isEffect(after.write) || after.tag != before.tag || after.pin != before.pin {
			changes = append(changes, change{from: before.tag, revision: after})
		}
	}
	return changes
}

// tag returns the one that the template has now, or "" before the log has the Deployment.
func (h *history) tag() string {
	if len(h.revisions) == 0 {
		return ""
	}
	return h.revisions[len(h.revisions)-1].tag
}

// addRevision keeps the revisions in the order in which they were stored, which need not be that of the log. Of two writes
// that are answered with the same revision, only Sexton's can have changed an image.
func (h *history) addRevision(added revision) {
	i, found := slices.BinarySearchFunc(h.revisions, added, func(a, b revision) int {
		return cmp.Compare(a.resourceVersion, b.resourceVersion)
	})
	if !found {
		h.revisions = slices.Insert(h.revisions, i, added)
	} else if isEffect(added.write) {
		h.revisions[i] = added
	}
}

// addPod takes in a pod as it was at a time.
func (h *history) addPod(pod *corev1.Pod, seen time.Time) {
	if h.pods == nil {
		h.pods = map[types.UID]*readiness{}
	}
	for _, condition := range pod.Status.Conditions {
		isReady := condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		if isReady && h.pods[pod.UID] == nil {
			h.pods[pod.UID] = &readiness{digest: digestOf(pod), since: condition.LastTransitionTime.Time}
		}
	}
	// On the simulated node, only its deletion ends a pod's readiness.
	if known := h.pods[pod.UID]; known != nil && pod.DeletionTimestamp != nil && known.until.IsZero() {
		known.until = seen
	}
}

// mostReady returns the most pods that were ready on a digest together, for at least so long, before a time.
func (h *history) mostReady(digest string, length time.Duration, before time.Time) (most int) {
	for _, last := range h.pods {
		end := last.since.Add(length)
		if last.digest != digest || end.After(before) {
			continue
		}
		count := 0
		for _, pod := range h.pods {
			lasted := pod.until.IsZero() || !pod.until.Before(end)
			if pod.digest == digest && !pod.since.After(last.since) && lasted {
				count++
			}
		}
		most = max(most, count)
	}
	return most
}

// digestOf returns what a pod's one container runs, or "" if it has not started.
func digestOf(pod *corev1.Pod) string {
	if len(pod.Status.ContainerStatuses) == 0 {
		return ""
	}
	_, digest, _ := strings.Cut(pod.Status.ContainerStatuses[0].ImageID, "@")
	return digest
}

// catchUp adds the new writes of the audit log to the history, and the pods as they are, whose last write the log may lack.
func (s *stage) catchUp(ctx context.Context) error {
	writes, err := s.cluster.Writes()
	if err != nil {
		return err
	}
	for ; s.read < len(writes); s.read++ {
		if err := s.addWrite(writes[s.read]); err != nil {
			return err
		}
	}
	pods, err := s.Pods(ctx, s.cluster.Client)
	for _, pod := range pods {
		s.addPod(&pod, time.Now())
	}
	return err
}

func (s *stage) addWrite(write sandbox.Write) error {
	if write.Answer == "" || write.Code >= http.StatusMultipleChoices || write.DryRun {
		return nil
	}
	switch {
	case write.Resource == "pods" && strings.HasPrefix(write.Name, s.Name+"-"):
		var pod corev1.Pod
		if err := json.Unmarshal([]byte(write.Answer), &pod); err != nil {
			return err
		}
		s.addPod(&pod, write.Finished)
	case write.Resource == "deployments" && write.Name == s.Name:
		var deployment appsv1.Deployment
		if err := json.Unmarshal([]byte(write.Answer), &deployment); err != nil {
			return err
		}
		name, pin, _ := strings.Cut(deployment.Spec.Template.Spec.Containers[0].Image, "@")
		resourceVersion, err := strconv.Atoi(deployment.ResourceVersion)
		if err != nil {
			return err
		}
		s.addRevision(revision{resourceVersion: resourceVersion, tag: name[strings.LastIndex(name, ":")+1:], pin: pin, write: write})
	}
	return nil
}
