package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const (
	floodSize = 10_000
	// latecomers is how many deletes of each sort fall due during the flood.
	latecomers = 5
	// The flood's rule also covers sameRule, and another rule covers otherRule.
	sameRule, otherRule = "same-rule", "other-rule"
)

// turns counts the deletes of a flood that are made while one of another rule, or of another namespace, is due.
func (b *bench) turns() error {
	flooding := strings.Replace(reapRule, "namespaces: [bench]", "namespaces: [bench, "+sameRule+"]", 1)
	other := strings.NewReplacer(
		"{name: bench}", "{name: other}", "[bench]", "["+otherRule+"]", "deletes: 0", "deletes: 100",
	).Replace(reapRule)
	if err := errors.Join(
		rig.CreateNamespace(b.ctx, b.Cluster.Client, sameRule),
		rig.CreateNamespace(b.ctx, b.Cluster.Client, otherRule),
		b.kubectl(flooding, "apply", "-f", "-"),
		b.kubectl(other, "apply", "-f", "-"),
		b.createPods(namespace, "flood", "i0", floodSize),
	); err != nil {
		return err
	}
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err == nil {
		err = b.awaitCaughtUp(sexton)
	}
	if err != nil {
		return err
	}
	began := time.Now()
	if err := b.setInstance("i1"); err != nil {
		return err
	}
	for i := range 2 * latecomers { // They are spread over the first half of the flood.
		if _, err := b.awaitWrites("delete", "pods", began, 1+i*floodSize/(4*latecomers)); err != nil {
			return err
		}
		if err := b.createPods([]string{otherRule, sameRule}[i%2], fmt.Sprint("late", i), "i0", 1); err != nil {
			return err
		}
	}
	if _, err := b.awaitWrites("delete", "pods", began, floodSize+2*latecomers); err != nil {
		return err
	}
	writes, err := b.Cluster.Writes()
	ofRule, ofNamespace := waitsIn(otherRule, writes), waitsIn(sameRule, writes)
	report("Another rule's delete, due behind a flood of 10,000", "at most 200", slices.Max(ofRule) <= 200, "%s", describeWaits(ofRule))
	fmt.Printf("        The same rule's in another namespace: %s\n", describeWaits(ofNamespace))
	return err
}

// waitsIn returns, for each pod of a namespace, how many others were deleted between its creation and its own delete.
func waitsIn(late string, writes []sandbox.Write) (waits []int) {
	deletes := 0
	deletesAtCreation := map[string]int{}
	for _, write := range writes {
		switch {
		case write.Resource != "pods":
		case write.Namespace != late && write.Verb == "delete":
			deletes++
		case write.Namespace == late && write.Verb == "create":
			deletesAtCreation[write.Name] = deletes
		case write.Namespace == late && write.Verb == "delete":
			waits = append(waits, deletes-deletesAtCreation[write.Name])
		}
	}
	return waits
}

func describeWaits(waits []int) string {
	return fmt.Sprintf("waits for %d to %d, median %d", slices.Min(waits), slices.Max(waits), median(waits))
}
