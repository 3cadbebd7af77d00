package e2e_test

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	damageSeed = flag.Uint64("damage-seed", 1, "chooses the files that are damaged, and where")
	damageAll  = flag.Bool("damage-all", false, "damage every file of the data folder, and not one of each kind")
)

const stateFolder = "jetstream/$G/streams/SEXTON_STATE"

// trialsAtOnce is how many damaged folders are tried at the same time.
const trialsAtOnce = 4

// harms are the ways in which a file is damaged. They return nil to remove it.
var harms = map[string]func(*rand.Rand, []byte) []byte{
	"cut short": func(random *rand.Rand, data []byte) []byte { return data[:random.IntN(max(1, len(data)))] },
	"zeroed": func(random *rand.Rand, data []byte) []byte {
		from := random.IntN(max(1, len(data)))
		clear(data[from:min(from+512, len(data))])
		return data
	},
	"removed": func(*rand.Rand, []byte) []byte { return nil },
}

// filesByKind lists a data folder. The messages of each stream are a kind of their own, and other files go by their names.
func (s *scene) filesByKind(folder string) map[string][]string {
	s.Helper()
	kinds := map[string][]string{}
	s.must(fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		kind := entry.Name()
		switch {
		case *damageAll:
			kind = strings.TrimPrefix(path, "jetstream/$G/streams/")
		case strings.HasSuffix(path, ".blk"):
			kind = "messages of " + filepath.Base(filepath.Dir(filepath.Dir(path)))
		case strings.Contains(path, "/obs/"):
			kind = "a consumer's " + kind
		}
		kinds[kind] = append(kinds[kind], path)
		return nil
	}))
	return kinds
}

var rebuildable = regexp.MustCompile(`^sexton\.state\.(object|cluster|report|term|mark)\.`)

// holdings reads, without Sexton's help, what the bus has that cannot be rebuilt: the sequence of each such record of
// the state, and 1 for each message of the other streams.
func (s *scene) holdings() map[string]uint64 {
	s.Helper()
	held := map[string]uint64{}
	js := s.jetStream()
	for _, name := range []string{"SEXTON_STATE", "SEXTON_LEDGER", "SEXTON_COPIES", "SEXTON_HISTORY"} {
		stream, err := js.Stream(s.Context(), name)
		s.must(err)
		for next := uint64(1); next <= stream.CachedInfo().State.LastSeq; {
			msg, err := stream.GetMsg(s.Context(), next, jetstream.WithGetMsgSubject(">"))
			if err != nil {
				break
			}
			next = msg.Sequence + 1
			if name != "SEXTON_STATE" {
				held[msg.Subject+" "+msg.Header.Get("ce-id")] = 1
			} else if !rebuildable.MatchString(msg.Subject) {
				held[msg.Subject] = msg.Sequence
			}
		}
	}
	return held
}

