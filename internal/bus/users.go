package bus

import (
	"fmt"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
)

// User is one service's identity on the bus. Its name is SERVICE, or SERVICE.CLUSTER for a watcher or a worker.
type User struct {
	Service, Cluster string
}

// UsersFor lists the users that serve some clusters.
func UsersFor(clusters ...string) []User {
	var users []User
	for _, service := range services.Shared() {
		users = append(users, User{Service: service})
	}
	for _, cluster := range clusters {
		for _, service := range services.PerCluster() {
			users = append(users, User{Service: service, Cluster: cluster})
		}
	}
	return users
}

// UserNamed is the reverse of Name. It reports false for a name that no service would give.
func UserNamed(name string) (user User, known bool) {
	user.Service, user.Cluster, _ = strings.Cut(name, ".")
	service, err := services.Named(user.Service)
	if err != nil {
		return User{}, false
	}
	hasCluster := user.Cluster != ""
	return user, hasCluster == service.IsPerCluster() && user.Name() == name
}

// Name is what the service gives as --nats-user.
func (u User) Name() string { return strings.TrimSuffix(u.Service+"."+u.Cluster, ".") }

// inbox is the prefix of the subjects on which the user's replies arrive. No other user may subscribe to them.
func (u User) inbox() string { return join("_INBOX.", u.Service, u.Cluster) }

// A user that answers queries may send MaxReplies to each, within ReplyWindow.
const (
	MaxReplies  = 1
	ReplyWindow = time.Minute
)

// Permissions is all that a user may do. The embedded server enforces them, and `sexton nats-users` prints them for another.
type Permissions struct {
	// Publish and Subscribe list the subjects that are allowed. DenyPublish makes exceptions from Publish.
	Publish, DenyPublish, Subscribe []string
	// Replies is set if the user may reply to the queries that it receives.
	Replies bool
}

// Permissions derives the user's permissions from its service's row in the table. all lists every user of the bus.
func (u User) Permissions(all []User) (Permissions, error) {
	service, err := services.Named(u.Service)
	if err != nil {
		return Permissions{}, err
	}
	p := Permissions{Subscribe: []string{u.inbox() + ".>"}}
	switch service.Role {
	case services.Decides:
		p.grantPlanner()
	case services.ServesAPI:
		p.grantBasics(u)
		p.grantGateway(all)
	case services.Watches:
		p.grantBasics(u)
		p.grantWatcher(u.Cluster)
	case services.Works:
		p.grantBasics(u)
		p.grantWorker(service, u.Cluster)
	case services.Notifies:
		p.grantNotifier(u, all)
	default:
		return Permissions{}, fmt.Errorf("the bus has no permissions for the role of the service %s", service.Name)
	}
	return p, nil
}

// grantBasics lets a user open the streams, read single records of the state, and send its own heartbeat.
func (p *Permissions) grantBasics(u User) {
	p.publish(jsAPI + "STREAM.INFO.*")
	p.getMessages(stateStream)
	p.sendHeartbeat(u)
}

func (p *Permissions) grantPlanner() {
	p.publish(statePrefix+">", commandPrefix+">", ledgerPrefix+">", checkpointSubject)
	p.publish(jsAPI+">", flowControl, presencePrefix+">")
	p.publish("$JS.SNAPSHOT.>") // `sexton backup` and `sexton restore` connect as the planner.
	p.publish(registryQueryPrefix + "*")
	p.answer(progressSubject)
}

func (p *Permissions) grantGateway(all []User) {
	p.publish(statePrefix+"tag.*", statePrefix+"cursor.*", controlsSubject, statePrefix+"identity.*", statePrefix+"outcome.>")
	p.publish(statePrefix + "answer.>")
	p.publish(statePrefix + "ruling.>") // Only a gateway of a release from before answers stores rulings.
	p.publish(ledgerPrefix + ">")
	p.publish(statePrefix + "term.*." + services.Watcher)
	p.publish(progressSubject, objectQueryPrefix+"*", serviceQueryPrefix+">", witnessQueryPrefix+"*")
	p.publish(jsAPI+"INFO", jsAPI+"CONSUMER.INFO."+commandsStream+".*")
	p.getMessages(commandsStream)
	p.publish(flowControl)
	for _, stream := range []string{stateStream, historyStream, ledgerStream, presenceStream} {
		p.publish(toRead(stream, "*")...)
	}
	p.denyEventsReaders(all, toRead)
}

// grantNotifier gives no right to the state, since an entry has all that the notifier needs.
func (p *Permissions) grantNotifier(u User, all []User) {
	p.publish(jsAPI+"STREAM.INFO."+ledgerStream, jsAPI+"STREAM.INFO."+presenceStream)
	p.sendHeartbeat(u)
	p.holdLease(u)
	p.publish(jsAPI + "CONSUMER.NAMES." + ledgerStream)
	toOwn := func(stream, name string) []string {
		return append(toRead(stream, name), toAcknowledge(stream, name)...)
	}
	p.publish(toOwn(ledgerStream, "*")...)
	p.denyEventsReaders(all, toOwn)
	p.answer(notifierSubject)
}

