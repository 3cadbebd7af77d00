package bus

import (
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/services"
)

// PeerUser is the name under which the servers of a cluster know each other.
const PeerUser = "peer"

// User is one service's identity on the bus. Its name is SERVICE, or SERVICE.CLUSTER for a watcher or a worker.
type User struct {
	Service, Cluster string
}

// UsersFor lists the users that serve some clusters.
func UsersFor(clusters ...string) []User {
	users := []User{{Service: services.Gateway}, {Service: services.Planner}}
	for _, cluster := range clusters {
		for _, service := range append([]string{services.Watcher}, services.Workers()...) {
			users = append(users, User{service, cluster})
		}
	}
	return users
}

// Name is what the service gives as --nats-user.
func (u User) Name() string { return strings.TrimSuffix(u.Service+"."+u.Cluster, ".") }

// inbox is where the user's replies arrive, and no other user's.
func (u User) inbox() string { return join("_INBOX.", u.Service, u.Cluster) }

// Permissions returns all that the user may do, among these users.
func (u User) Permissions(all []User) *server.Permissions {
	may := &server.Permissions{Publish: &server.SubjectPermission{}, Subscribe: &server.SubjectPermission{Allow: []string{u.inbox() + ".>"}}}
	publish := func(subjects ...string) { may.Publish.Allow = append(may.Publish.Allow, subjects...) }
	answer := func(subjects ...string) {
		may.Subscribe.Allow, may.Response = append(may.Subscribe.Allow, subjects...), &server.ResponsePermission{MaxMsgs: 1, Expires: time.Minute}
	}
	record := func(kind string) string { return join(statePrefix+kind+".", u.Cluster) }

	if u.Service == services.Planner {
		publish(statePrefix+">", commandPrefix+">", ledgerPrefix+">", checkpointSubject, "$JS.API.>", "$JS.FC.>", presencePrefix+">")
		publish("$JS.SNAPSHOT.>") // for `sexton backup` and `sexton restore`
		answer(progressSubject)
		return may
	}
	publish(jsAPI+"STREAM.INFO.*", jsAPI+"STREAM.MSG.GET."+stateStream, presencePrefix+join("instance.", u.Cluster, u.Service)+".*")
	switch u.Service {
	case services.Gateway:
		publish(statePrefix+"tag.*", statePrefix+"cursor.*", controlsSubject, statePrefix+"identity.*", statePrefix+"outcome.>",
			statePrefix+"answer.>", statePrefix+"ruling.>", ledgerPrefix+">", // Only a gateway from before answers stores rulings.
			statePrefix+"term.*."+services.Watcher, progressSubject, objectQueryPrefix+"*", serviceQueryPrefix+">", witnessQueryPrefix+"*",
			jsAPI+"INFO", jsAPI+"CONSUMER.INFO."+commandsStream+".*", jsAPI+"STREAM.MSG.GET."+commandsStream, "$JS.FC.>")
		publish(slices.Concat(toRead(stateStream, "*"), toRead(historyStream, "*"), toRead(ledgerStream, "*"), toRead(presenceStream, "*"))...)
		for _, other := range all {
			if other.Service == services.Watcher {
				may.Publish.Deny = append(may.Publish.Deny, toRead(ledgerStream, consumerName(eventsReader, other.Cluster))...)
			}
		}
	case services.Watcher:
		publish(record("object")+".>", record("cluster"), record("identity"), record("term")+"."+services.Watcher, controlsSubject,
			record("mark"), record("answer")+"."+ledger.RecoveredAnswer,
			record("outcome")+".*", join(ledgerPrefix, u.Cluster)+".>", // to bury a message
			presencePrefix+join("lease.", u.Cluster, services.Watcher), jsAPI+"STREAM.MSG.GET."+presenceStream)
		publish(slices.Concat(toRead(stateStream, "*"), toWork(ledgerStream, consumerName(eventsReader, u.Cluster)))...)
		answer(join(objectQueryPrefix, u.Cluster), join(versionQueryPrefix, u.Cluster), join(serviceQueryPrefix, u.Cluster, u.Service),
			join(witnessQueryPrefix, u.Cluster))
	default:
		publish(record("outcome")+".*", join(ledgerPrefix, u.Cluster)+".>", join(versionQueryPrefix, u.Cluster))
		publish(toWork(commandsStream, consumerName(u.Service, u.Cluster))...)
		if answer(join(serviceQueryPrefix, u.Cluster, u.Service)); u.Service == services.Deleter {
			publish(objectQueryPrefix + "*") // an anchor's owner may be in any cluster
		}
		if own := join(copyPrefix, u.Cluster, u.Service) + ".>"; u.Service == services.Deleter || u.Service == services.Finalizer {
			// The server holds a consumer to the filter that is in the subject of its creation.
			publish(own, jsAPI+"CONSUMER.CREATE."+copiesStream+".*."+own, jsAPI+"CONSUMER.DELETE."+copiesStream+".*",
				jsAPI+"CONSUMER.INFO."+copiesStream+".*", jsAPI+"CONSUMER.MSG.NEXT."+copiesStream+".*")
		}
	}
	return may
}

const jsAPI = "$JS.API."

// toRead returns the subjects that it takes to make, use and drop a consumer of one's own.
func toRead(stream, name string) []string {
	consumer := stream + "." + name
	return []string{
		jsAPI + "CONSUMER.CREATE." + consumer, jsAPI + "CONSUMER.CREATE." + consumer + ".>", jsAPI + "CONSUMER.DELETE." + consumer,
		jsAPI + "CONSUMER.INFO." + consumer, jsAPI + "CONSUMER.MSG.NEXT." + consumer,
	}
}

// toWork returns those that it takes to work off a queue. A server has two forms of acknowledgement subject.
func toWork(stream, name string) []string {
	consumer := stream + "." + name
	return []string{jsAPI + "CONSUMER.INFO." + consumer, jsAPI + "CONSUMER.MSG.NEXT." + consumer, "$JS.ACK." + consumer + ".>", "$JS.ACK.*.*." + consumer + ".>"}
}
