package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// Each problem names its cause and then the way out. Its words are the same for as long as its cause lasts, since a
// change of them is written to the state.

const checkNetwork = "check its address, and that Sexton's network or HTTPS_PROXY leads there"

// explain returns an error that quotes nothing that the registry sent. The source is that of the login, or empty if there was
// none. After a timeout it also starts to leave the host alone.
func (c *Client) explain(host, source string, err error) error {
	// This comes first, since a private address is then tried without TLS, which its server refuses with a status.
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return explainCertificate(host, untrusted.Err)
	}
	if saysMissing(err) {
		return missingError{explainStatus(host, source, http.StatusNotFound)}
	}
	if refusal, answered := errors.AsType[*transport.Error](err); answered {
		return explainStatus(host, source, refusal.StatusCode)
	}
	if flaw, ok := errors.AsType[listError](err); ok {
		return fmt.Errorf("the list of tags at %s %w", host, flaw)
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	if errors.Is(err, context.DeadlineExceeded) || isNetErr && netErr.Timeout() {
		err = fmt.Errorf("%s did not answer within %s; %s", host, Timeout, checkNetwork)
		c.backoffs.start(c.key(host), silentBackoff, err)
		return err
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("%s cannot be reached: its name does not resolve; %s", host, checkNetwork)
	}
	if errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, &tls.RecordHeaderError{}) {
		return fmt.Errorf("%s has no TLS; name it in --plain-http-registries", host)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%s cannot be reached: %w; %s", host, errno, checkNetwork)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%s cannot be reached: %w; %s", host, failure.Err, checkNetwork)
	}
	return fmt.Errorf("%s did not answer as a registry does; check the image's name, and any proxy in between", host)
}

// missingError is the problem that a registry has no such tag or repository.
type missingError struct{ error }

// tagOrList matches the paths at which a 404 means that. At any other it may be a proxy's, or a token service's.
var tagOrList = regexp.MustCompile(`/manifests/[^/:]+$|` + listPath + `$`)

func saysMissing(err error) bool {
	refusal, answered := errors.AsType[*transport.Error](err)
	isNotFound := answered && refusal.StatusCode == http.StatusNotFound
	return isNotFound && refusal.Request != nil && tagOrList.MatchString(refusal.Request.URL.Path)
}

func isDenial(err error) bool {
	refusal, answered := errors.AsType[*transport.Error](err)
	return answered && denies(refusal.StatusCode)
}

func denies(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

func explainStatus(host, source string, status int) error {
	answer := fmt.Sprintf("%s answered %d %s", host, status, http.StatusText(status))
	switch {
	case status == http.StatusTooManyRequests:
		return throttled(host)
	case denies(status) && source == "":
		return fmt.Errorf("%s, and Sexton has no login for it; that takes imagePullSecrets under --pull-secrets, --cloud-credentials "+
			"or DOCKER_CONFIG", answer)
	case denies(status):
		return fmt.Errorf("%s to %s; renew that login, or let it pull from this repository", answer, source)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s; check that the image exists, and that Sexton has a login that may see it", answer)
	default:
		return fmt.Errorf("%s; see the registry's own status or log", answer)
	}
}

func explainCertificate(host string, err error) error {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("%s has a TLS certificate for another name; correct the certificate, or the image's host", host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("%s has a TLS certificate that has expired or is not yet valid; renew it", host)
	}
	return fmt.Errorf("%s has a TLS certificate that is not trusted; give Sexton its CA in SSL_CERT_FILE or registries.caConfigMap", host)
}
