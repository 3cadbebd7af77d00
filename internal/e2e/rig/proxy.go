package rig

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"

	"k8s.io/client-go/rest"
)

// ReverseProxy forwards requests to an API server, with the given credentials.
func ReverseProxy(config *rest.Config) (*httputil.ReverseProxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ErrorLog = log.New(io.Discard, "", 0) // connections are cut on purpose
	proxy.Transport, err = rest.TransportFor(config)
	return proxy, err
}

// WriteKubeconfig writes a kubeconfig for a server that needs no credentials. Its context is "sandbox".
func WriteKubeconfig(path, server string) error {
	const config = "{current-context: sandbox, contexts: [{name: sandbox, context: {cluster: c}}], " +
		"clusters: [{name: c, cluster: {server: %q}}]}"
	return os.WriteFile(path, fmt.Appendf(nil, config, server), 0o600)
}
