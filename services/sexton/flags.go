package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/cloud"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/services/gateway"
)

// defineFlags defines every flag for every command, but shows in the help only those that the command has a use for.
func (s *settings) defineFlags(all *pflag.FlagSet) {
	perCluster := s.runsAny(services.Service.IsPerCluster)
	asksRegistries := s.runsAny(func(service services.Service) bool { return service.AsksRegistries })
	groups := []struct {
		define func(*pflag.FlagSet)
		shown  bool
	}{
		{s.clusterFlags, perCluster},
		{s.httpFlags, true},
		{s.gatewayFlags, s.runs(services.Gateway)},
		{s.watcherFlags, s.runs(services.Watcher)},
		{s.registryFlags, asksRegistries},
		{s.plainHTTPFlag, asksRegistries || s.runs(services.Watcher)},
		{s.dryRunFlag, s.runs(services.Planner) || perCluster},
		{s.workerFlags, s.runsAny(services.Service.IsWorker)},
		{s.plannerFlags, s.runs(services.Planner)},
		{s.notifierFlags, s.runs(services.Notifier)},
		{s.embeddedBusFlags, s.hasBus},
		{s.busAloneFlags, s.isBusAlone()},
		{s.outsideNATSFlags, !s.isBusAlone()},
		{s.loginFlags, true},
		{s.logFlags, true},
	}
	all.SortFlags = false
	for _, group := range groups {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.SortFlags = false
		group.define(flags)
		flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !group.shown })
		all.AddFlagSet(flags)
	}
}

func (s *settings) clusterFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.kube.Kubeconfig, "kubeconfig", "", "as in kubectl; in a pod, its credentials are used by default")
	flags.StringVar(&s.kube.Context, "context", "", "as in kubectl")
	flags.StringSliceVar(&s.clusterNames, "cluster", nil,
		"the cluster's name, as NAME[=KUBECONFIG]; repeat it to serve several (default: the context's name, or local in a pod)")
	flags.StringVar(&s.kube.OwnNamespace, "own-namespace", "",
		"the namespace that Sexton runs in, which it leaves alone (default: the pod's)")
	flags.StringVar(&s.kube.Lease, "lease", kube.DefaultLease,
		"the Lease, as NAMESPACE/NAME, by which an old copy of the store and a second Sexton are noticed")
}

func (s *settings) httpFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.listen, "listen", "127.0.0.1:7398",
		"the address for HTTP, including /healthz, /readyz and /metrics; of a range of ports, the first free one")
	flags.StringVar(&s.tlsCert, "tls-cert", "", "a certificate file, to serve HTTPS there; a renewed one is picked up")
	flags.StringVar(&s.tlsKey, "tls-key", "", "its key")
}

func (s *settings) gatewayFlags(flags *pflag.FlagSet) {
	cli.SecretVar(flags, &s.token, "token", "the API token; prefer SEXTON_TOKEN. Without any the API listens on loopback only")
	flags.StringVar(&s.tokensFile, "tokens-file", "", "a YAML file of named tokens with scopes; changes count at once")
	flags.IntVar(&s.pushRate, "push-rate", gateway.DefaultRate, "how many pushes each token may send in a second")
	flags.StringVar(&s.traceURL, "trace-url", "", "where the console links a trace to, such as http://jaeger:16686/trace/{traceId}")
	flags.BoolVar(&s.dockerEvents, "docker-events", false, "take the tag events of the Docker engine at DOCKER_HOST as local pushes")
	flags.StringVar(&s.dockerCluster, "docker-cluster", "", "the cluster whose nodes run on that engine, if there are several")
}

func (s *settings) watcherFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.compat, "compat", nil, "obey the annotations of these tools: "+strings.Join(compat.Tools, ", "))
	flags.BoolVar(&s.watchSecrets, "watch-secrets", false, "let Secrets trigger reloads")
	flags.BoolVar(&s.pullSecrets, "pull-secrets", false, "look tags up with the pull secrets of each workload and its ServiceAccount")
	cli.SecretVar(flags, &s.hashKey, "hash-key",
		"the key of the Secrets' hashes, which a cluster's watchers must share; prefer SEXTON_HASH_KEY "+
			"(default: one kept in the data folder)")
}

