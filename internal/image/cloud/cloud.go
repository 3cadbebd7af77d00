// Package cloud logs in to the registries of three clouds with the workload identity of Sexton's pod, through each cloud's
// own library.
//
// Whoever can opt a workload in chooses the registry's host. So a cloud serves only hosts that it runs itself, and nothing is
// asked of it until such a host is looked up. No error quotes what a cloud has sent, which may echo a token.
package cloud

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Token is a login to a registry.
type Token struct {
	User, Password string
	Expires        time.Time
}

// Cloud is one source of logins.
type Cloud struct {
	// Name is as in --cloud-credentials.
	Name string
	// Client makes all of the cloud's requests. If it is nil, each library uses its own.
	Client *http.Client

	serves func(host string) bool
	logIn  func(ctx context.Context, client *http.Client, host string) (Token, error)
	// wayOut says what to check if a login fails.
	wayOut string
}

var all = []Cloud{{
	Name: "ecr", serves: isECR, logIn: logInToECR,
	wayOut: "check that Sexton's ServiceAccount has an IAM role, and that the role may call ecr:GetAuthorizationToken",
}, {
	Name: "gar", serves: garHost.MatchString, logIn: logInToGAR,
	wayOut: "check that Workload Identity is on for Sexton's nodes, or that GOOGLE_APPLICATION_CREDENTIALS names a valid file",
}, {
	Name: "acr", serves: acrHost.MatchString, logIn: logInToACR,
	wayOut: "check the label azure.workload.identity/use on Sexton's pods, its ServiceAccount's client id, and the federated credential",
}}

// Names lists the clouds.
func Names() (names []string) {
	for _, cloud := range all {
		names = append(names, cloud.Name)
	}
	return names
}

// Named returns the clouds that have some names. Space around a name is ignored.
func Named(names ...string) (clouds []Cloud, err error) {
	for _, name := range names {
		i := slices.Index(Names(), strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("takes %s, and not %.40q", strings.Join(Names(), ", "), name)
		}
		clouds = append(clouds, all[i])
	}
	return clouds, nil
}

// Serves reports whether a host is one of the cloud's registries.
func (c Cloud) Serves(host string) bool { return c.serves(plainHost(host)) }

// LogIn returns a login to one of the cloud's registries. Its error ends with the way out.
func (c Cloud) LogIn(ctx context.Context, host string) (Token, error) {
	if !c.Serves(host) {
		return Token{}, fmt.Errorf("%s is no registry of %s", host, c.Name)
	}
	token, err := c.logIn(ctx, c.Client, plainHost(host))
	if err != nil {
		return Token{}, fmt.Errorf("%w; %s", err, c.wayOut)
	}
	return token, nil
}

func plainHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ":443") }

// errorCode matches a code such as AccessDeniedException. That is all that is passed on of a cloud's answer.
var errorCode = regexp.MustCompile(`^[A-Za-z_]{1,40}$`)

// refusal says that a cloud's service has refused a request. The code may be empty.
func refusal(service string, status int, code string) error {
	if errorCode.MatchString(code) {
		return fmt.Errorf("%s answered %d %s", service, status, code)
	}
	return fmt.Errorf("%s answered %d %s", service, status, http.StatusText(status))
}
