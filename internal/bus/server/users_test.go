package server_test

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// guarded is a server with the users of the clusters eu and us, and their queues.
type guarded struct {
	*testing.T
	dir     string
	server  *server.Server
	planner *bus.Bus
}

func startGuarded(t *testing.T) guarded {
	t.Helper()
	g := guarded{T: t, dir: t.TempDir()}
	for _, user := range bus.UsersFor("eu", "us") {
		g.setPassword(user.Name(), "\ufeffof-"+user.Name()+"\r\n")
	}
	g.server = bustest.StartServer(t, server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", UsersDir: g.dir})
	g.planner = g.service(bus.User{Service: services.Planner})
	bustest.Prepare(t, g.planner)
	must(t, cmp.Or(g.planner.PrepareCluster(t.Context(), "eu"), g.planner.PrepareCluster(t.Context(), "us")))
	return g
}

func (g guarded) setPassword(user, password string) {
	must(g.T, os.WriteFile(filepath.Join(g.dir, user), []byte(password), 0o600))
}

func (g guarded) service(user bus.User) *bus.Bus {
	b, err := bus.Connect(bus.Options{URL: g.server.Address(), User: user.Name(), Password: "of-" + user.Name()}, user, bustest.Log)
	must(g.T, err)
	g.Cleanup(b.Close)
	return b
}

func (g guarded) connect(user string) (*nats.Conn, error) {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn, err := nats.Connect(g.server.Address(), nats.UserInfo(user, "of-"+user), nats.NoReconnect(), quiet)
	g.Cleanup(conn.Close)
	return conn, err
}

// refuses reports whether the server objects to what a user does.
func (g guarded) refuses(user string, do func(*nats.Conn) error) bool {
	conn, err := g.connect(user)
	must(g.T, err)
	must(g.T, cmp.Or(do(conn), conn.Flush()))
	return errors.Is(conn.LastError(), nats.ErrPermissionViolation)
}

func TestTheNotifierTouchesNoEventsAndReadsNoState(t *testing.T) {
	g := startGuarded(t)
	for _, subject := range []string{
		"$JS.ACK.SEXTON_LEDGER.events-eu.1", "$JS.API.CONSUMER.MSG.NEXT.SEXTON_LEDGER.events-us", "$JS.API.STREAM.MSG.GET.SEXTON_STATE",
	} {
		if !g.refuses(services.Notifier, func(conn *nats.Conn) error { return conn.Publish(subject, nil) }) {
			t.Errorf("it may publish on %s", subject)
		}
	}
}

func TestEachUserIsKeptToItsOwnWork(t *testing.T) {
	g := startGuarded(t)
	if _, err := g.connect(""); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("without credentials: %v", err)
	}
	// The planner and the users that are named may publish on each of these subjects, and nobody else may.
	for subject, allowed := range map[string]string{
		"sexton.command.eu.deleter.x":                        "",
		"sexton.state.case.eu.reap.x":                        "",
		"sexton.state.report.eu.x":                           "",
		"sexton.state.term._.planner":                        "",
		"$JS.API.STREAM.UPDATE.SEXTON_STATE":                 "",
		"$JS.API.STREAM.CREATE.OTHER":                        "",
		"$JS.API.STREAM.DELETE.OTHER":                        "",
		"$JS.API.STREAM.PURGE.SEXTON_LEDGER":                 "",
		"$JS.API.STREAM.MSG.DELETE.SEXTON_STATE":             "",
		"$JS.API.CONSUMER.NAMES.SEXTON_STATE":                "",
		"$JS.API.DIRECT.GET.KV_SEXTON_PRESENCE":              "",
		"$JS.API.CONSUMER.CREATE.SEXTON_COMMANDS.deleter-eu": "",
		"$JS.API.CONSUMER.DELETE.SEXTON_LEDGER.events-eu":    "",
		"$KV.SEXTON_PRESENCE.lease._.planner":                "",
		"$KV.SEXTON_PRESENCE.lease._.notifier":               "notifier",
		"$JS.API.CONSUMER.NAMES.SEXTON_LEDGER":               "notifier",
		"$JS.API.CONSUMER.CREATE.SEXTON_STATE.x":             "gateway watcher.eu watcher.us",

		"$JS.API.CONSUMER.MSG.NEXT.SEXTON_COMMANDS.deleter-eu":               "deleter.eu",
		"sexton.state.object.eu.Pod.x":                                       "watcher.eu",
		"$KV.SEXTON_PRESENCE.instance.eu.watcher.x":                          "watcher.eu",
		"sexton.state.identity.eu":                                           "gateway watcher.eu",
		"$JS.API.CONSUMER.CREATE.SEXTON_COPIES.x.sexton.copy.eu.deleter.x.0": "deleter.eu",
		"$JS.API.CONSUMER.CREATE.SEXTON_COPIES.x":                            "",
		"$JS.API.STREAM.MSG.GET.SEXTON_COPIES":                               "",
		"sexton.state.tag.x":                                                 "gateway",
		"sexton.state.ruling.eu.x":                                           "gateway",
		"sexton.state.answer.eu.x":                                           "gateway",
		"sexton.state.answer.eu.recovered":                                   "gateway watcher.eu",
		"sexton.state.mark.eu":                                               "watcher.eu",
		"sexton.checkpoint":                                                  "",
		"sexton.query.registry.eu":                                           "restarter.eu",

		// Each of a cluster's users may write to its ledger.
		"sexton.ledger.eu.x.Pod.x": "gateway watcher.eu deleter.eu restarter.eu adopter.eu finalizer.eu",
	} {
		for _, user := range bus.UsersFor("eu", "us") {
			want := user.Service != services.Planner && !slices.Contains(strings.Fields(allowed), user.Name())
			if refused := g.refuses(user.Name(), func(conn *nats.Conn) error { return conn.Publish(subject, nil) }); refused != want {
				t.Errorf("%s on %s: refused=%t", user.Name(), subject, refused)
			}
		}
	}
	// Only the user that is named may subscribe to each of these.
	for subject, allowed := range map[string]string{
		">":                       "",
		"_INBOX.>":                "",
		"sexton.command.>":        "",
		"_INBOX.deleter.eu.>":     "deleter.eu",
		"_INBOX.gateway._.>":      "gateway",
		"sexton.query.object.eu":  "watcher.eu",
		"sexton.query.witness.eu": "watcher.eu",

		"sexton.query.registry.eu":        "watcher.eu",
		"sexton.query.service._.notifier": "notifier",
	} {
		for _, user := range bus.UsersFor("eu", "us") {
			refused := g.refuses(user.Name(), func(conn *nats.Conn) error {
				_, err := conn.SubscribeSync(subject)
				return err
			})
			if refused != (user.Name() != allowed) {
				t.Errorf("%s subscribing to %s: refused=%t", user.Name(), subject, refused)
			}
		}
	}
}

