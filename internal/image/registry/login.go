package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/utils/lru"

	"github.com/sexton-dev/sexton/internal/image/cloud"
	"github.com/sexton-dev/sexton/internal/support/coalesce"
)

const (
	// LoginTimeout is the longest that a credential helper or a cloud may take. It does not count against Timeout.
	LoginTimeout = 10 * time.Second
	// tokenMargin is how long before its expiry a cloud's token is no longer used for a new session.
	tokenMargin = 5 * time.Minute
)

// login is one credential. The zero value is none.
type login struct {
	config authn.AuthConfig
	// source says in messages where it is from.
	source string
}

// fingerprint tells logins apart in memory, so that a changed one gets a session of its own.
func (l login) fingerprint() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", l.config.Username, l.config.Password))
	return string(sum[:])
}

// ownLogins finds Sexton's own credentials.
type ownLogins struct {
	clouds []cloud.Cloud
	// tokens holds what the clouds have given, by host.
	tokens  *lru.Cache
	calls   coalesce.Reads[login]
	timeout time.Duration
}

var errSlowLogin = errors.New("did not answer in time")

// get returns the login that Docker's configuration has for a repository, or else that of its cloud, or else none. A cloud's
// token goes only to a host that is sure to be asked over TLS.
func (o *ownLogins) get(ctx context.Context, host string, repository name.Repository, hasTLS bool) (login, error) {
	found, err := o.fromDocker(ctx, repository)
	if err != nil || found.source != "" || !hasTLS {
		return found, err
	}
	for _, provider := range o.clouds {
		if provider.Serves(host) {
			return o.fromCloud(ctx, provider, host)
		}
	}
	return login{}, nil
}

// once bounds a slow call, and shares it among the look-ups that need the same meanwhile.
func (o *ownLogins) once(ctx context.Context, source, host string, call func(context.Context) (login, error)) (login, error) {
	return o.calls.Join(source+" "+host, func() (login, error) {
		// Others may be waiting for the result, so the first caller does not take it with them if they leave.
		found, err := within(context.WithoutCancel(ctx), o.timeout, call)
		if errors.Is(err, context.DeadlineExceeded) {
			return login{}, fmt.Errorf("%s %w, which is %s; see what it waits for", source, errSlowLogin, o.timeout)
		}
		return found, err
	})
}

func (o *ownLogins) fromCloud(ctx context.Context, provider cloud.Cloud, host string) (login, error) {
	source := "the workload identity for " + provider.Name
	return o.once(ctx, source, host, func(ctx context.Context) (login, error) {
		known, _ := o.tokens.Get(host)
		token, _ := known.(cloud.Token)
		if time.Until(token.Expires) < tokenMargin {
			var err error
			if token, err = provider.LogIn(ctx, host); err != nil {
				return login{}, fmt.Errorf("%s gave no login to %s: %w", source, host, err)
			}
			o.tokens.Add(host, token)
		}
		return login{config: authn.AuthConfig{Username: token.User, Password: token.Password}, source: source}, nil
	})
}

var errDockerConfig = errors.New("the config.json in DOCKER_CONFIG cannot be read; correct it, and any login in it that is not base64")

// fromDocker runs a credential helper itself, since the library would hold a lock for all hosts meanwhile, and never end one
// that hangs.
func (o *ownLogins) fromDocker(ctx context.Context, repository name.Repository) (login, error) {
	if helper, server := helperFor(repository); helper != "" {
		program := "docker-credential-" + helper
		return o.once(ctx, program, server, func(ctx context.Context) (login, error) { return fromHelper(ctx, program, server) })
	}
	const source = "the login in DOCKER_CONFIG"
	return o.once(ctx, source, repository.Name(), func(ctx context.Context) (login, error) {
		authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
		if err != nil {
			return login{}, errDockerConfig
		}
		found, err := authn.Authorization(ctx, authenticator)
		if err != nil || *found == (authn.AuthConfig{}) {
			return login{}, err
		}
		return login{config: *found, source: source}, nil
	})
}

// helperFor returns the name of a repository's credential helper, or "", and what to ask that for.
func helperFor(repository name.Repository) (helper, server string) {
	file, err := config.Load(os.Getenv("DOCKER_CONFIG"))
	// The library knows whether an error matters, which it does not for a user without a home. Docker lets the variable go
	// before any helper.
	if err != nil || os.Getenv("DOCKER_AUTH_CONFIG") != "" {
		return "", ""
	}
	server = repository.RegistryStr()
	if server == name.DefaultRegistry {
		server = authn.DefaultAuthKey
	}
	for _, key := range []string{repository.Name(), server} {
		if helper, named := file.CredentialHelpers[key]; named {
			return helper, key
		}
	}
	return file.CredentialsStore, server
}

// fromHelper never passes on what the helper has printed, which may be a credential.
func fromHelper(ctx context.Context, program, server string) (login, error) {
	if _, err := exec.LookPath(program); err != nil {
		return login{}, fmt.Errorf("%s is not on Sexton's PATH; mount it with the chart's registries.helpers, "+
			"or use --pull-secrets or --cloud-credentials", program)
	}
	found, err := client.Get(func(args ...string) client.Program {
		command := exec.CommandContext(ctx, program, args...)
		command.WaitDelay = time.Second // A child of the helper may keep its output open.
		return helperRun{command}
	}, server)
	switch {
	case credentials.IsErrCredentialsNotFound(err):
		return login{}, nil
	case err != nil:
		return login{}, fmt.Errorf("%s failed; run `echo %s | %[1]s get` with the same environment to see why", program, server)
	case found.Username == "<token>": // This is the helpers' way to say that the secret is an identity token.
		return login{config: authn.AuthConfig{IdentityToken: found.Secret}, source: "the login from " + program}, nil
	case cmp.Or(found.Username, found.Secret) == "":
		return login{}, nil
	default:
		return login{config: authn.AuthConfig{Username: found.Username, Password: found.Secret}, source: "the login from " + program}, nil
	}
}

// helperRun is a client.Program that ends with its context.
type helperRun struct{ *exec.Cmd }

func (h helperRun) Input(in io.Reader) { h.Stdin = in }
