package bus

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/model/services"
)

// passwordFiles is what a folder of users holds.
type passwordFiles struct {
	byUser  map[string]string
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
		if strings.HasPrefix(name, ".") { // the kubelet's own
			continue
		}
		if _, known := userNamed(name); !known && name != PeerUser {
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

func userNamed(name string) (user User, known bool) {
	user.Service, user.Cluster, _ = strings.Cut(name, ".")
	return user, slices.Contains(UsersFor(user.Cluster), user) && user.Name() == name && (user.Cluster != "" || name == services.Gateway || name == services.Planner)
}

// serverUsers gives each user the permissions that its name implies.
func serverUsers(passwords map[string]string) ([]*server.User, error) {
	var users []User
	for _, name := range slices.Sorted(maps.Keys(passwords)) {
		if user, known := userNamed(name); known {
			users = append(users, user)
		}
	}
	if len(users) == 0 { // a server with no users admits everyone
		return nil, errors.New("it has no users; those are files with a password, called gateway, planner or as in deleter.local")
	}
	var all []*server.User
	for _, user := range users {
		all = append(all, &server.User{Username: user.Name(), Password: passwords[user.Name()], Permissions: user.Permissions(users)})
	}
	return all, nil
}