// NATS does not check the subject that a reply is asked to go to.
func TestNoReplyCanBeMadeIntoADecision(t *testing.T) {
	g := startGuarded(t)
	forged := &pb.Case{Cluster: "eu", Key: &pb.CaseKey{Job: "reap", Uid: "x"}}
	body, err := proto.Marshal(forged)
	must(t, err)
	const own, target = "sexton.state.object.us.Pod.x", "sexton.state.case.eu.reap.x"
	login := nats.UserInfo("watcher.us", "of-watcher.us")
	conn, err := nats.Connect(g.server.Address(), login, nats.CustomInboxPrefix("_INBOX.watcher.us"))
	must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(t, err)
	header := nats.Header{"ce-specversion": {"1.0"}, "ce-type": {"dev.sexton.case.decided.v1"}}
	_, err = js.PublishMsg(t.Context(), &nats.Msg{Subject: own, Data: body, Header: header})
	must(t, err)
	consumer := jetstream.ConsumerConfig{Name: "own", FilterSubject: own, AckPolicy: jetstream.AckNonePolicy}
	_, err = js.CreateConsumer(t.Context(), "SEXTON_STATE", consumer)
	must(t, err)
	for _, request := range []struct{ subject, body string }{
		{"$JS.API.CONSUMER.MSG.NEXT.SEXTON_STATE.own", "1"},
		{"$JS.API.STREAM.MSG.GET.SEXTON_STATE", `{"last_by_subj": "` + own + `"}`},
	} {
		stream, err := js.Stream(t.Context(), "SEXTON_STATE")
		must(t, cmp.Or(err, conn.PublishRequest(request.subject, target, []byte(request.body))))
		before := stream.CachedInfo().State.LastSeq
		until(t, "the reply is stored", func() bool {
			info, err := stream.Info(t.Context())
			return err == nil && info.State.LastSeq > before
		})
		if stored, _, err := bus.Get(t.Context(), g.planner, forged); err != nil || stored != nil {
			t.Errorf("after %s the state has %v: %v", request.subject, stored, err)
		}
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until", what)
		}
	}
}

