package main

import (
	"fmt"
	"net/http"
	"time"
)

const (
	// scaleLatency is added to each call of a deleter, so that the API server and not the processor is the limit for eight of them.
	scaleLatency = 500 * time.Millisecond
	// podsPerDeleter keeps each busy for about half a minute.
	podsPerDeleter = 16 * concurrency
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
	rates := map[int]float64{}
	running := 0
	for round, deleters := range []int{1, 4, 8} {
		for ; running < deleters; running++ {
			if _, err := b.launch("serve", "deleter", busFlag, "--kubeconfig", slow); err != nil {
				return err
			}
		}
		pods := deleters * podsPerDeleter
		took, err := b.reapPods(gateway, round, pods)
		if err != nil {
			return err
		}
		rates[deleters] = float64(pods) / took.Seconds()
	}
	reportGain(4, 3.6, rates)
	reportGain(8, 6.5, rates)
	return nil
}

func reportGain(deleters int, target float64, rates map[int]float64) {
	gain := rates[deleters] / rates[1]
	report(fmt.Sprint("From 1 deleter to ", deleters), fmt.Sprint(target, " times"), gain >= target,
		"%.1f times, from %.0f to %.0f deletes a second", gain, rates[1], rates[deleters])
}
