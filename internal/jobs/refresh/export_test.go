package refresh

import "slices"

// Events returns the name of each edge's event.
func Events() (names []string) {
	for _, edge := range edges {
		names = append(names, string(edge.on))
	}
	return names
}

// CanReach reports whether one decision may take a track from one state to another. It can take several edges, but
// only in the table's order, and the edge for a new cause if and only if there is one.
func CanReach(from, to State, hasNewCause bool) bool {
	if hasNewCause {
		from = transition(from, triggered)
	}
	reached := []State{from}
	for _, edge := range edges {
		isEntered := slices.ContainsFunc(edge.from, func(state State) bool { return slices.Contains(reached, state) })
		if isEntered && edge.on != triggered {
			reached = append(reached, edge.to)
		}
	}
	return slices.Contains(reached, to)
}
