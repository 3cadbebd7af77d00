package agenda

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sexton-dev/sexton/internal/planning/view"
)

// dueCases holds the cases that have to be decided. They are in groups, by their job and the part of their id, which is the
// rule where a job has a case for each. The groups take turns, so that one rule's flood keeps no other rule waiting. The zero
// value is empty.
type dueCases struct {
	groups map[group]*dueGroup
	// cycle holds the groups that have yet to have their turn, in their order.
	cycle []group
}

type group struct{ job, part string }

type dueGroup struct {
	uids map[string]struct{}
	// round holds those of the cases that are being worked through, in their order.
	round []string
}

func groupOf(key view.Key) group { return group{job: key.Job, part: key.Part()} }

func compareGroups(a, b group) int {
	return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.part, b.part))
}

func (d *dueCases) add(key view.Key) {
	if d.groups == nil {
		d.groups = map[group]*dueGroup{}
	}
	in := groupOf(key)
	if d.groups[in] == nil {
		d.groups[in] = &dueGroup{uids: map[string]struct{}{}}
	}
	d.groups[in].uids[key.UID] = struct{}{}
}

func (d *dueCases) remove(key view.Key) {
	in := groupOf(key)
	if due := d.groups[in]; due != nil {
		delete(due.uids, key.UID)
		if len(due.uids) == 0 {
			delete(d.groups, in)
		}
	}
}

// hasAnyOf reports whether one of a group's cases is due.
func (d *dueCases) hasAnyOf(in group) bool { return d.groups[in] != nil }

// next returns a case that is due, in an order that depends only on which were added when.
func (d *dueCases) next() (key view.Key, found bool) {
	for len(d.groups) > 0 {
		if len(d.cycle) == 0 {
			d.cycle = slices.SortedFunc(maps.Keys(d.groups), compareGroups)
		}
		in := d.cycle[0]
		d.cycle = d.cycle[1:]
		if due := d.groups[in]; due != nil {
			return view.Key{Job: in.job, UID: due.next()}, true
		}
	}
	return view.Key{}, false
}

func (g *dueGroup) next() string {
	for {
		if len(g.round) == 0 {
			g.round = slices.Sorted(maps.Keys(g.uids))
		}
		uid := g.round[0]
		g.round = g.round[1:]
		if _, isDue := g.uids[uid]; isDue {
			return uid
		}
	}
}
