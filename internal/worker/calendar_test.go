package worker

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

var epoch = time.Unix(1000, 0)

func throttled(namespace string, since time.Time) *pb.Entry {
	return &pb.Entry{Rule: "shop", Reason: "Throttled", Target: &pb.Ref{Namespace: namespace}, Time: timestamppb.New(since)}
}

func TestABacklogOfWaitingCommandsIsSpreadOutAndDelaysNoOther(t *testing.T) {
	var c calendar
	stuck := throttled("shop", epoch.Add(-time.Hour))
	perSecond := map[time.Duration]int{}
	for range 5000 {
		perSecond[c.book(stuck, epoch, time.Second).Truncate(time.Second)]++
	}
	for second := time.Second; second <= 50*time.Second; second += time.Second {
		if perSecond[second] != retriesPerSecond {
			t.Errorf("%d are due after %s", perSecond[second], second)
		}
	}
	for _, other := range []*pb.Entry{{Rule: "other", Reason: "Throttled"}, {Rule: "shop", Reason: "Conflict"}} {
		if delay := c.book(other, epoch, time.Second); delay != time.Second {
			t.Errorf("%v waits %s", other, delay)
		}
	}
	delay := c.book(stuck, epoch.Add(time.Minute), time.Second)
	if delay != time.Second || len(c.booked) != 1 || len(c.backlogUntil) != 0 {
		t.Errorf("a minute later it waits %s, and %d seconds are still booked", delay, len(c.booked))
	}
}

func TestABacklogDoesNotReturnAtOnceAfterALongRetryAfter(t *testing.T) {
	var c calendar
	perSecond := map[time.Duration]int{}
	for range 5000 {
		perSecond[c.book(throttled("shop", epoch), epoch, time.Minute).Truncate(time.Second)]++
	}
	for delay, count := range perSecond {
		if delay < time.Minute || count > retriesPerSecond+2*sparePerSecond {
			t.Errorf("%d are due after %s", count, delay)
		}
	}
}

// backlog is 5,000 commands that arrive at once and never get through.
type backlog struct {
	calendar
	now time.Time
	// due holds the commands by the tenth of a second in which they come back.
	due map[int64][]blocked
}

type blocked struct {
	entry      *pb.Entry
	deliveries int
}

func newBacklog(namespaces int) *backlog {
	c := &backlog{now: epoch, due: map[int64][]blocked{}}
	for i := range 5000 {
		c.attempt(blocked{entry: throttled(fmt.Sprint("team-", i%namespaces), epoch)})
	}
	return c
}

// doubled is the delay of a waiting command, without its jitter.
func doubled(deliveries int) time.Duration { return min(firstWait<<min(deliveries-1, 10), longestWait) }

func (c *backlog) attempt(command blocked) {
	command.deliveries++
	tenth := c.now.Add(c.book(command.entry, c.now, doubled(command.deliveries))).UnixMilli() / 100
	c.due[tenth] = append(c.due[tenth], command)
}

// pass lets time go by, and returns the number of attempts in it.
func (c *backlog) pass(d time.Duration) (attempts int) {
	for end := c.now.Add(d); c.now.Before(end); c.now = c.now.Add(100 * time.Millisecond) {
		for _, command := range c.due[c.now.UnixMilli()/100] {
			c.attempt(command)
			attempts++
		}
	}
	return attempts
}

func TestABacklogKeepsToOneRateWhateverItsAgesAndNamespaces(t *testing.T) {
	for _, namespaces := range []int{1, 5, 5000} {
		c := newBacklog(namespaces)
		for second := range 600 {
			if attempts := c.pass(time.Second); attempts < retriesPerSecond || attempts > retriesPerSecond+2*sparePerSecond {
				t.Fatalf("in %d namespaces, second %d has %d attempts", namespaces, second, attempts)
			}
		}
	}
}

func TestACommandsFirstAttemptsWaitForNoneThatIsStuck(t *testing.T) {
	for _, namespaces := range []int{1, 2, 5, 50} {
		for after := time.Second; after <= 40*time.Second; after += 700 * time.Millisecond {
			expectOnTime(t, namespaces, after, "elsewhere")
		}
		// Until then, the backlog's own commands are newcomers too.
		expectOnTime(t, namespaces, 40*time.Second, "team-0")
	}
}

func expectOnTime(t *testing.T, namespaces int, after time.Duration, namespace string) {
	t.Helper()
	c := newBacklog(namespaces)
	c.pass(after)
	fresh := throttled(namespace, c.now)
	for deliveries := 1; deliveries <= 7; deliveries++ {
		delay := c.book(fresh, c.now, doubled(deliveries))
		if delay != doubled(deliveries) {
			t.Errorf("in %s, %s after a backlog in %d namespaces, it waits %s after attempt %d",
				namespace, after, namespaces, delay, deliveries)
		}
		c.pass(delay)
	}
}
