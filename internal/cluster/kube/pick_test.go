package kube_test

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

func served(apiVersion, kind string, names ...string) kube.APIResource {
	resource := kube.Resource{Kind: kinds.Kind{APIVersion: apiVersion, Name: kind}, Plural: names[0]}
	return kube.APIResource{Resource: resource, Names: names}
}

func TestASpellingPicksOneKindOrNone(t *testing.T) {
	all := []kube.APIResource{
		served("v1", "ConfigMap", "configmaps", "", "cm"),
		served("v1", "Event", "events", "event", "ev"),
		served("events.k8s.io/v1", "Event", "events", "event", "ev"),
		served("example.com/v1", "Pool", "pools", "pool", "pl"),
		served("example.com.test/v2", "Pool", "pools", "pool"),
		served("other.test/v1", "Plan", "plans", "plan", "pl"),
	}
	for typed, want := range map[string]string{
		"cm":                   "v1 ConfigMap",
		"ConfigMap":            "v1 ConfigMap",
		"configmaps":           "v1 ConfigMap",
		"events.":              "v1 Event",
		"ev.events.k8s.io":     "events.k8s.io/v1 Event",
		"Pool.example.com":     "example.com/v1 Pool",
		"pools.v1.example.com": "example.com/v1 Pool",
		"pl.other.test":        "other.test/v1 Plan",

		"events": `"events" is ambiguous; write events. or events.events.k8s.io`,
		"pl":     `"pl" is ambiguous; write pools.example.com or plans.other.test`,

		"":                     `the cluster serves no kind called ""`,
		"plans.other":          `the cluster serves no kind called "plans.other"`,
		"pools.v2.example.com": `the cluster serves no kind called "pools.v2.example.com"`,
	} {
		resource, err := kube.Pick(all, typed)
		got := resource.Kind.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", typed, got, want)
		}
	}
}
