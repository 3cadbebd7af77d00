package refresh_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const onlyUsed = "sexton.dev/reload=true sexton.dev/reload-keys=used"

// keyed is a source whose keys are single letters and whose values are numbers, so that each can be its own hash.
type keyed struct {
	w      *world
	fact   *pb.Object
	values map[rune]uint64
}

// keyed publishes a source that has the keys a and b, as the watcher does when it first sees one.
func (w *world) keyed(source string) *keyed {
	k := &keyed{w: w, values: map[rune]uint64{'a': 1, 'b': 1}}
	kind, _, name := kinds.SplitSource(source)
	k.create(kind, name)
	w.pass(time.Minute)
	return k
}

func (k *keyed) create(kind, name string) {
	k.fact = k.w.newObject("v1", kind, name)
	k.fact.Contents = k.contents()
	k.w.publish(k.fact)
}

func (k *keyed) contents() *pb.Contents {
	contents := &pb.Contents{Hash: fmt.Sprint(k.values), Keys: int32(len(k.values)), ByKey: &pb.KeyHashes{}}
	for _, key := range slices.Sorted(maps.Keys(k.values)) {
		contents.ByKey.Keys = append(contents.ByKey.Keys, uint64(key))
		contents.ByKey.Values = append(contents.ByKey.Values, k.values[key])
	}
	if len(k.values) > sourcekeys.MaxKeys {
		contents.ByKey = nil
	}
	return contents
}

// set gives a key a value, or with 0 removes it.
func (k *keyed) set(key rune, value uint64) {
	k.w.now = k.w.now.Add(time.Millisecond)
	k.values[key] = value
	maps.DeleteFunc(k.values, func(_ rune, value uint64) bool { return value == 0 })
	before, now := k.fact.GetContents(), k.contents()
	now.Changed, now.Dated = before.GetChanged(), before.GetDated()
	if now.GetHash() != before.GetHash() {
		now.Changed, now.Dated = timestamppb.New(k.w.clock()), timestamppb.New(k.w.clock())
	}
	sourcekeys.NoteEdits(before, now)
	k.fact.Contents = now
	k.w.publish(k.fact)
}

// remake deletes the source, and after a while creates it with another value for a key.
func (k *keyed) remake(key rune, value uint64, after time.Duration) {
	ref := k.fact.GetRef()
	k.w.tell(ref.GetKind(), &pb.Removed{Cluster: clusterName, Record: &pb.Removed_Object{Object: ref}})
	if after > 0 {
		k.w.pass(after)
	}
	k.values[key] = value
	k.create(ref.GetKind(), ref.GetName())
}

// usesOf says that the pods read some keys of both their sources. With none, these are in volumes that nothing mounts.
func usesOf(keys string) *pb.SourceUses {
	ofSettings := &pb.SourceUse{Unmounted: keys == ""}
	for _, key := range keys {
		ofSettings.Keys = append(ofSettings.Keys, uint64(key))
		ofSettings.Names = append(ofSettings.Names, string(key))
	}
	return &pb.SourceUses{Uses: []*pb.SourceUse{ofSettings, {Source: 1, Keys: ofSettings.GetKeys(), Unmounted: keys == ""}}}
}

func reads(keys string) func(*pb.Workload) {
	return func(spec *pb.Workload) { spec.SourceUses = usesOf(keys) }
}

func (w *world) chooseKeys(a *app, value string) {
	w.now = w.now.Add(time.Millisecond)
	a.fact.Annotations[annotation.ReloadKeys] = value
	a.fact.OptInChanged = timestamppb.New(w.clock())
	w.publishApp(a)
}

