package refresh

import (
	"slices"
	"strings"

	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// flappingStreak is how many reloads in a row, each hard on the last, get a warning.
const flappingStreak = 3

// notices says what the workload asks for and does not get.
func (d *decision) notices() []*ledger.Verdict {
	if d.Namespace == nil {
		return nil
	}
	all := d.unsupported()
	i := slices.IndexFunc(d.tracks, func(t *track) bool { return t.use.isConfig() })
	if i < 0 {
		return all
	}
	if d.tracks[i].GetStreak() >= flappingStreak {
		all = append(all, ledger.Say(ledger.Waiting, ledger.Flapping, "what it reads keeps changing, so it is reloaded as often as its cooldown allows"))
	}
	add := func(format string, args ...any) {
		all = append(all, ledger.Say(ledger.Skipped, ledger.NotWatched, format, args...))
	}
	followed := d.followedSources()
	if len(followed) > maxSources {
		add("only the first %d of its ConfigMaps and Secrets cause a reload", maxSources)
	}
	for _, kind := range []string{kinds.ConfigMap.Name, kinds.Secret} {
		switch state := d.cluster.KindState(kind); {
		case !d.reloader().NamesAny(kind) && !slices.ContainsFunc(followed, func(source string) bool { return strings.HasPrefix(source, kind) }):
		case kind == kinds.Secret && !d.cluster.State.GetWatchesSecrets():
			add("its Secrets cause no reload, since the watcher runs without --watch-secrets")
		case state.GetHashed() && state.GetOnDemand():
			add("its %ss cause no reload, since the watcher may not list and watch them", kind)
		}
	}
	return all
}

// reportNotices records each notice once.
func (d *decision) reportNotices() {
	reported := d.memory.GetNotices()
	d.memory.Notices = nil
	notices := d.notices()
	if !d.cluster.View.LookUps && slices.ContainsFunc(d.tracks, func(t *track) bool { return t.use.poll > 0 }) {
		notices = append(notices, ledger.Say(ledger.Skipped, ledger.NotWatched, "its images are not polled, since the planner runs with --registry-lookups=false"))
	}
	for _, notice := range notices {
		id := ledger.ID(notice.Message)
		if d.memory.Notices = append(d.memory.Notices, id); !slices.Contains(reported, id) {
			d.record(&track{Track: &pb.Track{}, standing: &pb.Standing{}}, ledger.Refresh, d.Ref, notice)
		}
	}
}
