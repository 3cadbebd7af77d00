package main

import (
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	"github.com/sexton-dev/sexton/services/gateway"
)

// settings holds the flags of run and serve. Every service takes them all, so that one set can be given to each.
type settings struct {
	name     string
	services []string

	listen, tlsCert, tlsKey string
	logFormat, logLevel     string
	dryRun                  bool

	kube     kube.Options
	clusters []string

	nats      bus.Options
	server    bus.ServerOptions
	dataDir   string
	ephemeral bool
	layout    bus.Layout

	tagRetention time.Duration

	workers worker.Config

	token, tokensFile string
	traceURL          string
	pushRate          int
	dockerEvents      bool
	dockerCluster     string

	compat       []string
	watchSecrets bool
	hashKey      string
	secrets      *facts.Hasher

	lookUps   bool
	plainHTTP []string
}

func (s *settings) runs(services ...string) bool {
	return slices.ContainsFunc(services, func(service string) bool { return slices.Contains(s.services, service) })
}

func (s *settings) needsClusters() bool {
	return s.runs(services.Watcher) || s.runs(services.Workers()...)
}

func (s *settings) embedsBus() bool {
	return s.name == natsService || s.runs(natsService) && s.nats.URL == ""
}

func (s *settings) bind(all *pflag.FlagSet) {
	all.SortFlags = false
	// group defines flags, and leaves them out of the help of services that have no use for them.
	group := func(used bool, define func(*pflag.FlagSet)) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SortFlags = false
		define(flags)
		flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !used })
		all.AddFlagSet(flags)
	}
	group(s.needsClusters(), func(flags *pflag.FlagSet) {
		flags.StringVar(&s.kube.Kubeconfig, "kubeconfig", "", "as in kubectl; in a pod, its credentials are used by default")
		flags.StringVar(&s.kube.Context, "context", "", "as in kubectl")
		flags.StringSliceVar(&s.clusters, "cluster", nil, "the cluster's name, as NAME[=KUBECONFIG]; repeat it to serve several (default: the context's name, or local in a pod)")
		flags.StringVar(&s.kube.OwnNamespace, "own-namespace", "", "the namespace that Sexton runs in, which it leaves alone (default: the pod's)")
		flags.StringVar(&s.kube.Lease, "lease", kube.DefaultLease,
			"the Lease, as NAMESPACE/NAME, by which an old copy of the store and a second Sexton are noticed")
	})
	all.StringVar(&s.listen, "listen", "127.0.0.1:7398", "the address for HTTP, including /healthz, /readyz and /metrics; of a range of ports, the first free one")
	all.StringVar(&s.tlsCert, "tls-cert", "", "a certificate file, to serve HTTPS there; a renewed one is picked up")
	all.StringVar(&s.tlsKey, "tls-key", "", "its key")
	group(s.runs(services.Gateway), func(flags *pflag.FlagSet) {
		cli.SecretVar(flags, &s.token, "token", "the API token; prefer SEXTON_TOKEN. Without any the API listens on loopback only")
		flags.StringVar(&s.tokensFile, "tokens-file", "", "a YAML file of named tokens with scopes; changes count at once")
		flags.IntVar(&s.pushRate, "push-rate", gateway.DefaultRate, "how many pushes each token may send in a second")
		flags.StringVar(&s.traceURL, "trace-url", "", "where the console links a trace to, such as http://jaeger:16686/trace/{traceId}")
		flags.BoolVar(&s.dockerEvents, "docker-events", false, "take the tag events of the Docker engine at DOCKER_HOST as local pushes")
		flags.StringVar(&s.dockerCluster, "docker-cluster", "", "the cluster whose nodes run on that engine, if there are several")
	})
	group(s.runs(services.Watcher), func(flags *pflag.FlagSet) {
		flags.StringSliceVar(&s.compat, "compat", nil, "obey the annotations of these tools: "+strings.Join(compat.Tools, ", "))
		flags.BoolVar(&s.watchSecrets, "watch-secrets", false, "let Secrets trigger reloads")
		cli.SecretVar(flags, &s.hashKey, "hash-key", "the key of the Secrets' hashes, which a cluster's watchers must share; prefer SEXTON_HASH_KEY (default: one kept in the data folder)")
	})
	group(s.runs(services.Planner, services.Restarter), func(flags *pflag.FlagSet) {
		flags.BoolVar(&s.lookUps, "registry-lookups", true, "ask registries about the tags of opted-in workloads, with the credentials in DOCKER_CONFIG")
		flags.StringSliceVar(&s.plainHTTP, "plain-http-registries", nil, "registries without TLS, as HOST[:PORT]; loopback and private addresses need not be named")
	})
	group(s.runs(services.Planner) || s.needsClusters(), func(flags *pflag.FlagSet) {
		flags.BoolVar(&s.dryRun, "dry-run", false, "record what would be done, and write nothing to any cluster")
	})
	group(s.runs(services.Workers()...), func(flags *pflag.FlagSet) {
		flags.IntVar(&s.workers.Concurrency, "concurrency", 64, "commands in flight per worker")
		flags.IntVar(&s.workers.MaxAttempts, "max-attempts", 10, "failed attempts before a command becomes a dead letter")
		flags.BoolVar(&s.workers.Copies, "copies", true, "store a copy of an object before its delete, for sexton undo")
		cli.DurationVar(flags, &s.workers.RetryDelay, "retry-delay", "1s", "the wait after a first failure; it doubles, up to 5m")
	})
	group(s.runs(services.Planner), func(flags *pflag.FlagSet) {
		cli.DurationVar(flags, &s.layout.Retention, "retention", "7d", "how long history, the ledger and the copies are kept")
		flags.Var((*byteSize)(&s.layout.Storage), "storage",
			"the bus's room on each server, such as 8Gi, of which history, the ledger and the copies get half "+
				"(default: what the disk or NATS has)")
		cli.DurationVar(flags, &s.tagRetention, "tag-retention", "",
			"how long a tag that nothing uses is kept after its last push (default: --retention)")
		flags.IntVar(&s.layout.Replicas, "replicas", 0, "copies of each stream (default: 3 on a NATS cluster, otherwise 1)")
	})
	group(s.runs(natsService), func(flags *pflag.FlagSet) {
		listen := ""
		if s.name == natsService {
			listen = "127.0.0.1:4222"
		}
		flags.StringVar(&s.dataDir, "data-dir", "", "where the embedded bus stores its data (default: sexton in the user's state folder)")
		flags.BoolVar(&s.ephemeral, "ephemeral", false, "use a temporary data folder, and remove it on exit")
		flags.StringVar(&s.server.Listen, "nats-listen", listen, "where the embedded bus listens for other processes")
	})
	alone := &s.server
	if s.name != natsService {
		alone = &bus.ServerOptions{} // the services of this process could not connect to such a bus
	}
	group(s.name == natsService, func(flags *pflag.FlagSet) {
		flags.StringVar(&alone.Cert, "nats-listen-cert", "", "a certificate file, to demand TLS there; a renewed one is picked up")
		flags.StringVar(&alone.Key, "nats-listen-key", "", "its key")
		flags.StringVar(&alone.UsersDir, "nats-users", "", "a folder with a password file for each of gateway, planner and SERVICE.CLUSTER, who get the least permissions; changes count at once")
		flags.StringSliceVar(&alone.Peers, "nats-peers", nil, "the HOST:PORT of each server of a NATS cluster; they share the password in the file peer of --nats-users")
		flags.StringVar(&alone.PeerListen, "nats-peer-listen", ":6222", "where this server listens for them")
		flags.StringVar(&alone.Name, "nats-name", "", "its name among them, which must stay with its data folder")
	})
	group(s.name != natsService, func(flags *pflag.FlagSet) {
		url := "nats://127.0.0.1:4222"
		if s.runs(natsService) {
			url = ""
		}
		flags.StringVar(&s.nats.URL, "nats", url, "the URL of an outside NATS, or several with commas")
		flags.StringVar(&s.nats.Credentials, "nats-creds", "", "a NATS credentials file")
		flags.StringVar(&s.nats.NKey, "nats-nkey", "", "a file with an NKey seed")
		flags.StringVar(&s.nats.CA, "nats-ca", "", "the CA certificate of the NATS servers")
		flags.StringVar(&s.nats.Cert, "nats-cert", "", "a client certificate for NATS")
		flags.StringVar(&s.nats.Key, "nats-key", "", "its key")
	})
	all.StringVar(&s.nats.User, "nats-user", "", "the NATS user; an embedded bus demands it")
	cli.SecretVar(all, &s.nats.Password, "nats-password", "that user's password")
	cli.SecretVar(all, &s.nats.Token, "nats-token", "a NATS token, in place of a user")
	all.StringVar(&s.logFormat, "log-format", "", "json or text (default: text on a terminal, otherwise json)")
	all.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
}

