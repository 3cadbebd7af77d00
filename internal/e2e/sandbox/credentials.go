package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// All of these users may do anything. They differ so that the audit log shows
// who made a write.
const (
	adminUser             = "admin"
	controllerManagerUser = "system:kube-controller-manager"
	schedulerUser         = "system:kube-scheduler"
	simulatedNodeUser     = "system:node:" + simulatedNodeName
)

const (
	contextName     = "sandbox"
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	signingKeyFile  = "service-accounts.key"
	tokensFile      = "tokens.csv"
)

// credentials are made afresh for each cluster.
type credentials struct {
	certificates []byte            // the serving certificate, then its authority
	tokens       map[string]string // by user
}

func (c *Cluster) createCredentials() error {
	certificates, servingKey, err := cert.GenerateSelfSignedCertKey(c.address.String(),
		[]net.IP{net.ParseIP(apiServiceIP)}, []string{"kubernetes.default.svc"})
	if err != nil {
		return fmt.Errorf("create the serving certificate: %w", err)
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return fmt.Errorf("create the service account key: %w", err)
	}

	c.credentials = credentials{certificates: certificates, tokens: map[string]string{}}
	var tokens []byte
	for _, user := range []string{adminUser, controllerManagerUser, schedulerUser, simulatedNodeUser} {
		token := rand.Text()
		c.credentials.tokens[user] = token
		tokens = fmt.Appendf(tokens, "%s,%s,%s,system:masters\n", token, user, user)
	}
	return errors.Join(
		c.writeFile(servingCertFile, certificates),
		c.writeFile(servingKeyFile, servingKey),
		c.writeFile(signingKeyFile, signingKey),
		c.writeFile(tokensFile, tokens),
	)
}

// connectAsAdmin fills Config, Client and the file at Kubeconfig.
func (c *Cluster) connectAsAdmin() (err error) {
	c.Config = c.restConfig(adminUser, "sandbox-admin")
	c.Config.WarningHandler = rest.NoWarnings{}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	return c.writeKubeconfig(c.Kubeconfig, adminUser, "")
}

// restConfig returns a user's configuration. It takes a user agent because the default is the
// running program's name, which could be mistaken for Sexton's in the audit log.
func (c *Cluster) restConfig(user, userAgent string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.endpoint(),
		BearerToken:     c.credentials.tokens[user],
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.certificates},
		UserAgent:       userAgent,
		QPS:             -1, // no limit
		Proxy:           noProxy,
	}
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

// KubeconfigAs writes a kubeconfig that acts as user, who has no rights but
// those that RBAC grants, and returns its path. Its context is "sandbox". A
// service account's user is "system:serviceaccount:NAMESPACE:NAME".
func (c *Cluster) KubeconfigAs(user string) (path string, err error) {
	if user == "" {
		return "", errors.New("a kubeconfig needs a user to act as")
	}
	file, err := os.CreateTemp(c.Dir, "user-*.kubeconfig")
	if err != nil {
		return "", err
	}
	if err := errors.Join(file.Close(), c.writeKubeconfig(file.Name(), adminUser, user)); err != nil {
		return "", err
	}
	return file.Name(), nil
}

func (c *Cluster) writeKubeconfig(path, user, impersonate string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			contextName: {Server: "https://" + c.endpoint(), CertificateAuthorityData: c.credentials.certificates},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			contextName: {Token: c.credentials.tokens[user], Impersonate: impersonate},
		},
		Contexts: map[string]*clientcmdapi.Context{
			contextName: {Cluster: contextName, AuthInfo: contextName},
		},
		CurrentContext: contextName,
	}, path)
}
