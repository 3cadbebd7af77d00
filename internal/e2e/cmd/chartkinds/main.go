// Command chartkinds writes the chart's list of the resources that Sexton's roles always name: the kinds of rule and the
// kinds of workload. It takes them from the tables, so that a new row needs no change to a template.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/services"
)

const (
	path   = "deploy/chart/files/kinds.yaml"
	header = "# `make generate` writes this file from the tables of jobs and of workload kinds.\n"
)

// resources names each resource as PLURAL.GROUP.
type resources struct {
	Rules []string `json:"rules"`
	// RulesByWorker holds the kinds of rule whose commands each worker carries out.
	RulesByWorker map[string][]string `json:"rulesByWorker"`
	Workloads     []string            `json:"workloads"`
	// Rollable holds the workloads whose templates Sexton may write.
	Rollable []string `json:"rollable"`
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

func namesOf(rows kinds.WorkloadKinds) (names []string) {
	for _, row := range rows {
		names = append(names, strings.TrimSuffix(row.Plural+"."+row.Group(), "."))
	}
	return names
}