func (s *settings) check() error {
	if _, err := kube.ParseLeaseName(s.kube.Lease); err != nil {
		return cli.Usagef("--lease: %w", err)
	}
	for i := range s.compat {
		if s.compat[i] = strings.TrimSpace(s.compat[i]); !slices.Contains(compat.Tools, s.compat[i]) {
			return cli.Usagef("--compat takes %s, and not %.40q", strings.Join(compat.Tools, ", "), s.compat[i])
		}
	}
	switch _, _, malformed := net.SplitHostPort(s.listen); {
	case malformed != nil:
		return cli.Usagef("--listen takes a host and a port, such as 127.0.0.1:7398")
	case s.embedsBus() && s.layout.Replicas > 1:
		return cli.Usagef("--replicas needs a NATS cluster at --nats; the embedded bus is one server")
	case s.runs(services.Gateway) && s.token == "" && s.tokensFile == "" && !gateway.IsLoopback(s.listen):
		return cli.Usagef("--listen %s is not a loopback address, so the API needs a token: set SEXTON_TOKEN or pass --tokens-file", s.listen)
	case (s.tlsCert == "") != (s.tlsKey == ""):
		return cli.Usagef("--tls-cert and --tls-key go together")
	case s.traceURL != "" && (!strings.Contains(s.traceURL, "{traceId}") || !strings.HasPrefix(s.traceURL, "http")):
		return cli.Usagef("--trace-url must be an http or https URL with {traceId} in it")
	case s.hashKey != "" && len(s.hashKey) < minHashKey:
		return cli.Usagef("--hash-key must have at least %d characters, such as from `openssl rand -hex 32`", minHashKey)
	case s.pushRate < 1:
		return cli.Usagef("--push-rate must be at least 1")
	case s.runs(services.Gateway) && s.dockerEvents && s.dockerCluster == "" && len(s.clusters) > 1:
		return cli.Usagef("--docker-events needs --docker-cluster, since there are several clusters")
	case s.workers.Concurrency < 1 || s.workers.Concurrency > 4096:
		return cli.Usagef("--concurrency must be from 1 to 4096")
	case s.workers.MaxAttempts < 1:
		return cli.Usagef("--max-attempts must be at least 1")
	case s.layout.Replicas < 0 || s.layout.Replicas > 5:
		return cli.Usagef("--replicas must be from 1 to 5")
	case s.tagRetention != 0 && s.tagRetention < time.Second:
		return cli.Usagef("--tag-retention must be at least 1s")
	case s.layout.Retention < time.Second:
		return cli.Usagef("--retention must be at least 1s")
	case s.embedsBus() && s.ephemeral && s.dataDir != "":
		return cli.Usagef("--ephemeral and --data-dir exclude each other")
	case s.nats.Token != "" && s.nats.User != "":
		return cli.Usagef("--nats-token and --nats-user exclude each other")
	case s.server.UsersDir != "" && (s.nats.Token != "" || s.nats.User != ""):
		return cli.Usagef("--nats-users takes the place of --nats-user and --nats-token")
	case s.nats.Password != "" && s.nats.User == "":
		return cli.Usagef("--nats-password needs --nats-user")
	}
	return nil
}

