package facts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// referenceList collects the references of one object, as the keys of package usage.
type referenceList struct {
	// namespace is that of the object.
	namespace string
	// only, if set, is the key of the one kind whose references are wanted.
	only  string
	found []string
}

// add notes a reference to an object in the same namespace.
func (l *referenceList) add(kind, name string) { l.addIn(l.namespace, kind, name) }

func (l *referenceList) addIn(namespace, kind, name string) {
	if name != "" { // Kubernetes does not check every name in a reference, so it may be any text.
		l.addKey(kind, usage.Key(kind, namespace, strings.ToValidUTF8(fmt.Sprintf("%.253s", name), "?")))
	}
}

func (l *referenceList) addKey(kind, key string) {
	if l.only == "" || l.only == kind {
		l.found = append(l.found, key)
	}
}

func (l *referenceList) sorted() []string {
	slices.Sort(l.found)
	return slices.Compact(l.found)
}

// referencesField returns an object's references to the objects of one kind, given by its key, or nil if it has none.
// If it is of that kind itself, the field also says what it is there for, and has the selector of a Service.
func referencesField(to string, kind kinds.Kind, object runtime.Object, metadata metav1.Object) *pb.Field {
	list := referenceList{namespace: metadata.GetNamespace(), only: to}
	field := &pb.Field{}
	if kind.Key() == to {
		field.Text, field.Selector = purposeOf(kind, object, metadata)
		if field.GetText() != "" {
			list.add(to, metadata.GetName())
		}
	}
	// What owns another object is in use, since its delete would take that along.
	for _, owner := range metadata.GetOwnerReferences() {
		if owner.APIVersion == "v1" && owner.Kind == kinds.Namespace {
			list.addIn("", owner.Kind, owner.Name)
		} else if owner.APIVersion == "v1" {
			list.add(owner.Kind, owner.Name)
		}
	}
	if to == kinds.Namespace {
		list.addIn("", kinds.Namespace, metadata.GetNamespace())
	} else if err := list.addByKind(kind, object, metadata.GetName()); err != nil {
		return unknownReferences(kind, metadata.GetNamespace())
	}
	field.References = list.sorted()
	if len(field.GetReferences()) == 0 && field.GetSelector() == "" {
		return nil
	}
	return field
}

// unknownReferences stands for those of an object that is malformed or too large.
func unknownReferences(kind kinds.Kind, namespace string) *pb.Field {
	if usage.RefersAcrossNamespaces(kind) {
		namespace = ""
	}
	return &pb.Field{References: []string{usage.UnknownKey(namespace)}}
}

func (l *referenceList) addByKind(kind kinds.Kind, object runtime.Object, name string) error {
	switch kind {
	case usage.ServiceAccount:
		return readAs(object, l.addServiceAccount)
	case usage.Ingress:
		return readAs(object, l.addIngress)
	case usage.RoleBinding, usage.ClusterRoleBinding: // Both have the same subjects.
		return readAs(object, l.addBinding)
	case kinds.ClaimKind:
		return readAs(object, func(claim *corev1.PersistentVolumeClaim) { l.addClaimSpec(&claim.Spec) })
	default:
		return l.addWorkload(kind, object, name)
	}
}

// readAs calls read with an object as the type T, which it may have already.
func readAs[T any](object runtime.Object, read func(*T)) error {
	typed, err := kinds.As[T](object)
	if err == nil {
		read(typed)
	}
	return err
}

func (l *referenceList) addServiceAccount(account *corev1.ServiceAccount) {
	for _, secret := range account.Secrets {
		l.add(kinds.Secret, secret.Name)
	}
	for _, secret := range account.ImagePullSecrets {
		l.add(kinds.Secret, secret.Name)
	}
}

func (l *referenceList) addIngress(ingress *networkingv1.Ingress) {
	addBackend := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			l.add(kinds.Service, backend.Service.Name)
		}
	}
	for _, tls := range ingress.Spec.TLS {
		l.add(kinds.Secret, tls.SecretName)
	}
	addBackend(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				addBackend(&path.Backend)
			}
		}
	}
}

func (l *referenceList) addBinding(binding *rbacv1.RoleBinding) {
	for _, subject := range binding.Subjects {
		account, isAccountsUser := strings.CutPrefix(subject.Name, "system:serviceaccount:")
		switch {
		case subject.Kind == rbacv1.ServiceAccountKind:
			l.addIn(clip(cmp.Or(subject.Namespace, l.namespace)), kinds.ServiceAccount, subject.Name)
		case subject.Kind == rbacv1.UserKind && isAccountsUser:
			namespace, name, _ := strings.Cut(account, ":")
			l.addIn(clip(namespace), kinds.ServiceAccount, name)
		}
	}
}

// addClaimSpec notes the claim that another is cloned from.
func (l *referenceList) addClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	if source := spec.DataSource; source != nil {
		l.add(source.Kind, source.Name)
	}
	if source := spec.DataSourceRef; source != nil && source.Namespace == nil {
		l.add(source.Kind, source.Name)
	}
}

// revisionField returns the generation of a workload, and when it was last edited. It returns nil for what a workload has
// made, since a new pod or a CronJob's next Job shows no activity of a person. A pod of a custom resource does count, as
// it may be the only sign of a pipeline's run or a new database.
func revisionField(fact *pb.Object, metadata metav1.Object) *pb.Field {
	isMadeByWorkload := slices.ContainsFunc(usage.Workloads, func(kind kinds.Kind) bool {
		return kind.Key() == kinds.KeyOf(fact.GetController())
	})
	if isMadeByWorkload {
		return nil
	}
	return &pb.Field{
		Text:       strconv.FormatInt(metadata.GetGeneration(), 10),
		Time:       timestamppb.New(LastEdit(metadata)),
		References: []string{usage.WorkloadsKey(metadata.GetNamespace())},
	}
}