func TestWhatChoosesTheUsedKeys(t *testing.T) {
	const key, used, all = "sexton.dev/reload-keys=", `{"triggers": ["config"], "keys": "Used"}`, `{"triggers": ["config"]}`
	for _, c := range []struct {
		template, workload, namespace string
		rules                         []string
		onlyUsed                      bool
		reports                       int
	}{
		{},
		{workload: key + "used", onlyUsed: true},
		{workload: key + "_USED_", onlyUsed: true},
		{template: key + "used", workload: key + "all", onlyUsed: true},
		{template: key + "All", workload: key + "used"},
		{namespace: key + "used", onlyUsed: true},
		{workload: key, namespace: key + "used", onlyUsed: true},
		{workload: key + "all", namespace: key + "used"},
		{workload: key + "true", namespace: key + "used", rules: []string{used}, reports: 1},
		{rules: []string{used}, onlyUsed: true},
		{rules: []string{used, used}, onlyUsed: true},
		{rules: []string{used, all}},
		{rules: []string{all, used}},
		{rules: []string{used, `{}`}, onlyUsed: true},
		{namespace: key + "all", rules: []string{used}},
		{namespace: key + "used", rules: []string{all}, onlyUsed: true},
	} {
		annotate := func(spec *pb.Workload) { spec.TemplateAnnotations = pairs(c.template) }
		a := reader("sexton.dev/reload=true "+c.workload, reads("a"), annotate)
		w := newWorld(t, a)
		w.namespace.Annotations = pairs(c.namespace)
		w.publish(w.namespace)
		for i, spec := range c.rules {
			rule := w.newObject(rules.APIVersion, refresh.RuleKind, fmt.Sprint("rule", i))
			rule.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}}
			if i == 0 {
				w.rule = rule
			} else {
				w.secondRule = rule
			}
			w.publish(rule)
		}
		source := w.keyed(settings)
		source.set('b', 2)
		w.pass(time.Hour)
		forUnused := len(w.effects)
		source.set('a', 2)
		w.pass(time.Hour)
		if (forUnused == 0) != c.onlyUsed || len(w.effects) != forUnused+1 || w.count(ledger.InvalidAnnotation) != c.reports {
			t.Errorf("%+v: got %d reloads for the unused key, and %v", c, forUnused, w.ledger)
		}
	}
}

// keysCase happens to a workload that reads a and the optional c, of a source that has a and b.
type keysCase struct {
	happen  func(*world, *app, *keyed)
	reloads int
}

func checkKeysCases(t *testing.T, cases map[string]keysCase) {
	t.Helper()
	for name, c := range cases {
		for _, source := range []string{settings, password} {
			a := reader(onlyUsed, reads("ac"))
			w := newWorld(t, a)
			c.happen(w, a, w.keyed(source))
			w.pass(time.Hour)
			if len(w.effects) != c.reloads || w.count(ledger.Superseded) > 0 {
				t.Errorf("%s, of %s: got %q and %v", name, source, w.actions(), w.ledger)
			}
		}
	}
}

func TestOnlyAChangeOfAUsedKeyReloads(t *testing.T) {
	checkKeysCases(t, map[string]keysCase{
		"a used key changes":        {func(_ *world, _ *app, k *keyed) { k.set('a', 2) }, 1},
		"a used key goes":           {func(_ *world, _ *app, k *keyed) { k.set('a', 0) }, 1},
		"a used key comes":          {func(_ *world, _ *app, k *keyed) { k.set('c', 1) }, 1},
		"others change, come, go":   {func(_ *world, _ *app, k *keyed) { k.set('b', 2); k.set('d', 1); k.set('b', 0) }, 0},
		"there and back unseen":     {func(_ *world, _ *app, k *keyed) { k.set('a', 2); k.set('a', 1); k.set('b', 2) }, 1},
		"come and gone unseen":      {func(_ *world, _ *app, k *keyed) { k.set('c', 1); k.set('c', 0) }, 1},
		"made anew, a used key":     {func(_ *world, _ *app, k *keyed) { k.remake('a', 2, time.Minute) }, 1},
		"made anew, another key":    {func(_ *world, _ *app, k *keyed) { k.remake('b', 2, time.Minute) }, 0},
		"made anew and edited":      {func(_ *world, _ *app, k *keyed) { k.remake('a', 2, 0); k.set('b', 2) }, 1},
		"after an edit, made anew":  {func(w *world, _ *app, k *keyed) { k.set('a', 2); w.pass(time.Hour); k.remake('b', 2, 0) }, 1},
		"the clock is put back":     {func(w *world, _ *app, k *keyed) { editAround(w, k, -time.Hour) }, 2},
		"the clock is put forward":  {func(w *world, _ *app, k *keyed) { editAround(w, k, time.Hour) }, 2},
		"ever new keys come and go": {rotateKeys, 0},
		"too many keys": {func(_ *world, _ *app, k *keyed) {
			for i := range rune(sourcekeys.MaxKeys) {
				k.values['d'+i] = 1
			}
			k.set('b', 2)
		}, 1},
		"an unused key during the rollout": {func(w *world, _ *app, k *keyed) {
			w.registry = digest(brokenBuild)
			k.set('a', 2)
			w.pass(time.Minute)
			k.set('b', 2)
		}, 1},
		"newer pods, and then an unused key": {func(w *world, a *app, k *keyed) {
			w.setPaused(true)
			k.set('a', 2)
			w.pass(time.Minute)
			w.remakePods(a)
			w.pass(time.Minute)
			k.set('b', 2)
			w.setPaused(false)
		}, 0},
		"the same, and the planner sees only the end": {func(w *world, a *app, k *keyed) {
			k.set('a', 2)
			w.news = map[string][]proto.Message{}
			w.now = w.now.Add(time.Minute)
			w.remakePods(a)
			w.now = w.now.Add(time.Minute)
			k.set('b', 2)
		}, 0},
	})
}

