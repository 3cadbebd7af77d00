package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// approveRule holds the delete of each ConfigMap with its label.
const approveRule = `{apiVersion: sexton.dev/v1alpha1, kind: ExpiryRule, metadata: {name: bench}, spec: {
  mode: Approve, ttl: 1s, selector: {matchLabels: {expires: "yes"}}, kinds: [{apiVersion: v1, kind: ConfigMap}]}}`

// commandRounds is how often a command that changes nothing is timed.
const commandRounds = 3

// commandCost is what one command of the client takes.
type commandCost struct {
	// cpu is that of Sexton and the client, until Sexton has nothing left to do.
	elapsed, cpu time.Duration
}

// largeCommands compares plan, queue and approve among 50,000 held deletes with the same among 5,000.
func (b *bench) largeCommands() error {
	file := filepath.Join(b.Dir, "rule.yaml")
	draft := strings.Replace(approveRule, "mode: Approve", "mode: Enforce, brake: {deletes: 0}", 1)
	if err := errors.Join(os.WriteFile(file, []byte(draft), 0o600), b.kubectl(approveRule, "apply", "-f", "-")); err != nil {
		return err
	}
	commands := [][]string{{"plan", "-f", file}, {"queue"}, {"approve", "--rule", "bench"}}
	var costs [][]commandCost
	made := 0
	for _, objects := range []int{5000, 50_000} {
		if err := b.createConfigMaps(fmt.Sprint(objects, "-"), objects-made, 10, map[string]string{"expires": "yes"}); err != nil {
			return err
		}
		made = objects
		cost, err := b.costsOfCommands(commands, objects)
		if err != nil {
			return err
		}
		costs = append(costs, cost)
	}
	for i, command := range commands {
		const from = ", from 5,000 to 50,000 objects"
		reportGrowth("Time of "+command[0]+from, costs[0][i].elapsed, costs[1][i].elapsed)
		reportGrowth("CPU for "+command[0]+from, costs[0][i].cpu, costs[1][i].cpu)
	}
	return nil
}

// costsOfCommands runs each command on a Sexton of its own that holds so many deletes. The last one is run only once.
func (b *bench) costsOfCommands(commands [][]string, held int) (costs []commandCost, err error) {
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return nil, err
	}
	defer sexton.Drain()
	if err := b.awaitClient(sexton, fmt.Sprintf(`"held":%d`, held), "status", "-o", "json"); err != nil {
		return nil, err
	}
	// Under the pause, an approval deletes nothing.
	if err := errors.Join(b.awaitClient(sexton, "", "pause"), b.awaitQuiet(sexton.Handle().Pid)); err != nil {
		return nil, err
	}
	for i, command := range commands {
		var elapsed, cpu []time.Duration
		for round := 0; round == 0 || round < commandRounds && i < len(commands)-1; round++ {
			cost, err := b.costOfCommand(sexton, command, held)
			if err != nil {
				return nil, err
			}
			elapsed, cpu = append(elapsed, cost.elapsed), append(cpu, cost.cpu)
		}
		costs = append(costs, commandCost{elapsed: median(elapsed), cpu: median(cpu)})
	}
	return costs, nil
}

// costOfCommand fails unless the command lists so many objects, or names their number.
func (b *bench) costOfCommand(sexton *rig.Process, args []string, objects int) (cost commandCost, err error) {
	client := b.Binary.Command(b.ctx, sexton.ClientEnv(), args...)
	var output []byte
	cost.cpu, err = sextonCPU(sexton, func() (err error) {
		began := time.Now()
		output, err = client.CombinedOutput()
		cost.elapsed = time.Since(began)
		return errors.Join(err, b.awaitQuiet(sexton.Handle().Pid))
	})
	if err != nil || bytes.Count(output, []byte("\n")) < objects && !bytes.Contains(output, fmt.Append(nil, objects)) {
		return cost, errors.Join(fmt.Errorf("sexton %v printed %.500q", args, output), err)
	}
	cost.cpu += client.ProcessState.UserTime() + client.ProcessState.SystemTime()
	return cost, nil
}
