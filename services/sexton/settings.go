package main

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/cloud"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	"github.com/sexton-dev/sexton/services/gateway"
)

// settings holds the flags of run and serve. Every service takes them all, so that one set can be given to each.
type settings struct {
	// name is the command's, and services are those that it runs. hasBus is set if it can run the embedded bus.
	name     string
	services []services.Service
	hasBus   bool

	listen, tlsCert, tlsKey string
	logFormat, logLevel     string
	dryRun                  bool

	kube kube.Options
	// clusterNames holds each --cluster, as NAME or NAME=KUBECONFIG.
	clusterNames []string

	nats      bus.Options
	server    server.Options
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

	channelsFile, consoleURL string

	compat       []string
	watchSecrets bool
	hashKey      string

	lookUps     bool
	plainHTTP   []string
	pullSecrets bool
	cloudNames  []string
	clouds      []cloud.Cloud
}

func (s *settings) runs(name string) bool {
	return s.runsAny(func(service services.Service) bool { return service.Name == name })
}

func (s *settings) runsAny(matches func(services.Service) bool) bool {
	return slices.ContainsFunc(s.services, matches)
}

// isBusAlone reports whether the command is `sexton serve nats`.
func (s *settings) isBusAlone() bool { return s.hasBus && len(s.services) == 0 }

// embedsBus reports whether this process runs the embedded bus. `sexton run` does unless it is given an outside NATS.
func (s *settings) embedsBus() bool { return s.isBusAlone() || s.hasBus && s.nats.URL == "" }

// connectClusters loads the credentials of every cluster.
func (s *settings) connectClusters() ([]*kube.Cluster, error) {
	if len(s.clusterNames) == 0 {
		cluster, err := kube.Connect(s.kube)
		if err != nil {
			return nil, err
		}
		return []*kube.Cluster{cluster}, nil
	}
	var clusters []*kube.Cluster
	for _, flag := range s.clusterNames {
		options, err := s.clusterOptions(flag)
		if err != nil {
			return nil, err
		}
		cluster, err := kube.Connect(options)
		if err != nil {
			return nil, err
		}
		if err := checkIsDistinct(cluster, clusters); err != nil {
			return nil, err
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

// clusterOptions reads one --cluster.
func (s *settings) clusterOptions(flag string) (kube.Options, error) {
	name, kubeconfig, hasOwnConfig := strings.Cut(flag, "=")
	if name == "" || hasOwnConfig && kubeconfig == "" {
		return kube.Options{}, cli.Usagef("--cluster %q is not NAME or NAME=KUBECONFIG", flag)
	}
	options := s.kube
	options.Name = name
	if hasOwnConfig {
		options.Kubeconfig = kubeconfig
		options.Context = ""
	}
	return options, nil
}

func checkIsDistinct(cluster *kube.Cluster, others []*kube.Cluster) error {
	for _, other := range others {
		if other.Name == cluster.Name {
			return cli.Usagef("--cluster %s is given twice", cluster.Name)
		}
		if other.Host == cluster.Host {
			return cli.Usagef("--cluster %s and %s have the same API server; give each its own NAME=KUBECONFIG", other.Name, cluster.Name)
		}
	}
	return nil
}

// newGateway reads the tokens file and the Docker engine's settings.
func (s *settings) newGateway(clusters []*kube.Cluster) (g *gateway.Gateway, err error) {
	g = &gateway.Gateway{
		Token:      s.token,
		TokensFile: s.tokensFile,
		Rate:       s.pushRate,
		TraceURL:   s.traceURL,
		// A backup takes the planner's permissions on the bus.
		Backups: s.runs(services.Planner),
	}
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
