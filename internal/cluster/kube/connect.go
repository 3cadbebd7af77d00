// Package kube connects to clusters and reads from them. Changes to users' objects go through package gate.
//
// An object or a kind counts as gone only when a healthy API server says so, and a list counts only if it arrived whole. An
// error never quotes the body of an answer. Unless the connection is patient, a throttled call waits briefly at most, and its
// error says how long the API server asked for.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/trace"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-dev/sexton/internal/telemetry"
	"github.com/sexton-dev/sexton/internal/version"
)

// FieldManager owns the fields that Sexton writes.
const FieldManager = "sexton"

// patientRetries is how often client-go repeats a throttled call by default.
const patientRetries = 10

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Options say which cluster to connect to, as kubectl's flags do.
type Options struct {
	// Name defaults to the context's name, or to "local" in a pod.
	Name                string
	Kubeconfig, Context string
	// OwnNamespace defaults to the pod's namespace.
	OwnNamespace string
	// Lease is NAMESPACE/NAME, and defaults to DefaultLease.
	Lease string
	// Patient has a call wait and try again when the API server asks for that, as kubectl does.
	Patient bool
}

// Cluster is a connection to one cluster.
type Cluster struct {
	Name, Host string
	// Named is set if the name was given, and is not a default.
	Named        bool
	OwnNamespace string
	// Namespace is the context's default namespace.
	Namespace string
	Lease     LeaseName

	// core and apps decode into the types of k8s.io/api, from protobuf. untyped speaks JSON, for every other kind.
	core, apps, untyped *rest.RESTClient
	scheme              *runtime.Scheme
	// retries is how often client-go itself repeats a throttled call.
	retries    int
	discovered discovered
	clock      clock
}

// Connect loads the credentials. It does not contact the cluster, so one that is down delays nothing.
func Connect(options Options) (*Cluster, error) {
	cluster, config, err := load(options)
	if err != nil {
		return nil, err
	}
	if options.Patient {
		cluster.retries = patientRetries
	}
	if cluster.Lease, err = ParseLeaseName(cmp.Or(options.Lease, DefaultLease)); err != nil {
		return nil, err
	}
	config.UserAgent = "sexton/" + version.String()
	config.QPS = -1 // The API server's Priority and Fairness sets the pace.
	config.WarningHandler = rest.NoWarnings{}
	config.AuthConfigPersister = lenientPersister{config.AuthConfigPersister}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return otelhttp.NewTransport(clockTransport{retryAfterTransport{next}, &cluster.clock},
			otelhttp.WithFilter(isTraced),
			otelhttp.WithSpanNameFormatter(func(_ string, r *http.Request) string { return "kubernetes " + r.Method }))
	})
	if err := cluster.openClients(config); err != nil {
		return nil, fmt.Errorf("cluster %s: %w", cluster.Name, err)
	}
	return cluster, nil
}

// isTraced reports whether a call is to have a span: it is part of an action, and spans are exported.
func isTraced(r *http.Request) bool {
	return telemetry.IsExporting() && trace.SpanContextFromContext(r.Context()).IsValid()
}

func load(options Options) (*Cluster, *rest.Config, error) {
	sources := clientcmd.NewDefaultClientConfigLoadingRules()
	sources.ExplicitPath = options.Kubeconfig
	sources.MigrationRules = nil // A migration would write to the user's home directory.
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(sources, &clientcmd.ConfigOverrides{CurrentContext: options.Context})
	config, err := loader.ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, nil, fmt.Errorf("no kubeconfig with a current context at %s; pass --kubeconfig or --context",
			strings.Join(sources.GetLoadingPrecedence(), " or "))
	case options.Kubeconfig != "" && errors.Is(err, fs.ErrNotExist):
		return nil, nil, fmt.Errorf("the kubeconfig %s does not exist", options.Kubeconfig)
	case err != nil:
		return nil, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	cluster := &Cluster{Host: config.Host, Named: options.Name != "", OwnNamespace: options.OwnNamespace}
	cluster.Name = cmp.Or(options.Name, options.Context, raw.CurrentContext, "local")
	if cluster.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, nil, fmt.Errorf("kubeconfig: %w", err)
	}
	inPod := len(raw.Contexts) == 0
	if inPod && cluster.OwnNamespace == "" {
		namespace, err := os.ReadFile(podNamespaceFile)
		if err != nil {
			return nil, nil, fmt.Errorf("finding Sexton's own namespace (or pass --own-namespace): %w", err)
		}
		cluster.OwnNamespace = strings.TrimSpace(string(namespace))
	}
	return cluster, config, nil
}

func (c *Cluster) openClients(config *rest.Config) error {
	c.scheme = runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(c.scheme), appsv1.AddToScheme(c.scheme)); err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	open := func(path string, group schema.GroupVersion) (*rest.RESTClient, error) {
		typed := rest.CopyConfig(config)
		typed.APIPath, typed.GroupVersion = path, &group
		typed.NegotiatedSerializer = serializer.NewCodecFactory(c.scheme).WithoutConversion()
		typed.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
		return rest.RESTClientForConfigAndClient(typed, client)
	}
	if c.core, err = open("/api", corev1.SchemeGroupVersion); err != nil {
		return err
	}
	if c.apps, err = open("/apis", appsv1.SchemeGroupVersion); err != nil {
		return err
	}
	c.untyped, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), client)
	return err
}