// denyEventsReaders keeps a user that may use any consumer of the ledger from those from which the watchers write
// Kubernetes Events.
func (p *Permissions) denyEventsReaders(all []User, toUse func(stream, name string) []string) {
	for _, other := range all {
		if other.Service == services.Watcher {
			p.DenyPublish = append(p.DenyPublish, toUse(ledgerStream, consumerName(eventsReader, other.Cluster))...)
		}
	}
}

func (p *Permissions) grantWatcher(cluster string) {
	p.publish(stateSubject("object", cluster)+".>", stateSubject("cluster", cluster), stateSubject("identity", cluster))
	p.publish(stateSubject("term", cluster, services.Watcher), controlsSubject)
	p.publish(stateSubject("mark", cluster), stateSubject("answer", cluster, ledger.RecoveredAnswer))
	p.reportOutcomes(cluster) // A watcher makes a dead letter of a message that it cannot decode.
	p.holdLease(User{Service: services.Watcher, Cluster: cluster})
	p.publish(toRead(stateStream, "*")...)
	p.publish(toWork(ledgerStream, consumerName(eventsReader, cluster))...)
	p.answer(join(objectQueryPrefix, cluster), join(versionQueryPrefix, cluster), join(registryQueryPrefix, cluster))
	p.answer(join(serviceQueryPrefix, cluster, services.Watcher), join(witnessQueryPrefix, cluster))
}

func (p *Permissions) grantWorker(worker services.Service, cluster string) {
	p.reportOutcomes(cluster)
	p.publish(join(versionQueryPrefix, cluster))
	p.publish(toWork(commandsStream, consumerName(worker.Name, cluster))...)
	p.answer(join(serviceQueryPrefix, cluster, worker.Name))
	if worker.AsksAnyWatcher {
		p.publish(objectQueryPrefix + "*")
	}
	if worker.AsksRegistries {
		p.publish(join(registryQueryPrefix, cluster))
	}
	if worker.KeepsCopies {
		ownCopies := join(copyPrefix, cluster, worker.Name) + ".>"
		consumer := copiesStream + ".*"
		p.publish(ownCopies)
		// The server holds a consumer to the filter that is in the subject of its creation, so it reads no other's copies.
		p.publish(jsAPI + "CONSUMER.CREATE." + consumer + "." + ownCopies)
		p.publish(jsAPI+"CONSUMER.DELETE."+consumer, jsAPI+"CONSUMER.INFO."+consumer, jsAPI+"CONSUMER.MSG.NEXT."+consumer)
	}
}

func (p *Permissions) publish(subjects ...string) { p.Publish = append(p.Publish, subjects...) }

// answer allows receiving the queries on some subjects, and replying to them.
func (p *Permissions) answer(subjects ...string) {
	p.Subscribe = append(p.Subscribe, subjects...)
	p.Replies = true
}

func (p *Permissions) sendHeartbeat(u User) {
	p.publish(presencePrefix + join("instance.", u.Cluster, u.Service) + ".*")
}

func (p *Permissions) holdLease(u User) {
	p.publish(presencePrefix + join("lease.", u.Cluster, u.Service))
	p.getMessages(presenceStream)
}

// getMessages allows reading single messages of a stream.
func (p *Permissions) getMessages(stream string) { p.publish(jsAPI + "STREAM.MSG.GET." + stream) }

// reportOutcomes allows storing a cluster's outcomes and ledger entries.
func (p *Permissions) reportOutcomes(cluster string) {
	p.publish(stateSubject("outcome", cluster)+".*", join(ledgerPrefix, cluster)+".>")
}

// toRead returns the subjects that it takes to create, use and delete a consumer.
func toRead(stream, name string) []string {
	consumer := stream + "." + name
	return []string{
		jsAPI + "CONSUMER.CREATE." + consumer,
		jsAPI + "CONSUMER.CREATE." + consumer + ".>",
		jsAPI + "CONSUMER.DELETE." + consumer,
		jsAPI + "CONSUMER.INFO." + consumer,
		jsAPI + "CONSUMER.MSG.NEXT." + consumer,
	}
}

// toWork returns the subjects that it takes to work off a queue.
func toWork(stream, name string) []string {
	consumer := stream + "." + name
	return append([]string{jsAPI + "CONSUMER.INFO." + consumer, jsAPI + "CONSUMER.MSG.NEXT." + consumer}, toAcknowledge(stream, name)...)
}

// toAcknowledge returns both forms that a server has of the subject of an acknowledgement.
func toAcknowledge(stream, name string) []string {
	consumer := stream + "." + name
	return []string{"$JS.ACK." + consumer + ".>", "$JS.ACK.*.*." + consumer + ".>"}
}
