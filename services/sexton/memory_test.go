package main

import "testing"

func TestTheHeapGrowsByWhatACollectionHasToRead(t *testing.T) {
	const mib = 1 << 20
	for name, test := range map[string]struct {
		heap          heapUse
		calm, inFlood int
	}{
		"before the first collection": {heap: heapUse{}, calm: 100, inFlood: 100},
		"a small process":             {heap: heapUse{live: 8 * mib, withPointers: 4 * mib}, calm: 100, inFlood: 200},
		"mostly buffers":              {heap: heapUse{live: 64 * mib, withPointers: 16 * mib}, calm: 25, inFlood: 225},
		"large clusters":              {heap: heapUse{live: 1000 * mib, withPointers: 824 * mib}, calm: 80, inFlood: 92},
		"gigabytes of buffers":        {heap: heapUse{live: 4000 * mib, withPointers: 16 * mib}, calm: 1, inFlood: 3},
	} {
		if calm, inFlood := test.heap.gcPercent(false), test.heap.gcPercent(true); calm != test.calm || inFlood != test.inFlood {
			t.Errorf("%s: it grows by %d%%, and in a flood by %d%%; want %d%% and %d%%", name, calm, inFlood, test.calm, test.inFlood)
		}
	}
}
