package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

// pushRate has 32 clients push for five seconds, each digest a new one, and returns how many were stored in a second.
func (b *bench) pushRate(sexton *rig.Process, tags int64) (float64, error) {
	var (
		clients errgroup.Group
		serial  atomic.Int64
	)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	began := time.Now()
	for range 32 {
		clients.Go(func() error {
			for time.Since(began) < 5*time.Second {
				n := serial.Add(1)
				body := fmt.Sprintf(`{"image": "registry.example.com/of%d/app%d:dev", "digest": "sha256:%064d"}`, tags, n%tags, n)
				if err := b.postPush(client, sexton, body); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := clients.Wait()
	return float64(serial.Load()) / time.Since(began).Seconds(), err
}

// postPush sends a push through a client that keeps its connections open, which Process.Request does not.
func (b *bench) postPush(client *http.Client, sexton *rig.Process, body string) error {
	request, err := http.NewRequestWithContext(b.ctx, http.MethodPost, "http://"+sexton.Address+"/v1/images", strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	answer, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(errors.New(string(answer)), err)
	}
	return nil
}

func (b *bench) gatewayRate() error {
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err != nil {
		return err
	}
	for _, c := range []struct {
		what string
		tags int64
	}{{"each to a new tag", 1 << 40}, {"to 100 tags", 100}, {"to one tag", 1}} {
		rate, err := b.pushRate(sexton, c.tags)
		if err != nil {
			return err
		}
		report("Pushes from 32 clients, "+c.what, "1,000 a second", rate >= 1000, "%.0f a second", rate)
	}
	return nil
}

// gatewayMemory has hundreds of senders at a time stall just short of the limit on a body's size, or go on past it.
func (b *bench) gatewayMemory() error {
	_, gateway, err := b.startCentralServices()
	if err != nil {
		return err
	}
	if err := gateway.AwaitReady(b.ctx); err != nil {
		return err
	}
	before, err := peakMB(gateway)
	if err != nil {
		return err
	}
	peaks := []int{before}
	filler := []byte(strings.Repeat(" ", 1<<20-1))
	for range 5 {
		var senders errgroup.Group
		for i := range 600 {
			senders.Go(func() error { return b.sendBadBody(gateway, badBodies[i%len(badBodies)], filler) })
		}
		if err := senders.Wait(); err != nil {
			return err
		}
		peak, err := peakMB(gateway)
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	report("The gateway's peak memory, before and after each of 5 waves of 600 slow and oversized requests",
		"flat", peaks[5] < peaks[2]+20, "%v MB", peaks)
	return nil
}

// badBody is the body of a request that never ends.
type badBody struct {
	// header announces its length, and fillers is how many times one byte less than 1 MiB is then sent.
	header  string
	fillers int
}

var badBodies = []badBody{
	{"Content-Length: 1048576\r\n\r\n", 1},
	{"Content-Length: 999999999\r\n\r\n", 3},
	{"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n", 5},
}

// sendBadBody sends one such request, and waits until the gateway hangs up.
func (b *bench) sendBadBody(gateway *rig.Process, body badBody, filler []byte) error {
	conn, err := new(net.Dialer).DialContext(b.ctx, "tcp", gateway.Address)
	if err != nil {
		return err
	}
	// The gateway may hang up at any moment, so errors are expected from here on.
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	_, _ = fmt.Fprintf(conn, "POST /v1/webhooks/github HTTP/1.1\r\nHost: localhost\r\n%s", body.header)
	for range body.fillers {
		_, _ = conn.Write(filler)
	}
	_, _ = io.Copy(io.Discard, conn)
	return conn.Close()
}