func TestAfterDamageToAnyFileSextonHasEverythingOrSaysWhatItLostAndHolds(t *testing.T) {
	ownsCluster(t)
	s, sound := newScene(t), t.TempDir()
	flags := []string{"--nats-listen", "127.0.0.1:0", "--watch-secrets", "--registry-lookups=false"}
	s.runIn(sound, flags...)
	s.reapRule(reapConfigMaps, "value: new")
	s.awaitGone(s.stamped("ConfigMap", "copied", "old"))
	for i := range 40 {
		status, body, err := s.sexton.Request(t.Context(), "POST", "/v1/images", nil,
			fmt.Sprintf(`{"image": "example.com/app:%d", "digest": %q}`, i, someDigest))
		s.must(err)
		if status != 200 {
			t.Fatalf("the push got %d: %s", status, body)
		}
	}
	s.cli(0, "Paused", "pause", "--reason", "the incident")
	spared := s.stampedMany("spared", 3)
	s.cli(0, "Rejected 1", "reject", s.heldID("spared-0"), "--reason", "still in use")
	s.awaitHeld(2)
	s.awaitIdle()
	had := s.holdings()
	s.sexton.Drain()
	leases := s.cluster.Client.CoordinationV1().Leases("kube-system")
	lease, err := leases.Get(t.Context(), "sexton", metav1.GetOptions{})
	s.must(err)

	kinds := s.filesByKind(sound)
	if len(kinds) < 12 {
		t.Fatalf("the data folder has only these kinds of file: %v", kinds)
	}
	kinds["the state's folder"] = []string{stateFolder}
	// A trial mostly waits, and each has its own folder and Lease. t.Parallel would have them wait for other tests' turns.
	var trials errgroup.Group
	trials.SetLimit(trialsAtOnce)
	for i, kind := range slices.Sorted(maps.Keys(kinds)) {
		for j, harm := range slices.Sorted(maps.Keys(harms)) {
			if kinds[kind][0] == stateFolder && harm != "removed" {
				continue
			}
			trial := func(t *testing.T) {
				s := *s
				s.T = t
				random := rand.New(rand.NewPCG(*damageSeed, uint64(i*len(harms)+j)))
				folder := s.copyOf(sound)
				file := pick(random, kinds[kind]...)
				s.damage(filepath.Join(folder, file), func(data []byte) []byte { return harms[harm](random, data) })
				// Each start changes the Lease, so each subtest gets its own copy of the Lease as it was.
				name := fmt.Sprint(s.ns, "-", i, "-", j)
				own := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: lease.Annotations}}
				_, err := leases.Create(t.Context(), own, metav1.CreateOptions{})
				s.must(err)

				s.runIn(folder, append(flags, "--lease", "kube-system/"+own.Name)...)
				s.judgeDamage(file, had)
				if strings.HasPrefix(file, stateFolder) {
					s.awaitOutput("RejectedByOperator … still in use", "why", "cm/spared-0", "-n", s.ns)
				}
				s.expectUntouched(spared...)
			}
			trials.Go(func() error {
				t.Run(kind+" "+harm, trial)
				return nil
			})
		}
	}
	s.must(trials.Wait())
}

func (s *scene) damage(file string, harm func([]byte) []byte) {
	s.Helper()
	if strings.HasSuffix(file, stateFolder) {
		s.must(os.RemoveAll(file))
		return
	}
	data, err := os.ReadFile(file)
	s.must(err)
	if data = harm(data); data == nil {
		s.must(os.Remove(file))
	} else {
		s.must(os.WriteFile(file, data, 0o600))
	}
}

// judgeDamage demands that Sexton works, and that it holds its writes if it has lost anything that it had.
func (s *scene) judgeDamage(file string, had map[string]uint64) {
	s.Helper()
	s.cli(0, "no workload matched", "notify", "example.com/later", "--digest", someDigest, "--wait", "--allow-no-match")
	var has map[string]uint64
	s.eventually(func() error {
		has = s.holdings()
		if !slices.ContainsFunc(slices.Collect(maps.Keys(has)), regexp.MustCompile(`^sexton\.history\.tag\..*later`).MatchString) {
			return fmt.Errorf("history has stopped after damage to %s", file)
		}
		return nil
	})
	lost := slices.DeleteFunc(slices.Sorted(maps.Keys(had)), func(key string) bool { return has[key] >= had[key] })
	status := s.cli(0, "", "status").Stdout
	isHeld := strings.Contains(status, "Held: ")
	switch {
	case len(lost) > 0 && !isHeld:
		s.Errorf("after damage to %s there is no hold, and this is lost: %q\n%s", file, lost, status)
	case isHeld && !strings.HasSuffix(file, ".blk") && file != stateFolder:
		s.Errorf("damage to %s loses nothing, but there is a hold: %s", file, status)
	case isHeld:
		s.cli(1, "StoreDamaged … it has lost … sexton resume", "doctor")
		s.Log(regexp.MustCompile(`Held: .*`).FindAllString(status, -1))
	}
	if !strings.Contains(status, "the incident") {
		s.Errorf("after damage to %s the pause is gone: %s", file, status)
	}
}
