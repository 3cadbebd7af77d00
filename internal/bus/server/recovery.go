package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// After a failed write, nats-server refuses every further one to that stream until it is restarted. This file does that
// for the embedded server. Its clients connect again as after any outage.

const (
	examineEvery = 250 * time.Millisecond
	// longestRestart is the longest wait between two restarts.
	longestRestart = 30 * time.Second
)

// Trouble says why the server takes no writes and what ends that, or is nil.
func (s *Server) Trouble() error {
	if trouble := s.trouble.Load(); trouble != nil {
		return *trouble
	}
	return nil
}

// Outage returns the trouble if JetStream has stopped because of it. Then not even reads get an answer.
func (s *Server) Outage() error {
	if trouble := s.Trouble(); trouble != nil && !s.running.Load().JetStreamEnabled() {
		return trouble
	}
	return nil
}

// setTrouble takes nil when the trouble has ended. It logs a trouble unless that is the same as before.
func (s *Server) setTrouble(trouble error) {
	earlier := s.trouble.Swap(&trouble)
	if trouble == nil {
		return
	}
	if earlier == nil || fmt.Sprint(*earlier) != trouble.Error() {
		s.log.Error("the bus takes no writes", "error", trouble)
	}
}

// keepWritable restarts the server after a failed write, once the disk takes writes again.
func (s *Server) keepWritable(ctx context.Context) {
	var (
		restarts int
		next     time.Time
	)
	for backoff.Sleep(ctx, examineEvery) {
		if !s.needsRestart() {
			if time.Since(next) > longestRestart {
				restarts = 0
			}
			continue
		}
		if err := tryDisk(s.options.DataDir); err != nil {
			s.setTrouble(fmt.Errorf("%w, and the bus carries on by itself", diskTrouble(err)))
			backoff.Sleep(ctx, time.Second-examineEvery)
			continue
		}
		if s.Trouble() == nil {
			s.setTrouble(errors.New("the bus could not write to its data folder, and is restarting; if that lasts, its log has the cause"))
		}
		if time.Now().Before(next) {
			continue
		}
		err := s.restart()
		restarts++
		next = time.Now().Add(backoff.Delay(restarts, time.Second, longestRestart))
		s.setTrouble(err)
		if err == nil {
			s.log.Info("the bus has restarted, and takes writes again")
		}
	}
}

func (s *Server) needsRestart() bool {
	running := s.running.Load()
	return running.log.failedWrite.Load() || !running.JetStreamEnabled() || !running.Running() || s.hasOutgrown(running)
}

// hasOutgrown reports whether the server is about to reach a limit that dates from before its disk was enlarged.
func (s *Server) hasOutgrown(running *run) bool {
	now, err := diskOf(s.options.DataDir)
	if err != nil {
		return false
	}
	// A restart would set newLimit. It is worth one only if that is larger by a margin.
	newLimit := bus.Usable(now.total)
	return bus.Usable(newLimit) > running.limit && folderSize(s.options.DataDir) > bus.Usable(running.limit)
}

func (s *Server) restart() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.running.Load().stop()
	return s.start()
}
