// Command chartkinds writes the chart's list of the resources that Sexton's roles name: the kinds of rule, the kinds of
// workload, and what shows an object to be in use. It takes them from the tables, so that a new row needs no change to a template.
package main

import (
	"fmt"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/model/usage"
)

const (
	path   = "deploy/chart/files/kinds.yaml"
	header = "# `make generate` writes this file from the tables of jobs, of workload kinds and of what can be unused.\n"
)

// resources names each resource as PLURAL.GROUP.
type resources struct {
	Rules []string `json:"rules"`
	// RulesByWorker holds the kinds of rule whose commands each worker carries out.
	RulesByWorker map[string][]string `json:"rulesByWorker"`
	Workloads     []string            `json:"workloads"`
	// Rollable holds the workloads whose templates Sexton may write.
	Rollable []string `json:"rollable"`
	// Unused holds the evidence for each resource that can be unused, and Idle that for an idle Namespace.
	Unused map[string]evidence `json:"unused"`
	Idle   evidence            `json:"idle"`
}

// evidence holds what is read to tell whether an object is in use.
type evidence struct {
	// Watched is what the watcher follows.
	Watched []string `json:"watched"`
	// The deleter lists Nearby in the object's namespace, and Everywhere cluster-wide.
	Nearby     []string `json:"nearby"`
	Everywhere []string `json:"everywhere,omitempty"`
}

// clusterScoped names the mentioners that have no namespace. The chart's test fails if one is missing.
var clusterScoped = []string{
	"APIService", "ClusterRole", "IngressClass", "MutatingWebhookConfiguration", "PersistentVolume", "StorageClass",
	"ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
}

func main() {
	text, err := yaml.Marshal(fromTables())
	if err == nil {
		err = os.WriteFile(path, append([]byte(header), text...), 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chartkinds:", err)
		os.Exit(1)
	}
}

func fromTables() resources {
	all := resources{
		RulesByWorker: map[string][]string{},
		Workloads:     namesOf(kinds.Workloads),
		Rollable:      namesOf(kinds.Workloads.Rollable()),
		Unused:        map[string]evidence{},
		Idle:          evidenceOf(usage.Workloads, nil),
	}
	for _, usable := range usage.Usables {
		all.Unused[nameOf(usable.Kind)] = evidenceOf(usable.Referrers, slices.Concat(usable.Mentioners, dependentsOf(usable)))
	}
	for _, job := range jobs.All {
		if job.RuleKind == nil {
			continue
		}
		name := kube.Known(job.RuleKind.Name).Name()
		all.Rules = append(all.Rules, name)
		for _, action := range job.Work.Actions {
			if worker := services.WorkerFor(action); !slices.Contains(all.RulesByWorker[worker], name) {
				all.RulesByWorker[worker] = append(all.RulesByWorker[worker], name)
			}
		}
	}
	return all
}

// dependentsOf returns the kinds in which the deleter looks for what an object owns. Secrets take a grant of their own.
func dependentsOf(usable usage.Usable) (all []usage.Mentioner) {
	for _, kind := range usage.Dependents {
		if from, isSearched := (usage.Search{Of: &usable}).Mentioner(kind); isSearched && kind != kinds.SecretKind {
			all = append(all, from)
		}
	}
	return all
}

func evidenceOf(referrers []kinds.Kind, mentioners []usage.Mentioner) (all evidence) {
	add := func(names *[]string, kind kinds.Kind) {
		if name := nameOf(kind); !slices.Contains(*names, name) {
			*names = append(*names, name)
		}
	}
	for _, kind := range referrers {
		add(&all.Watched, kind)
		switch {
		case kind.Key() == kinds.Namespace: // The deleter reads only the one that it is to delete.
		case usage.RefersAcrossNamespaces(kind):
			add(&all.Everywhere, kind)
		default:
			add(&all.Nearby, kind)
		}
	}
	for _, mentioner := range mentioners {
		if slices.Contains(clusterScoped, mentioner.Name) {
			add(&all.Everywhere, mentioner.Kind)
		} else {
			add(&all.Nearby, mentioner.Kind)
		}
	}
	return all
}

func namesOf(rows kinds.WorkloadKinds) (names []string) {
	for _, kind := range rows.Kinds() {
		names = append(names, nameOf(kind))
	}
	return names
}

// nameOf returns PLURAL.GROUP. Any kind but a workload is one of Kubernetes' own, whose plurals are regular.
func nameOf(kind kinds.Kind) string {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Name))
	if row := kinds.Workloads.Find(kind); row != nil {
		resource.Resource = row.Plural
	}
	return resource.GroupResource().String()
}
