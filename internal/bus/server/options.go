package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/support/keypair"
)

// Options configure the embedded nats-server.
type Options struct {
	DataDir string
	// Unsynced has the server acknowledge writes before they are on the disk. It is for a restore, which calls Sync at its
	// end.
	Unsynced bool
	// Listen is a host and port. If it is empty, only this process can connect.
	Listen string
	// Cert and Key are files. With them, clients must use TLS.
	Cert, Key string
	// Clients must present the user and password, or the token, if set.
	User, Password, Token string
	// UsersDir takes their place. It has a file with the password of each bus.User, who gets only its own permissions.
	UsersDir string
	// Peers lists the host and port of each server of a cluster. This one goes by Name, and listens at PeerListen.
	Peers            []string
	Name, PeerListen string
}

func (o Options) isClustered() bool { return len(o.Peers) > 0 }

// load reads the files that the options name, and returns the settings for nats-server.
func (o Options) load() (passwords passwordFiles, settings *natsserver.Options, err error) {
	settings = &natsserver.Options{
		ServerName:    "sexton",
		JetStream:     true,
		StoreDir:      o.DataDir,
		NoSigs:        true,
		DontListen:    o.Listen == "",
		Username:      o.User,
		Password:      o.Password,
		Authorization: o.Token,
		// By default an acknowledged write can wait two minutes for its fsync.
		SyncAlways: !o.Unsynced,
	}
	if o.UsersDir != "" {
		if passwords, err = readPasswords(o.UsersDir); err == nil {
			settings.Users, err = serverUsers(passwords.byUser)
		}
		if err != nil {
			return passwords, nil, fmt.Errorf("--nats-users: %w", err)
		}
	}
	if err := o.setListener(settings); err != nil {
		return passwords, nil, err
	}
	return passwords, settings, o.setPeers(settings, passwords.byUser[PeerUser])
}

func (o Options) setListener(settings *natsserver.Options) (err error) {
	if o.Listen == "" {
		return nil
	}
	if settings.Host, settings.Port, err = splitAddress(o.Listen); err != nil {
		return fmt.Errorf("--nats-listen: %w", err)
	}
	admitsEveryone := o.Password == "" && o.Token == "" && o.UsersDir == ""
	if admitsEveryone && !net.ParseIP(settings.Host).IsLoopback() {
		return errors.New("--nats-listen is not a loopback address, and whoever reaches the bus commands the workers: " +
			"set --nats-token, or --nats-user and --nats-password")
	}
	if o.Cert != "" || o.Key != "" {
		if settings.TLSConfig, err = keypair.Serve(o.Cert, o.Key); err != nil {
			return fmt.Errorf("--nats-listen-cert and --nats-listen-key: %w", err)
		}
	}
	return nil
}

func (o Options) setPeers(settings *natsserver.Options, password string) (err error) {
	if !o.isClustered() {
		return nil
	}
	if password == "" || o.Name == "" {
		return errors.New("--nats-peers needs --nats-name, and a file named peer in --nats-users with the password that the servers share")
	}
	settings.ServerName = o.Name
	// With NoAdvertise, clients keep to the address that they were given. Those of the servers may be out of their reach.
	settings.Cluster = natsserver.ClusterOpts{Name: "sexton", Username: PeerUser, Password: password, NoAdvertise: true}
	if settings.Cluster.Host, settings.Cluster.Port, err = splitAddress(o.PeerListen); err != nil {
		return fmt.Errorf("--nats-peer-listen: %w", err)
	}
	for _, peer := range o.Peers {
		if _, _, err := net.SplitHostPort(peer); err != nil {
			return fmt.Errorf("--nats-peers: %w", err)
		}
		settings.Routes = append(settings.Routes, &url.URL{Scheme: "nats", Host: peer, User: url.UserPassword(PeerUser, password)})
	}
	return nil
}

func splitAddress(text string) (host string, port int, err error) {
	address, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return "", 0, err
	}
	host = "0.0.0.0"
	if address.IP != nil {
		host = address.IP.String()
	}
	return host, cmp.Or(address.Port, natsserver.RANDOM_PORT), nil
}
