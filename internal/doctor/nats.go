package doctor

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// oldestNATS is the first release with atomic batches.
var oldestNATS = version.MajorMinor(2, 12)

// JudgeBus takes the results of bus.Inspect.
func JudgeBus(c bus.Condition, err error) []*pb.Finding {
	r := report{check: "nats"}
	if err != nil {
		return []*pb.Finding{r.add(Problem, "", "%v; the gateway's log has the cause", err)}
	}
	if running, err := version.ParseGeneric(c.Version); err == nil && running.LessThan(oldestNATS) {
		r.add(Problem, "", "nats-server %s is too old; Sexton needs %s", c.Version, oldestNATS)
	}
	if !c.InProcess && !c.Authenticated {
		r.add(Warning, "", "it asks for no credentials, and whoever reaches it commands the workers")
	}
	if c.Limit > 0 && c.Stored > c.Limit/10*8 {
		r.add(Warning, "", "the account uses %d of its %d bytes; a full one takes no pushes", c.Stored, c.Limit)
	}
	for _, stream := range c.Streams {
		switch {
		case stream.Err != nil:
			r.add(Problem, stream.Name, "%v", stream.Err)
		case len(stream.Offline) > 0:
			r.add(Warning, stream.Name, "its copies on %s are offline", strings.Join(stream.Offline, ", "))
		case c.Clustered && stream.Replicas < 3:
			r.add(Warning, stream.Name, "with --replicas %d it does not outlast the loss of a server", stream.Replicas)
		}
	}
	return r.orOK("", "nats-server %s has every stream, with %d MiB stored", c.Version, c.Stored>>20)
}
