package main

import (
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/cloud"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/services/gateway"
)

// check returns a usage error for the first flag that is wrong, or that does not go with another.
func (s *settings) check() error {
	checks := []func() error{
		s.checkLease, s.checkCompat, s.checkRegistries, s.checkHTTP, s.checkServices, s.checkNotifier, s.checkStore, s.checkLogin,
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (s *settings) checkLease() error {
	if _, err := kube.ParseLeaseName(s.kube.Lease); err != nil {
		return cli.Usagef("--lease: %w", err)
	}
	return nil
}

// checkCompat also trims the space around each tool's name.
func (s *settings) checkCompat() error {
	for i, tool := range s.compat {
		tool = strings.TrimSpace(tool)
		if !slices.Contains(compat.Tools, tool) {
			return cli.Usagef("--compat takes %s, and not %.40q", strings.Join(compat.Tools, ", "), tool)
		}
		s.compat[i] = tool
	}
	return nil
}

// checkRegistries also finds the clouds by their names.
func (s *settings) checkRegistries() (err error) {
	if s.clouds, err = cloud.Named(s.cloudNames...); err != nil {
		return cli.Usagef("--cloud-credentials %w", err)
	}
	if !s.lookUps && (s.pullSecrets || len(s.clouds) > 0) {
		return cli.Usagef("--pull-secrets and --cloud-credentials have no use with --registry-lookups=false")
	}
	return nil
}

func (s *settings) checkHTTP() error {
	if _, _, err := net.SplitHostPort(s.listen); err != nil {
		return cli.Usagef("--listen takes a host and a port, such as 127.0.0.1:7398")
	}
	hasToken := s.token != "" || s.tokensFile != ""
	if s.runs(services.Gateway) && !hasToken && !gateway.IsLoopback(s.listen) {
		return cli.Usagef("--listen %s is not a loopback address, so the API needs a token: set SEXTON_TOKEN or pass --tokens-file",
			s.listen)
	}
	if (s.tlsCert == "") != (s.tlsKey == "") {
		return cli.Usagef("--tls-cert and --tls-key go together")
	}
	return nil
}

func (s *settings) checkServices() error {
	isTraceURL := strings.HasPrefix(s.traceURL, "http") && strings.Contains(s.traceURL, "{traceId}")
	takesDockerEvents := s.runs(services.Gateway) && s.dockerEvents
	switch {
	case s.traceURL != "" && !isTraceURL:
		return cli.Usagef("--trace-url must be an http or https URL with {traceId} in it")
	case s.hashKey != "" && len(s.hashKey) < minHashKey:
		return cli.Usagef("--hash-key must have at least %d characters, such as from `openssl rand -hex 32`", minHashKey)
	case s.pushRate < 1:
		return cli.Usagef("--push-rate must be at least 1")
	case takesDockerEvents && s.dockerCluster == "" && len(s.clusterNames) > 1:
		return cli.Usagef("--docker-events needs --docker-cluster, since there are several clusters")
	case s.workers.Concurrency < 0 || s.workers.Concurrency > 4096:
		return cli.Usagef("--concurrency must be from 1 to 4096, or 0 for the default")
	case s.workers.MaxAttempts < 1:
		return cli.Usagef("--max-attempts must be at least 1")
	default:
		return nil
	}
}

// plainURL has no credentials, query or fragment, and nothing that a chat would take for markup.
var plainURL = regexp.MustCompile(`^https?://[\w.:\[\]-]+(/[\w./~%-]*)?$`)

func (s *settings) checkNotifier() error {
	switch {
	case s.name == services.Notifier && s.channelsFile == "":
		return cli.Usagef("the notifier needs --channels-file")
	case s.consoleURL != "" && !plainURL.MatchString(s.consoleURL):
		return cli.Usagef("--console-url must be a URL such as https://sexton.example.com, with no user, query or fragment")
	default:
		return nil
	}
}

func (s *settings) checkStore() error {
	switch {
	case s.embedsBus() && s.layout.Replicas > 1:
		return cli.Usagef("--replicas needs a NATS cluster at --nats; the embedded bus is one server")
	case s.layout.Replicas < 0 || s.layout.Replicas > 5:
		return cli.Usagef("--replicas must be from 1 to 5")
	case s.tagRetention != 0 && s.tagRetention < time.Second:
		return cli.Usagef("--tag-retention must be at least 1s")
	case s.layout.Retention < time.Second:
		return cli.Usagef("--retention must be at least 1s")
	case s.embedsBus() && s.ephemeral && s.dataDir != "":
		return cli.Usagef("--ephemeral and --data-dir exclude each other")
	default:
		return nil
	}
}

func (s *settings) checkLogin() error {
	hasToken := s.nats.Token != ""
	hasUser := s.nats.User != ""
	switch {
	case hasToken && hasUser:
		return cli.Usagef("--nats-token and --nats-user exclude each other")
	case s.server.UsersDir != "" && (hasToken || hasUser):
		return cli.Usagef("--nats-users takes the place of --nats-user and --nats-token")
	case s.nats.Password != "" && !hasUser:
		return cli.Usagef("--nats-password needs --nats-user")
	default:
		return nil
	}
}
