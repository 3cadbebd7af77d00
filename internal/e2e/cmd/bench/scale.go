package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const (
	// scaleLatency is added to each call of a deleter, so that the API server and not the processor is the limit for eight of them.
	scaleLatency = 2 * time.Second
	// podsPerDeleter keeps each busy for about a minute.
	podsPerDeleter = 8 * concurrency
)

// scale compares four deleters and eight with one.
func (b *bench) scale() error {
	slow, err := b.proxy(func(http.ResponseWriter, *http.Request) bool {
		time.Sleep(scaleLatency)
		return false
	})
	if err != nil {
		return err
	}
	busFlag, gateway, err := b.startCentralServices()
	if err != nil {
		return err
	}
	if _, err := b.launch("serve", "watcher", busFlag, "--kubeconfig", b.Cluster.Kubeconfig); err != nil {
		return err
	}
	rounds := map[int]scaleRound{}
	running := 0
	for round, deleters := range []int{1, 4, 8} {
		for ; running < deleters; running++ {
			if _, err := b.launch("serve", "deleter", busFlag, "--kubeconfig", slow); err != nil {
				return err
			}
		}
		if rounds[deleters], err = b.takeScaleRound(gateway, round, deleters*podsPerDeleter); err != nil {
			return err
		}
	}
	reportGain(4, 3.6, rounds)
	reportGain(8, 6.5, rounds)
	return nil
}

// scaleRound is what some number of deleters achieve.
type scaleRound struct {
	deletesPerSecond float64
	// busy is the share of the machine's cores that was in use. Near 1, the round says nothing of how deleters scale.
	busy float64
}

func (b *bench) takeScaleRound(gateway *rig.Process, round, pods int) (result scaleRound, err error) {
	if err := b.stampPods(gateway, round, pods); err != nil {
		return result, err
	}
	var took time.Duration
	result.busy, err = busyDuring(func() (err error) {
		took, err = b.reapStamped(round, pods)
		return err
	})
	result.deletesPerSecond = float64(pods) / took.Seconds()
	return result, err
}

func reportGain(deleters int, target float64, rounds map[int]scaleRound) {
	one, many := rounds[1], rounds[deleters]
	gain := many.deletesPerSecond / one.deletesPerSecond
	report(fmt.Sprint("From 1 deleter to ", deleters), fmt.Sprint(target, " times"), gain >= target,
		"%.1f times, from %.1f to %.1f deletes a second, with the cores %.0f%% busy",
		gain, one.deletesPerSecond, many.deletesPerSecond, 100*many.busy)
}