// editAround edits a used key on either side of a jump of the clock, and unused ones in between.
func editAround(w *world, k *keyed, jump time.Duration) {
	k.set('a', 2)
	w.pass(time.Minute)
	w.ahead = jump
	for _, key := range "bda" {
		k.set(key, 3)
		w.pass(time.Minute)
	}
}

// rotateKeys makes more edits than a fact has room for.
func rotateKeys(w *world, _ *app, k *keyed) {
	for key := 'd'; key < 'd'+100; key++ {
		k.set(key, 1)
		k.set(key, 0)
		w.pass(time.Second)
	}
}

func TestAChangeOfWhichKeysCountRestartsNothingAndLosesNothing(t *testing.T) {
	passOver := func(w *world, k *keyed) { k.set('b', 2); w.pass(time.Minute) }
	readOthers := func(w *world, a *app) { reads("b")(a.fact.GetWorkload()); w.publishApp(a) }
	// downgrade makes the facts and the case those of a release that has no hashes of keys.
	downgrade := func(w *world, a *app, k *keyed) {
		k.set('b', 2)
		w.pass(time.Minute)
		k.fact.Contents.ByKey, a.fact.GetWorkload().SourceUses = nil, nil
		w.publish(k.fact)
		w.publishApp(a)
		w.pass(time.Minute)
		reads("ac")(a.fact.GetWorkload())
		w.publishApp(a)
	}
	checkKeysCases(t, map[string]keysCase{
		"to all":              {func(w *world, a *app, k *keyed) { passOver(w, k); w.chooseKeys(a, "all") }, 0},
		"to all and back":     {func(w *world, a *app, k *keyed) { passOver(w, k); switchTo(w, a, "all", "used") }, 0},
		"an edit, all unseen": {func(w *world, a *app, k *keyed) { w.chooseKeys(a, "all"); k.set('b', 2) }, 1},
		"an edit that overtakes the switch to all": {func(w *world, a *app, k *keyed) {
			w.chooseKeys(a, "all")
			k.set('b', 2)
			w.deliver(k.fact.GetRef().GetKind())
			w.plan()
		}, 1},
		"an edit under all, and back unseen": {func(w *world, a *app, k *keyed) {
			switchTo(w, a, "all")
			k.set('b', 2)
			w.chooseKeys(a, "used")
		}, 1},
		"the template reads an edited key": {func(w *world, a *app, k *keyed) { passOver(w, k); readOthers(w, a) }, 0},
		"and that is edited again":         {func(w *world, a *app, k *keyed) { passOver(w, k); readOthers(w, a); k.set('b', 3) }, 1},
		"an upgrade":                       {func(w *world, a *app, k *keyed) { downgrade(w, a, k); k.set('b', 2) }, 0},
		"an edit during an upgrade":        {func(w *world, a *app, k *keyed) { downgrade(w, a, k); k.set('a', 2) }, 1},
		"an unused key after an upgrade": {func(w *world, a *app, k *keyed) {
			downgrade(w, a, k)
			k.set('b', 2)
			w.pass(time.Minute)
			k.set('b', 3)
		}, 0},
	})
}

