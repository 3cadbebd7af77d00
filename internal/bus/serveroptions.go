package bus

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/support/keypair"
)

// ServerOptions configure the embedded nats-server.
type ServerOptions struct {
	DataDir string
	// Unsynced is for a restore, which syncs once, at its end.
	Unsynced bool
	// Listen is a host and port. If it is empty, only this process can connect.
	Listen string
	// Cert and Key are files. With them, clients must use TLS.
	Cert, Key string
	// Clients must present the user and password, or the token, if set.
	User, Password, Token string
	// UsersDir takes their place. It has a file with the password of each User, who gets only its own permissions.
	UsersDir string
	// Peers lists the host and port of each server of a cluster. This one goes by Name, and listens at PeerListen.
	Peers            []string
	Name, PeerListen string
}

// load reads the files that the options name.
func (o ServerOptions) load() (passwords passwordFiles, settings *server.Options, err error) {
	settings = &server.Options{
		ServerName: "sexton", JetStream: true, StoreDir: o.DataDir, NoSigs: true, DontListen: o.Listen == "",
		Username: o.User, Password: o.Password, Authorization: o.Token,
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
	return passwords, settings, cmp.Or(o.listen(settings), o.join(settings, passwords.byUser[PeerUser]))
}

func (o ServerOptions) listen(settings *server.Options) (err error) {
	if o.Listen == "" {
		return nil
	}
	if settings.Host, settings.Port, err = splitAddress(o.Listen); err != nil {
		return fmt.Errorf("--nats-listen: %w", err)
	}
	if !net.ParseIP(settings.Host).IsLoopback() && o.Password == "" && o.Token == "" && o.UsersDir == "" {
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

func (o ServerOptions) join(settings *server.Options, password string) (err error) {
	if len(o.Peers) == 0 {
		return nil
	}
	if password == "" || o.Name == "" {
		return errors.New("--nats-peers needs --nats-name, and a file named peer in --nats-users with the password that the servers share")
	}
	// Clients keep to the address that they were given, since those of the servers may be out of their reach.
	settings.ServerName, settings.Cluster = o.Name, server.ClusterOpts{Name: "sexton", Username: PeerUser, Password: password, NoAdvertise: true}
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
	if host = "0.0.0.0"; address.IP != nil {
		host = address.IP.String()
	}
	return host, cmp.Or(address.Port, server.RANDOM_PORT), nil
}
