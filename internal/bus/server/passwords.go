package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

// PeerUser is the name under which the servers of a cluster know each other.
const PeerUser = "peer"

// passwordFiles is what a folder of users holds.
type passwordFiles struct {
	byUser map[string]string
	// ignored names the files that are empty, or name no user.
	ignored []string
}

// readPasswords reads a folder that has a file for each user, as a mounted Secret does. A file that is empty or names no
// user is passed over, so that it cannot hold up the removal of another.
func readPasswords(dir string) (found passwordFiles, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return found, err
	}
	found.byUser = map[string]string{}
	for _, file := range files {
		name := file.Name()
		if strings.HasPrefix(name, ".") { // The kubelet keeps files of its own in a mounted Secret.
			continue
		}
		if _, known := bus.UserNamed(name); !known && name != PeerUser {
			found.ignored = append(found.ignored, name)
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return found, err
		}
		if password := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); password != "" {
			found.byUser[name] = password
		} else {
			found.ignored = append(found.ignored, name)
		}
	}
	return found, nil
}

// serverUsers gives each user the permissions that its name implies.
func serverUsers(passwords map[string]string) ([]*natsserver.User, error) {
	var users []bus.User
	for _, name := range slices.Sorted(maps.Keys(passwords)) {
		if user, known := bus.UserNamed(name); known {
			users = append(users, user)
		}
	}
	if len(users) == 0 { // A server without users would admit everyone.
		return nil, errors.New("it has no users; those are files with a password, called gateway, planner or as in deleter.local")
	}
	var all []*natsserver.User
	for _, user := range users {
		permissions, err := user.Permissions(users)
		if err != nil {
			return nil, err
		}
		all = append(all, &natsserver.User{
			Username:    user.Name(),
			Password:    passwords[user.Name()],
			Permissions: serverPermissions(permissions),
		})
	}
	return all, nil
}

func serverPermissions(p bus.Permissions) *natsserver.Permissions {
	permissions := &natsserver.Permissions{
		Publish:   &natsserver.SubjectPermission{Allow: p.Publish, Deny: p.DenyPublish},
		Subscribe: &natsserver.SubjectPermission{Allow: p.Subscribe},
	}
	if p.Replies {
		permissions.Response = &natsserver.ResponsePermission{MaxMsgs: bus.MaxReplies, Expires: bus.ReplyWindow}
	}
	return permissions
}

// FollowUsers applies changes of the users' folder until ctx ends. A connection whose password has gone is closed.
func (s *Server) FollowUsers(ctx context.Context, log *slog.Logger) {
	if s.options.UsersDir == "" {
		return
	}
	// A fault is logged when it appears, and not again each second.
	lastFaults := ""
	for backoff.Sleep(ctx, time.Second) {
		passwords, settings, err := s.options.load()
		if err == nil {
			err = s.changeUsers(ctx, passwords.byUser, settings, log)
		}
		faults := fmt.Sprint(err, passwords.ignored)
		if faults == lastFaults {
			continue
		}
		lastFaults = faults
		if err != nil {
			log.WarnContext(ctx, "the former users of the bus stay in force", "error", err)
		} else if len(passwords.ignored) > 0 {
			log.WarnContext(ctx, "these files of --nats-users are empty or name no user, and are ignored", "files", passwords.ignored)
		}
	}
}

func (s *Server) changeUsers(ctx context.Context, passwords map[string]string, settings *natsserver.Options, log *slog.Logger) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if maps.Equal(passwords, s.passwords) {
		return nil
	}
	running := s.running.Load()
	if err := running.ReloadOptions(s.settingsFor(running, settings)); err != nil {
		return err
	}
	s.settings, s.passwords = settings, passwords
	log.InfoContext(ctx, "the users of the bus have changed", "users", len(settings.Users))
	return nil
}
