package refresh

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A store that is an older copy lacks the refreshes that came after it, but each that wrote a template has left its stamp
// on the workload. So a case remembers its own stamps, and acts on nothing that is older than a stamp which is not its own.
// That would pin an image that has been replaced since, or roll again for an edit that the pods have.

// keptStamps bounds the stamps that a case has issued and not seen.
const keptStamps = 8

// lastStamp returns the later of the stamps on the workload and on its template, or "".
func (w *Workload) lastStamp() string {
	own, template := w.Object.GetAnnotations()[annotation.RefreshedFor], w.templateStamp()
	if isLater(template, own) {
		return template
	}
	return own
}

func isLater(stamp, other string) bool {
	return annotation.StampTime(stamp).After(annotation.StampTime(other))
}

// isForeign reports whether a workload's stamp is new to a case, and not one of its own.
func isForeign(stamp string, known *pb.Stamps) bool {
	return isLater(stamp, known.GetSeen()) && !slices.Contains(known.GetIssued(), stamp)
}

// noteStamp learns of the workload's last stamp. One that is foreign ends the attempt, whose tracks are then assessed again.
func (d *decision) noteStamp() {
	stamp := d.lastStamp()
	if !isLater(stamp, d.memory.GetStamps().GetSeen()) {
		return
	}
	known := &pb.Stamps{Seen: stamp, Issued: d.memory.GetStamps().GetIssued(), Foreign: d.memory.GetStamps().GetForeign()}
	if isForeign(stamp, d.memory.GetStamps()) && !d.isFromEarlierRelease(stamp) {
		if !d.isToCome(annotation.StampTime(stamp)) { // Such a date says nothing of what came before it.
			known.Foreign = stamp
		}
		for _, stored := range d.memory.GetTracks() {
			if stored.Phase == running {
				stored.Phase = open
			}
		}
	}
	known.Issued = slices.DeleteFunc(slices.Clone(known.GetIssued()), func(issued string) bool { return !isLater(issued, stamp) })
	d.memory.Stamps = known
}

// isFromEarlierRelease reports whether a stamp is this case's own, from a planner that kept no list of those.
func (d *decision) isFromEarlierRelease(stamp string) bool {
	stamped, started := annotation.StampTime(stamp), d.memory.GetLastStarted().AsTime()
	return stamp == d.attempt().GetStamp() || stamped.Equal(started.Truncate(time.Microsecond)) ||
		d.memory.GetStamps() == nil && stamped.Before(started)
}

// issueStamp returns the stamp of a new attempt, and remembers it.
func (d *decision) issueStamp(cause *pb.Push) string {
	stamp, known := annotation.Stamp(d.nextStampTime(), cause.GetId()), d.memory.GetStamps()
	issued := append(slices.Clone(known.GetIssued()), stamp)
	if len(issued) > keptStamps { // The first stays, since an outage that began during its write is the likeliest case.
		issued = slices.Delete(issued, 1, 2)
	}
	d.memory.Stamps = &pb.Stamps{Seen: known.GetSeen(), Issued: issued, Foreign: known.GetForeign()}
	return stamp
}

// foreignTime returns when the last foreign refresh was decided, on the slower clock, or the zero time.
func (d *decision) foreignTime() time.Time {
	foreign := d.memory.GetStamps().GetForeign()
	if foreign == "" {
		return time.Time{}
	}
	return earlier(annotation.StampTime(foreign), d.cluster.ClusterTime(annotation.StampTime(foreign)))
}

// overtaken says that a foreign refresh came after a track's push or change, or returns nil.
func (d *decision) overtaken(t *track) *ledger.Verdict {
	foreign, at := d.memory.GetStamps().GetForeign(), d.foreignTime().UTC().Format(time.RFC3339)
	switch {
	case foreign == "":
		return nil
	case isChange(t.Push) && !t.Push.GetDated().AsTime().After(d.foreignTime()):
		return ledger.Say(ledger.Skipped, ledger.Superseded, "a refresh of %s, which this store has no record of, has covered %s",
			at, describePush(t.Push))
	case !isChange(t.Push) && pushes.TakenAt(t.Push).Before(annotation.StampTime(foreign)):
		return ledger.Say(ledger.Skipped, ledger.Superseded,
			"a refresh of %s, which this store has no record of, came after the push of %s; if that is still the image to run, "+
				"announce it again with --force", at, describePush(t.Push))
	default:
		return nil
	}
}

// changeID begins with what identifies the contents, so that a stamp tells which contents it was for.
func (d *decision) changeID(news change) string {
	return d.contentsID(news) + ledger.ID(d.cluster.Name, news.source, news.hash, news.at.Format(time.RFC3339Nano))[contentsIDLength:]
}

const contentsIDLength = 10

func (d *decision) contentsID(news change) string {
	return ledger.ID(d.cluster.Name, news.source, news.hash)[:contentsIDLength]
}

// dateByStamp dates a change by the foreign refresh that was made for it, if there is one. The watcher takes an edit for new
// that it has not seen and that the API server has no date for, such as the removal of a key.
func (d *decision) dateByStamp(news change, formerly *timestamppb.Timestamp) change {
	_, cause, _ := strings.Cut(d.memory.GetStamps().GetForeign(), " ")
	if strings.HasPrefix(cause, d.contentsID(news)) && formerly.AsTime().Before(d.foreignTime()) {
		news.made = earlier(news.made, d.foreignTime())
	}
	return news
}