func switchTo(w *world, a *app, values ...string) {
	for _, value := range values {
		w.chooseKeys(a, value)
		w.pass(time.Minute)
	}
}

func TestWhileTheHashKeysDifferEveryKeyOfASecretCounts(t *testing.T) {
	a := reader(onlyUsed, reads("c"), func(spec *pb.Workload) { spec.SourceUses.KeyId = "new" })
	w := newWorld(t, a)
	w.keyed(password).set('a', 2)
	w.pass(time.Hour)
	w.expect(a, "rollout", "done Refreshed")
}

func TestAnUnusedKeyNeitherProlongsADebounceNorEndsARejection(t *testing.T) {
	a := reader(onlyUsed, reads("a"))
	w := newWorld(t, a)
	source := w.keyed(settings)
	source.set('a', 2)
	w.pass(1500 * time.Millisecond)
	source.set('b', 2)
	w.pass(600 * time.Millisecond)
	w.expect(a, "rollout", "done Refreshed")

	w.setRule(`{"triggers": ["config"], "mode": "Approve"}`)
	w.pass(time.Hour)
	source.set('a', 3)
	w.pass(time.Minute)
	operator := newOperator(w)
	operator.answer(answers.Request{IDs: operator.ids()})
	w.pass(time.Minute)
	source.set('b', 3)
	w.pass(time.Hour)
	w.expect(a, "rollout", "skipped RejectedByOperator")
}

func TestAnOldStoreKnowsAReloadByItsUsedKeys(t *testing.T) {
	for key, actions := range map[rune]string{'b': "", 'a': "rollout"} {
		a := reader(onlyUsed, reads("a"))
		w := newWorld(t, a)
		source := w.keyed(settings)
		inCopy, putBack := source.fact.GetContents(), w.copyStore()
		source.set('a', 2)
		w.pass(time.Hour)
		putBack()
		// The watcher finds both edits at once, and the API server has no date for them.
		w.news["cluster"] = slices.DeleteFunc(w.news["cluster"], func(record proto.Message) bool {
			object, _ := record.(*pb.Object)
			return object.GetContents() != nil
		})
		source.fact.Contents = inCopy
		source.set(key, 3)
		w.pass(time.Hour)
		if w.actions() != actions {
			t.Errorf("after a further edit of %c: got %q and %q", key, w.actions(), w.standing(a))
		}
	}
}

func TestAnOwnerWithoutATemplateGoesByItsNewestPod(t *testing.T) {
	a := &app{custom: true, annotations: pairs(onlyUsed), edit: reader("").edit}
	w := newWorld(t, a)
	for i, keys := range []string{"b", "a"} {
		a.pods[i].GetPod().SourceUses = usesOf(keys)
		w.publish(a.pods[i])
	}
	source := w.keyed(settings)
	source.set('b', 2)
	w.pass(time.Hour)
	w.expect(a, "", " ")
	source.set('a', 2)
	w.pass(time.Hour)
	w.expect(a, "evict evict", "done Refreshed")
}

func TestAVolumeThatNoContainerMounts(t *testing.T) {
	for annotations, actions := range map[string]string{
		"R/auto=true":                        "",
		"configmap.R/auto=true":              "",
		"R/search=true":                      "",
		onlyUsed:                             "",
		"sexton.dev/reload=true":             "rollout",
		"R/auto=true sexton.dev/reload=true": "rollout",
		"configmap.R/reload=settings":        "rollout",
		"configmap.R/reload=settings sexton.dev/reload-keys=used": "rollout",
	} {
		w := newWorld(t, reader(annotations, reads("")))
		source := w.keyed(settings)
		source.fact.Annotations = pairs("R/match=true")
		source.set('a', 2)
		w.pass(time.Hour)
		if readers := refresh.Reloaded(w.cluster(), source.fact); w.actions() != actions || len(readers) != len(w.effects) {
			t.Errorf("%s: got %q, and `why` names %q", annotations, w.actions(), readers)
		}
	}
}

