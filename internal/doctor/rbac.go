package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// grantee is who gets a role, and where. An empty namespace means everywhere.
type grantee struct {
	service, user, namespace string
}

// RBAC returns the roles and bindings that give the services of one cluster what they lack, as YAML.
func RBAC(findings []*pb.Finding) (string, error) {
	grants := grantsFor(findings)
	grantees := slices.SortedFunc(maps.Keys(grants), func(a, b grantee) int {
		return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.namespace, b.namespace))
	})
	var text strings.Builder
	for _, to := range grantees {
		for _, object := range to.objects(grants[to]) {
			document, err := yaml.Marshal(object)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&text, "---\n%s", document)
		}
	}
	return text.String(), nil
}

// grantsFor returns the rules that give each grantee the rights that some findings say are missing, each rule once.
func grantsFor(findings []*pb.Finding) map[grantee][]rbacv1.PolicyRule {
	grants := map[grantee][]rbacv1.PolicyRule{}
	for _, finding := range findings {
		for _, right := range finding.GetMissing() {
			rule := rbacv1.PolicyRule{
				Verbs:         right.GetVerbs(),
				APIGroups:     []string{groupOf(right)},
				Resources:     []string{strings.TrimSuffix(right.GetResource()+"/"+right.GetSubresource(), "/")},
				ResourceNames: strings.Fields(right.GetName()),
			}
			namespaces := right.GetNamespaces()
			if len(namespaces) == 0 {
				namespaces = []string{""}
			}
			for _, namespace := range namespaces {
				to := grantee{service: finding.GetSubject(), user: finding.GetUser(), namespace: namespace}
				if !slices.ContainsFunc(grants[to], func(other rbacv1.PolicyRule) bool { return reflect.DeepEqual(other, rule) }) {
					grants[to] = append(grants[to], rule)
				}
			}
		}
	}
	return grants
}

// objects returns a role and its binding. They are named after their contents, so that applying them takes away nothing that
// an earlier pair gave.
func (g grantee) objects(rules []rbacv1.PolicyRule) []metav1.Object {
	kind := "Role"
	if g.namespace == "" {
		kind = "ClusterRole"
	}
	subject := rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: g.user}
	if account, is := strings.CutPrefix(g.user, "system:serviceaccount:"); is {
		subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind}
		subject.Namespace, subject.Name, _ = strings.Cut(account, ":")
	}
	meta := metav1.ObjectMeta{
		Namespace: g.namespace,
		Name:      "sexton-" + g.service + "-" + ledger.ID(g.user, fmt.Sprint(rules))[:8],
		Labels:    map[string]string{"app.kubernetes.io/managed-by": "sexton-doctor"},
	}
	version := rbacv1.SchemeGroupVersion.String()
	return []metav1.Object{
		&rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind}, ObjectMeta: meta, Rules: rules},
		&rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind + "Binding"}, ObjectMeta: meta,
			Subjects: []rbacv1.Subject{subject}, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name},
		},
	}
}
