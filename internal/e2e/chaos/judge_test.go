package chaos

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// at returns the time so many seconds into a run.
func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func writeAt(second int) sandbox.Write { return sandbox.Write{Time: at(second), Finished: at(second)} }

func TestTheJudgeAllowsAPauseOnlyTheAttemptsThatMayHaveBeenInFlight(t *testing.T) {
	r := &run{longestFreeze: 5 * time.Second}
	r.pauses = []*pause{{ban: ban{from: at(10), until: at(60)}, rule: poolsRule}, {ban: ban{from: at(100)}}}
	for name, c := range map[string]struct {
		rule            string
		caused, written int
		wrong           bool
	}{
		"before the pause":                     {poolsRule, 0, 9, false},
		"older work, within the allowance":     {poolsRule, 9, 35, false},
		"older work, past the allowance":       {poolsRule, 9, 36, true},
		"work that was made under the pause":   {poolsRule, 11, 12, true},
		"under another rule":                   {stacksRule, 11, 12, false},
		"after the resume was sent":            {poolsRule, 11, 61, false},
		"under no rule, with all of it paused": {"", 101, 102, true},
	} {
		if err := r.examinePauses(writeAt(c.written), c.rule, at(c.caused)); (err != nil) != c.wrong {
			t.Errorf("%s: the judge says %v", name, err)
		}
	}
}

func TestTheJudgeAllowsOneRefreshForEachPush(t *testing.T) {
	for name, c := range map[string]struct {
		// pushes has an item for each round. A round lasts 10 s.
		pushes, written []int
		wrong           bool
	}{
		"one each":                                 {[]int{1, 1}, []int{1, 11}, false},
		"a write without a push":                   {nil, []int{1}, true},
		"a second rollout":                         {[]int{1, 1}, []int{1, 2}, true},
		"both of two pushes":                       {[]int{2}, []int{1, 2}, false},
		"the newer of two, in the next round":      {[]int{2, 1}, []int{1, 11, 12}, false},
		"the same, after both were made":           {[]int{2, 1}, []int{1, 2, 11, 12}, true},
		"an overtaken push excuses no later round": {[]int{2, 1, 1}, []int{1, 11, 21, 22}, true},
	} {
		a := &app{App: rig.App{Refresh: "rollout"}}
		for i, pushes := range c.pushes {
			a.rounds = append(a.rounds, round{began: at(10 * i), pushes: pushes})
		}
		var writes []sandbox.Write
		for _, second := range c.written {
			writes = append(writes, writeAt(second))
		}
		if err := a.examineRounds(writes); (err != nil) != c.wrong {
			t.Errorf("%s: the judge says %v", name, err)
		}
	}
}