func TestUsersComeAndGoWithoutARestart(t *testing.T) {
	g := startGuarded(t)
	go g.server.FollowUsers(t.Context(), bustest.Log)
	g.setPassword("ca.crt", "a stray file")
	revoked, err := g.connect("deleter.us")
	must(t, cmp.Or(err, os.Remove(filepath.Join(g.dir, "deleter.us"))))
	g.setPassword("watcher.asia.1", "of-watcher.asia.1")
	until(t, "one is out and the other in", func() bool {
		_, err := g.connect("watcher.asia.1")
		return err == nil && revoked.IsClosed()
	})
	must(t, g.planner.PrepareCluster(t.Context(), "asia.1"))
	_, err = g.service(bus.User{Service: services.Watcher, Cluster: "asia.1"}).BeginTerm(t.Context(), "asia.1", false)
	must(t, err)
}

func TestAFolderOfUsersThatCannotBeMeantIsRefused(t *testing.T) {
	for _, files := range []map[string]string{{"peer": "x"}, {"gateway": "\n"}, {"deleter": "x"}, {"gateway.eu": "x"}, {"token": "x"}} {
		g := guarded{T: t, dir: t.TempDir()}
		for name, password := range files {
			g.setPassword(name, password)
		}
		_, err := server.Start(server.Options{DataDir: t.TempDir(), UsersDir: g.dir}, bustest.Log)
		if err == nil || !strings.Contains(err.Error(), "no users") {
			t.Errorf("%v: %v", files, err)
		}
	}
}

func TestACopyIsFoundByTheGatewayAndReadOnlyByItsKeeper(t *testing.T) {
	g := startGuarded(t)
	keeper := bus.User{Service: services.Deleter, Cluster: "eu"}
	deleter := g.service(keeper)
	manifest := bytes.Repeat([]byte("0123456"), 200_000)
	must(t, deleter.KeepCopy(t.Context(), &pb.Copy{Id: "x", Cluster: "eu", Manifest: manifest}))
	if !g.refuses("deleter.us", func(conn *nats.Conn) error { return conn.Publish("sexton.copy.eu.deleter.x.0", nil) }) {
		t.Error("another cluster's deleter can replace the copy")
	}
	gateway := g.service(bus.User{Service: services.Gateway})
	if found, _, err := gateway.FindCopy(t.Context(), "x", []string{"us", "eu"}); err != nil || found != keeper {
		t.Errorf("found with %v: %v", found, err)
	}
	if kept, err := deleter.ReadCopy(t.Context(), "eu", "x"); err != nil || !bytes.Equal(kept.GetManifest(), manifest) {
		t.Errorf("got %d bytes: %v", len(kept.GetManifest()), err)
	}
}