func TestTheOutlookSaysWhichKeysCount(t *testing.T) {
	for _, c := range []struct {
		annotations string
		edit        func(*pb.Workload)
		want        string
	}{
		{"sexton.dev/reload=true", reads("a"), settings + ", " + password},
		{onlyUsed, reads("a"), settings + " (only the key a), " + password + " (only the key that its pods read)"},
		{onlyUsed, reads("ac"), settings + " (only the keys a, c), " + password + " (only the 2 keys that its pods read)"},
		{onlyUsed, func(*pb.Workload) {}, settings + " (any key), " + password + " (any key)"},
		{onlyUsed, reads(""), "a source that it asks for, of which there is none at present " +
			"(no container mounts ConfigMap settings, Secret password),"},
	} {
		a := reader(c.annotations, c.edit)
		w := newWorld(t, a)
		w.keyed(settings)
		says := func(entry *pb.Entry) bool { return strings.Contains(entry.GetMessage(), "change of "+c.want+" would") }
		if outlook := refresh.Outlook(w.cluster(), a.fact.GetRef().GetUid()); !slices.ContainsFunc(outlook, says) {
			t.Errorf("want %s, got %v", c.want, outlook)
		}
	}
}

func TestACaseRemembersLittleOfEachKey(t *testing.T) {
	for annotations, atMost := range map[string]int{"sexton.dev/reload=true": 0, onlyUsed: 50} {
		a := reader(annotations, reads("abc"))
		w := newWorld(t, a)
		w.keyed(settings).set('a', 2)
		w.pass(time.Hour)
		remembered := w.caseOf(a).GetRefresh().GetTracks()[0].GetSources()[settings]
		if remembered == nil || proto.Size(remembered.GetByKey()) > atMost {
			t.Errorf("%s: the case has %v", annotations, remembered)
		}
	}
}

// Whatever the planner skips, and however it is interrupted, it reloads after a used key has changed, and only then.
func TestUnderAnyEditsAReloadComesJustWhenAUsedKeyHasChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := reader(onlyUsed, reads("ac"))
		w := newWorld(t, a)
		t.Cleanup(w.logLedger)
		source, used, all := w.keyed(settings), "ac", false
		for range rapid.IntRange(1, 8).Draw(t, "rounds") {
			switch pick(t, "nothing", "switch", "read others", "fail over") {
			case "switch":
				all = !all
				w.chooseKeys(a, map[bool]string{true: "all", false: "used"}[all])
			case "read others":
				used = pick(t, "a", "ac", "bd")
				reads(used)(a.fact.GetWorkload())
				w.publishApp(a)
			case "fail over":
				w.failOver(len(w.log))
			}
			w.effects = nil
			w.pass(time.Minute)
			w.expect(a, "", w.standing(a))

			isDue := editAtRandom(t, source, func(key rune) bool { return all || strings.ContainsRune(used, key) })
			w.pass(time.Hour)
			if len(w.effects) > 1 || (len(w.effects) == 1) != isDue {
				t.Fatalf("a reload is due: %v, and there were %q", isDue, w.effects)
			}
		}
	})
}

// editAtRandom makes edits within one debounce, of which the planner sees only some. It reports whether one was of a key that counts.
func editAtRandom(t *rapid.T, k *keyed, counts func(rune) bool) (isDue bool) {
	for i := range rapid.IntRange(1, 5).Draw(t, "edits") {
		key, value := pick(t, 'a', 'b', 'c', 'd'), pick[uint64](t, 0, 1, 2)
		isDue = isDue || counts(key) && k.values[key] != value
		if i == 0 && value != 0 && pick(t, false, false, true) {
			k.remake(key, value, time.Minute)
			k.w.settle()
			continue
		}
		k.set(key, value)
		if pick(t, false, true) {
			k.w.settle()
		}
	}
	return isDue
}