func (s *settings) registryFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&s.lookUps, "registry-lookups", true,
		"ask registries about the tags of opted-in workloads, with the credentials in DOCKER_CONFIG")
	flags.StringSliceVar(&s.cloudNames, "cloud-credentials", nil,
		"log in to the registries of these clouds with the pod's workload identity: "+strings.Join(cloud.Names(), ", "))
}

func (s *settings) plainHTTPFlag(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.plainHTTP, "plain-http-registries", nil,
		"registries without TLS, as HOST[:PORT]; loopback and private addresses need not be named")
}

func (s *settings) dryRunFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&s.dryRun, "dry-run", false, "record what would be done, and write nothing to any cluster")
}

func (s *settings) workerFlags(flags *pflag.FlagSet) {
	flags.IntVar(&s.workers.Concurrency, "concurrency", 0,
		"commands that a worker attempts at a time; 0, the default, is 64, and 128 for the restarter")
	flags.IntVar(&s.workers.MaxAttempts, "max-attempts", 10, "failed attempts before a command becomes a dead letter")
	flags.BoolVar(&s.workers.Copies, "copies", true, "store a copy of an object before its delete, for sexton undo")
	cli.DurationVar(flags, &s.workers.RetryDelay, "retry-delay", "1s", "the wait after a first failure; it doubles, up to 5m")
}

func (s *settings) plannerFlags(flags *pflag.FlagSet) {
	cli.DurationVar(flags, &s.layout.Retention, "retention", "7d", "how long history, the ledger and the copies are kept")
	flags.Var((*byteSize)(&s.layout.Storage), "storage",
		"the bus's room on each server, such as 8Gi, of which history, the ledger and the copies get half "+
			"(default: what the disk or NATS has)")
	cli.DurationVar(flags, &s.tagRetention, "tag-retention", "",
		"how long a tag that nothing uses is kept after its last push (default: --retention)")
	flags.IntVar(&s.layout.Replicas, "replicas", 0, "copies of each stream (default: 3 on a NATS cluster, otherwise 1)")
}

func (s *settings) notifierFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.channelsFile, "channels-file", "", "a YAML file of the channels to notify; changes count at once")
	flags.StringVar(&s.consoleURL, "console-url", "", "where people reach the console, for the links in notifications")
}

func (s *settings) embeddedBusFlags(flags *pflag.FlagSet) {
	listen := ""
	if s.isBusAlone() {
		listen = "127.0.0.1:4222"
	}
	flags.StringVar(&s.dataDir, "data-dir", "", "where the embedded bus stores its data (default: sexton in the user's state folder)")
	flags.BoolVar(&s.ephemeral, "ephemeral", false, "use a temporary data folder, and remove it on exit")
	flags.StringVar(&s.server.Listen, "nats-listen", listen, "where the embedded bus listens for other processes")
}

// busAloneFlags defines the flags of `sexton serve nats`. Any other command takes them but ignores them, since its own
// services could not connect to such a bus.
func (s *settings) busAloneFlags(flags *pflag.FlagSet) {
	options := &server.Options{}
	if s.isBusAlone() {
		options = &s.server
	}
	flags.StringVar(&options.Cert, "nats-listen-cert", "", "a certificate file, to demand TLS there; a renewed one is picked up")
	flags.StringVar(&options.Key, "nats-listen-key", "", "its key")
	flags.StringVar(&options.UsersDir, "nats-users", "",
		"a folder with a password file for each of gateway, planner, notifier and SERVICE.CLUSTER, who get the least "+
			"permissions; changes count at once")
	flags.StringSliceVar(&options.Peers, "nats-peers", nil,
		"the HOST:PORT of each server of a NATS cluster; they share the password in the file peer of --nats-users")
	flags.StringVar(&options.PeerListen, "nats-peer-listen", ":6222", "where this server listens for them")
	flags.StringVar(&options.Name, "nats-name", "", "its name among them, which must stay with its data folder")
}

func (s *settings) outsideNATSFlags(flags *pflag.FlagSet) {
	url := "nats://127.0.0.1:4222"
	if s.hasBus {
		url = ""
	}
	cli.NATSURLVar(flags, &s.nats, url)
	cli.NATSFileVars(flags, &s.nats)
}

func (s *settings) loginFlags(flags *pflag.FlagSet) {
	cli.NATSLoginVars(flags, &s.nats, "the NATS user; an embedded bus demands it", "that user's password")
}

func (s *settings) logFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.logFormat, "log-format", "", "json or text (default: text on a terminal, otherwise json)")
	flags.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
}
