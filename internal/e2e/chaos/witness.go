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

// refreshWrite matches the path of a write to a workload or its pod: the namespace, the resource, the object, and the workload.
var refreshWrite = regexp.MustCompile(
	`/namespaces/(\w+)/(deployments|pods)/(((?:rollout|pin|evict|delete|staging|production)\d)[^/]*)(/eviction)?$`)

// expiryEviction matches the path of an expired pod's eviction: the pod, and its workload.
var expiryEviction = regexp.MustCompile(`/namespaces/chaos/pods/((expiring-\d+)-[^/]*)/eviction$`)

// witness sees what the audit log cannot show of a refresh: whether its writes are conditional, and how many replicas
// were ready at an eviction. To learn the former, it changes every third target just before the write arrives.
func (p *proxy) witness(apiServer http.Handler) http.Handler {
	writesByMethod := map[string]*atomic.Int32{http.MethodPatch: {}, http.MethodPost: {}, http.MethodDelete: {}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if match := expiryEviction.FindStringSubmatch(r.URL.Path); match != nil {
			pod, workload := match[1], match[2]
			p.forward(apiServer, w, r, p.checkSiblings(r.Context(), workload, pod))
			return
		}
		match := refreshWrite.FindStringSubmatch(r.URL.Path)
		writes := writesByMethod[r.Method]
		if match == nil || writes == nil {
			apiServer.ServeHTTP(w, r)
			return
		}
		p.forward(apiServer, w, r, p.checkRefresh(r, match, writes.Add(1)))
	})
}

// checkRefresh returns the harm that a refresh's write would do if it went through. match is of refreshWrite, and serial
// counts the writes that have had the same method.
func (p *proxy) checkRefresh(r *http.Request, match []string, serial int32) error {
	namespace, resource := match[1], match[2]
	name, workload := match[3], match[4]
	if serial%3 == 1 && p.relabel(r.Context(), namespace, resource, name, serial) == nil {
		return harmf("wrong write: a %s of %s went through, though it had just changed", r.Method, name)
	}
	if isEviction := match[5] != ""; isEviction {
		return p.checkSiblings(r.Context(), workload, name)
	}
	return nil
}

// forward passes a write on. If the API server accepts it, the proxy records the given harm, which may be nil.
func (p *proxy) forward(apiServer http.Handler, w http.ResponseWriter, r *http.Request, harmIfAccepted error) {
	answer := httptest.NewRecorder()
	apiServer.ServeHTTP(answer, r)
	if answer.Code < http.StatusMultipleChoices && harmIfAccepted != nil {
		p.mu.Lock()
		p.harm = cmp.Or(p.harm, harmIfAccepted)
		p.mu.Unlock()
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The worker may have been killed.
}

// relabel changes a label, which starts no rollout. It fails for an object that is on its way out.
func (p *proxy) relabel(ctx context.Context, namespace, resource, name string, serial int32) error {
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
	pods, listErr := rig.App{Namespace: namespace, Name: workload}.Pods(ctx, p.cluster.Client)
	if err != nil || listErr != nil {
		return false
	}
	ready := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !rig.IsReady(&pod) })
	return *deployment.Spec.Replicas > 1 && len(ready) == 1 && ready[0].Name == name
}

// witnessed returns the first harm that the proxy has seen, or nil.

func (p *proxy) witnessed() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.harm
}
