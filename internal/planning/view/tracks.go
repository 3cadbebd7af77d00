package view

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// A case about a workload can follow pushes, with one track for each. Operators answer each push on its own, other jobs
// respect those that are held back, and a tag is kept while a case remembers it. Outside the job itself, only this file
// knows where a stored case has its tracks.

// FollowsPushes reports whether a case has such a memory, even an empty one.
func FollowsPushes(decided *pb.Case) bool { return decided.GetRefresh() != nil }

// Tracks returns a case's tracks, which are in the order of its standings.
func Tracks(decided *pb.Case) []*pb.Track { return decided.GetRefresh().GetTracks() }

// TrackAt returns the track that a case's standing is about, or nil if there is none.
func TrackAt(decided *pb.Case, standing int) *pb.Track {
	if tracks := Tracks(decided); standing < len(tracks) {
		return tracks[standing]
	}
	return nil
}

// RefusedPushes returns the pushes that stand rejected or dropped for images that the case no longer follows.
func RefusedPushes(decided *pb.Case) []*pb.RefusedPush { return decided.GetRefresh().GetRefused() }

// AdmissionProblem says why the pods of a case's workload may not get their digests at admission, or returns "".
func AdmissionProblem(decided *pb.Case) string { return decided.GetRefresh().GetAdmissionProblem() }

// Repositories returns the names of the repository that a track is about. That of a workload's sources has none.
func Repositories(track *pb.Track) (repositories []string) {
	if track.GetFollowing() != nil {
		return track.GetNames()
	}
	for _, name := range track.GetNames() {
		if repository := imagename.Repository(name); repository != "" {
			repositories = append(repositories, repository)
		}
	}
	return repositories
}

// StalledPushes returns the pushes whose rollout stalled in a case, or is taken back there.
func StalledPushes(decided *pb.Case) []*pb.Push {
	var stalled []*pb.Push
	for i, standing := range decided.GetStandings() {
		track := TrackAt(decided, i)
		if track != nil && (ledger.IsStall(standing.GetReason()) || track.GetPush().GetRollback() != nil) {
			stalled = append(stalled, track.GetPush())
		}
	}
	return stalled
}

// IsAboutWorkload reports whether a case is of a job whose cases are about workloads.
func (v *View) IsAboutWorkload(key Key) bool { return slices.Contains(v.schema.WorkloadJobs, key.Job) }

// WorkloadKeys returns the keys that the cases about a workload have, whether they exist or not.
func (v *View) WorkloadKeys(uid string) []Key {
	var keys []Key
	for _, job := range v.schema.WorkloadJobs {
		keys = append(keys, Key{Job: job, UID: uid})
	}
	return keys
}
