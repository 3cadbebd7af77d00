package doctor

import (
	"errors"
	"strings"

	"github.com/sexton-dev/sexton/internal/bus"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// JudgeBus finds all that is wrong or risky about NATS. It takes the results of bus.Inspect.
func JudgeBus(c bus.Condition, err error) []*pb.Finding {
	r := report{check: "nats", findings: JudgeStorage(c, err)}
	if err != nil {
		return r.findings
	}
	if !c.InProcess && !c.Authenticated {
		r.add(Warning, "", "it asks for no credentials, and whoever reaches it commands the workers")
	}
	for _, stream := range c.Streams {
		if stream.Err != nil { // JudgeStorage has reported it.
			continue
		}
		switch {
		case stream.Unbudgeted:
			r.add(Warning, stream.Name,
				"it has no limit, and can take the room that pushes need; give the planner a --storage that NATS has room for")
		case len(stream.Offline) > 0:
			r.add(Warning, stream.Name, "its copies on %s are offline", strings.Join(stream.Offline, ", "))
		case c.Clustered && stream.Replicas < 3:
			r.add(Warning, stream.Name, "with --replicas %d it does not outlast the loss of a server", stream.Replicas)
		}
	}
	return r.orOK("", "nats-server %s has every stream, with %d MiB stored", c.Version, c.Stored>>20)
}

// JudgeStorage finds what keeps the bus from storing, now or soon. It takes the results of bus.Inspect.
func JudgeStorage(c bus.Condition, err error) []*pb.Finding {
	r := report{check: "nats"}
	switch {
	case errors.Is(err, bus.ErrDisconnected):
		r.add(Problem, "", "%v; the gateway's log has the cause", err)
	case err != nil:
		r.add(Problem, "", "%v", err)
	case c.Unwritable != nil:
		r.add(Problem, "", "pushes and pauses cannot be stored: %v", c.Unwritable)
	case c.Limit > 0 && c.Stored > c.Limit/10*8:
		r.add(Warning, "",
			"the bus uses %s of the %s that it has room for, and a full one takes no pushes; give it more, or lower --retention",
			bus.Size(c.Stored), bus.Size(c.Limit))
	}
	for _, stream := range c.Streams {
		result := Warning
		if stream.Refuses {
			result = Problem
		}
		if stream.Err != nil {
			r.add(Problem, stream.Name, "%v", stream.Err)
		} else if stream.Full != "" {
			r.add(result, stream.Name, "%s has used up its %s of the budget: %s", stream.Name, bus.Size(stream.Limit), stream.Full)
		}
	}
	return r.findings
}
