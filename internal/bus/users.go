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
	default:
		return Permissions{}, fmt.Errorf("the bus has no permissions for the role of the service %s", service.Name)
	}
	return p, nil
}

// grantBasics lets a user open the streams, read single records of the state, and send its own heartbeat.
func (p *Permissions) grantBasics(u User) {
	p.publish(jsAPI + "STREAM.INFO.*")
	p.getMessages(stateStream)
	p.publish(presencePrefix + join("instance.", u.Cluster, u.Service) + ".*")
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
	// The gateway may use any consumer of the ledger, except those from which the watchers write Kubernetes Events.
	for _, other := range all {
		if other.Service == services.Watcher {
			p.DenyPublish = append(p.DenyPublish, toRead(ledgerStream, consumerName(eventsReader, other.Cluster))...)
		}
	}
}

func (p *Permissions) grantWatcher(cluster string) {
	p.publish(stateSubject("object", cluster)+".>", stateSubject("cluster", cluster), stateSubject("identity", cluster))
	p.publish(stateSubject("term", cluster, services.Watcher), controlsSubject)
	p.publish(stateSubject("mark", cluster), stateSubject("answer", cluster, ledger.RecoveredAnswer))
	p.reportOutcomes(cluster) // A watcher makes a dead letter of a message that it cannot decode.
	p.publish(presencePrefix + join("lease.", cluster, services.Watcher))
	p.getMessages(presenceStream)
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

// toWork returns the subjects that it takes to work off a queue. A server has two forms of acknowledgement subject.
func toWork(stream, name string) []string {
	consumer := stream + "." + name
	return []string{
		jsAPI + "CONSUMER.INFO." + consumer,
		jsAPI + "CONSUMER.MSG.NEXT." + consumer,
		"$JS.ACK." + consumer + ".>",
		"$JS.ACK.*.*." + consumer + ".>",
	}
}
