package server

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
)

// tellsOfFailedWrite reports whether a line of the server's log tells of a write that has failed. The server has no other
// way to tell of a failure in the background.
func tellsOfFailedWrite(line string) bool {
	// The first sign lacks its first letter, so that it matches in either case.
	for _, sign := range []string{"ritical write error", syscall.ENOSPC.Error(), syscall.EDQUOT.Error(), "will be DISABLED"} {
		if strings.Contains(line, sign) {
			return true
		}
	}
	return false
}

// serverLog passes on the server's warnings and errors.
type serverLog struct {
	log   *slog.Logger
	fatal chan error
	// failedWrite is set once the server has logged a write that failed.
	failedWrite atomic.Bool
}

func (l *serverLog) pass(level slog.Level, line string) {
	// Only the first failed write is logged, since each write that is refused after it would add a line.
	if !tellsOfFailedWrite(line) || !l.failedWrite.Swap(true) {
		l.log.Log(context.Background(), level, line)
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.pass(slog.LevelError, fmt.Sprintf(format, args...))
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.pass(slog.LevelWarn, fmt.Sprintf(format, args...))
}

func (l *serverLog) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }

func (*serverLog) Debugf(string, ...any) {}

func (*serverLog) Tracef(string, ...any) {}
