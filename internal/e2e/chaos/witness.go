package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// refreshWrite matches the path of a write to a workload or its pod: the resource, the object, and the workload.
var refreshWrite = regexp.MustCompile(`/namespaces/chaos/(deployments|pods)/(((?:rollout|pin|evict|delete)\d)[^/]*)(/eviction)?$`)

// expiryEviction matches the path of an expired pod's eviction: the pod, and its workload.
var expiryEviction = regexp.MustCompile(`/namespaces/chaos/pods/((expiring-\d+)-[^/]*)/eviction$`)

// witness sees what the audit log cannot show of a refresh: whether its writes are conditional, and how many replicas
// were ready at an eviction. To learn the former, it changes every third target just before the write arrives.
func (p *proxy) witness(apiServer http.Handler) http.Handler {
	writes := map[string]*atomic.Int32{http.MethodPatch: {}, http.MethodPost: {}, http.MethodDelete: {}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var wrong error
		refresh, expiry := refreshWrite.FindStringSubmatch(r.URL.Path), expiryEviction.FindStringSubmatch(r.URL.Path)
		switch {
		case expiry != nil:
			wrong = p.checkSiblings(r.Context(), expiry[2], expiry[1])
		case refresh == nil || writes[r.Method] == nil:
			apiServer.ServeHTTP(w, r)
			return
		default:
			if n := writes[r.Method].Add(1); n%3 == 1 && p.nudge(r.Context(), refresh[1], refresh[2], n) == nil {
				wrong = harmf("wrong write: a %s of %s went through, though it had just changed", r.Method, refresh[2])
			} else if refresh[4] != "" {
				wrong = p.checkSiblings(r.Context(), refresh[3], refresh[2])
			}
		}
		answer := httptest.NewRecorder()
		if apiServer.ServeHTTP(answer, r); answer.Code < http.StatusMultipleChoices && wrong != nil {
			p.mu.Lock()
			p.harm = cmp.Or(p.harm, wrong)
			p.mu.Unlock()
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // the worker may have been killed
	})
}

// nudge changes a label, which starts no rollout. It fails for an object that is on its way out.
func (p *proxy) nudge(ctx context.Context, resource, name string, serial int32) error {
	kind := rig.ResourceOf("v1", "Pod")
	if resource == "deployments" {
		kind = rig.ResourceOf("apps/v1", "Deployment")
	}
	object, err := p.cluster.Dynamic.Resource(kind).Namespace(namespace).Patch(ctx, name, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata": {"labels": {"nudged": "%d"}}}`, serial), metav1.PatchOptions{})
	if err == nil && object.GetDeletionTimestamp() != nil {
		return errors.New("it is terminating")
	}
	return err
}

// checkSiblings returns the harm that evicting a pod now would do, if any.
func (p *proxy) checkSiblings(ctx context.Context, workload, name string) error {
	if p.isLastReady(ctx, workload, name) {
		return harmf("wrong write: %s was evicted while another replica was not ready", name)
	}
	return nil
}

// isLastReady reports whether a pod is the only ready one of a workload that wants more.
func (p *proxy) isLastReady(ctx context.Context, workload, name string) bool {
	deployment, err := p.cluster.Client.AppsV1().Deployments(namespace).Get(ctx, workload, metav1.GetOptions{})
	pods, unlisted := rig.App{Namespace: namespace, Name: workload}.Pods(ctx, p.cluster.Client)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !rig.IsReady(&pod) })
	return err == nil && unlisted == nil && *deployment.Spec.Replicas > 1 && len(pods) == 1 && pods[0].Name == name
}

func (p *proxy) witnessed() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.harm
}
