package planner

import (
	"container/list"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// line orders the commands that wait for room in one queue, so that no flood keeps other work waiting. It is a tree:
//
//	rules         take turns, with one command each
//	 runs         keep their order: a run is either all inside namespaces, or all cluster-scoped
//	  namespaces  take turns
//	   commands   keep their order
//
// The runs are there since a rule deletes in the order of its kinds, and may list a cluster-scoped one first or last.
type line struct {
	rules *branch
	// commands holds the leaves by their ids.
	commands map[string]*branch
}

// branch is a node of that tree. Only the root is ever without a command under it.
type branch struct {
	name   string
	parent *branch
	// place is the branch's element among the children of its parent.
	place    *list.Element
	children list.List
	// byName is set if the children take turns.
	byName map[string]*branch
	// command is set in a leaf.
	command bus.Event
}

func newLine() *line {
	return &line{rules: &branch{byName: map[string]*branch{}}, commands: map[string]*branch{}}
}

func (l *line) length() int { return len(l.commands) }

func (l *line) has(command *pb.Command) bool { return l.commands[command.GetId()] != nil }

// add puts a command behind those of its rule and namespace, unless it is in the line already.
func (l *line) add(event bus.Event) {
	command, _ := event.Data.(*pb.Command)
	if l.has(command) {
		return
	}
	var ruleKey string
	if rules := command.GetRules(); len(rules) > 0 {
		ruleKey = ledger.RuleKey(rules[0])
	}
	namespace := kinds.Home(command.GetTarget())
	scope := "namespaced"
	if namespace == "" {
		scope = "cluster"
	}
	rule := l.rules.child(ruleKey)
	run := branchAt(rule.children.Back())
	if run == nil || run.name != scope {
		run = rule.append(&branch{name: scope, byName: map[string]*branch{}})
	}
	l.commands[command.GetId()] = run.child(namespace).append(&branch{name: command.GetId(), command: event})
}

// take removes so many commands at most, and returns them in their turns.
func (l *line) take(count int) (taken []bus.Event) {
	for len(taken) < count && l.length() > 0 {
		at := l.rules
		for at.children.Len() > 0 {
			first := at.children.Front()
			if at.byName != nil {
				at.children.MoveToBack(first)
			}
			at = branchAt(first)
		}
		taken = append(taken, at.command)
		l.remove(at.name)
	}
	return taken
}

// remove takes the command with an id out, if it is there, and each branch that this leaves empty.
func (l *line) remove(id string) {
	at := l.commands[id]
	delete(l.commands, id)
	for ; at != nil && at.parent != nil && at.children.Len() == 0; at = at.parent {
		at.parent.children.Remove(at.place)
		delete(at.parent.byName, at.name)
	}
}

// summary returns the line as others are told of it.
func (l *line) summary() bus.Line {
	summary := bus.Line{Length: l.length()}
	for _, leaf := range l.commands {
		command, _ := leaf.command.Data.(*pb.Command)
		if decided := command.GetDecided().AsTime(); summary.Since.IsZero() || decided.Before(summary.Since) {
			summary.Since = decided
		}
	}
	return summary
}

// child returns the child that has a name among those that take turns, and adds it if there is none.
func (b *branch) child(name string) *branch {
	if b.byName[name] == nil {
		b.byName[name] = b.append(&branch{name: name})
	}
	return b.byName[name]
}

func (b *branch) append(child *branch) *branch {
	child.parent, child.place = b, b.children.PushBack(child)
	return child
}

// branchAt returns nil for no element.
func branchAt(element *list.Element) *branch {
	if element == nil {
		return nil
	}
	return element.Value.(*branch)
}