// connect loads the credentials of every cluster.
func (s *settings) connect() ([]*kube.Cluster, error) {
	named := s.clusters
	if len(named) == 0 {
		named = []string{s.kube.Name}
	}
	var clusters []*kube.Cluster
	for _, flag := range named {
		options := s.kube
		name, kubeconfig, ownConfig := strings.Cut(flag, "=")
		if options.Name = name; ownConfig {
			options.Kubeconfig, options.Context = kubeconfig, ""
		}
		if len(s.clusters) > 0 && name == "" || ownConfig && kubeconfig == "" {
			return nil, cli.Usagef("--cluster %q is not NAME or NAME=KUBECONFIG", flag)
		}
		cluster, err := kube.Connect(options)
		if err != nil {
			return nil, err
		}
		for _, other := range clusters {
			if other.Name == cluster.Name {
				return nil, cli.Usagef("--cluster %s is given twice", cluster.Name)
			}
			if other.Host == cluster.Host {
				return nil, cli.Usagef("--cluster %s and %s have the same API server; give each its own NAME=KUBECONFIG", other.Name, cluster.Name)
			}
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

// gateway reads the tokens file and the Docker engine's settings.
func (s *settings) gateway(clusters []*kube.Cluster) (g *gateway.Gateway, err error) {
	g = &gateway.Gateway{Token: s.token, TokensFile: s.tokensFile, Rate: s.pushRate, TraceURL: s.traceURL, Backups: s.runs(services.Planner)}
	if s.dockerEvents {
		cluster := s.dockerCluster
		if cluster == "" && len(clusters) == 1 {
			cluster = clusters[0].Name
		}
		if g.Engine, err = gateway.NewEngine(cluster); err != nil {
			return nil, err
		}
	}
	return g, g.LoadTokens()
}

func (s *settings) dataFolder() (string, error) {
	if s.ephemeral {
		return os.MkdirTemp("", "sexton-")
	}
	return cli.DataFolder(s.dataDir)
}
