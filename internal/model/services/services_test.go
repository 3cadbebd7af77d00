package services_test

import (
	"reflect"
	"regexp"
	"testing"

	"github.com/sexton-dev/sexton/internal/model/services"
)

func TestEveryRowIsComplete(t *testing.T) {
	// A dot would be ambiguous in the name of a user, which is SERVICE.CLUSTER.
	plainName := regexp.MustCompile(`^[a-z]+$`)
	for _, service := range services.All {
		if !plainName.MatchString(service.Name) || service.Summary == "" || service.Role == 0 {
			t.Errorf("a row lacks a plain name, a summary or a role: %+v", service)
		}
		if hasActions := len(service.Actions) > 0; hasActions != service.IsWorker() {
			t.Errorf("%s: every worker needs actions, and no other service may have any", service.Name)
		}
		if hasDefault := service.Concurrency > 0; hasDefault != service.IsWorker() {
			t.Errorf("%s: every worker needs a default concurrency, and no other service may have one", service.Name)
		}
		if !service.IsWorker() && (service.KeepsCopies || service.AsksAnyWatcher) {
			t.Errorf("%s has a field set that counts only for a worker", service.Name)
		}
	}
}

func TestANameOrAnActionLeadsToJustOneRow(t *testing.T) {
	for _, service := range services.All {
		if found, err := services.Named(service.Name); err != nil || !reflect.DeepEqual(found, service) {
			t.Errorf("%s leads to %+v: %v", service.Name, found, err)
		}
		for _, action := range service.Actions {
			if worker := services.WorkerFor(action); worker != service.Name {
				t.Errorf("both %s and %s have the action %s", worker, service.Name, action)
			}
		}
	}
}

func TestWhatIsNotInTheTableIsNotFound(t *testing.T) {
	for _, unknown := range []string{"", "gardener"} {
		if found, err := services.Named(unknown); err == nil {
			t.Errorf("%q is taken for %s", unknown, found.Name)
		}
		if worker := services.WorkerFor(unknown); worker != "" {
			t.Errorf("the action %q goes to %s", unknown, worker)
		}
	}
}
