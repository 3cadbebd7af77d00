package refresh_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	clusterName = "test"
	web         = "registry.test/web"
	image       = web + ":dev"
	sideImage   = "registry.test/side:dev"
	always      = "Always"
	cached      = "IfNotPresent"
	// A pod on this build never gets ready.
	brokenBuild = 13
	// Adding this to a build's number gives another digest of the same image.
	rebuilt = 100
)

func digest(build int) string { return fmt.Sprintf("sha256:%064d", build) }

// world is a model of a cluster, its watcher and the workers, around the real policy. Each source of news has its own
// queue, so that a test can make one lag behind the others.
type world struct {
	t rapid.TB
	// now is the cluster's time, and ahead how far the clock of Sexton's machine is ahead of it.
	now   time.Time
	ahead time.Duration

	repository
	side repository
	// versions holds the other tags of the main repository, and lists the record of the list of those.
	versions map[string]*repository
	list     *pb.Tag
	// records holds the teams' and the namespaces' records of tags, by name.
	records   map[string]*pb.Tag
	namespace *pb.Object
	rule      *pb.Object
	// secondRule is nil in most tests. Its name sorts after that of the rule.
	secondRule *pb.Object
	controls   *pb.Controls
	apps       []*app
	serial     int

	lookUps, registryDown, reportsChildren bool
	// hasPolicy is set while Sexton's admission policy is installed.
	hasPolicy bool

	news   map[string][]proto.Message
	log    []proto.Message
	agenda *agenda.Agenda
	queue  []*pb.Command

	outcomes map[string]*pb.Outcome
	ledger   []*pb.Entry
	// effects holds "action target cause" for each write.
	effects []string
	// beforeWrite, if set, sees each command that is about to take effect.
	beforeWrite func(*app, *pb.Command)
}

// repository is one tag, as its registry and Sexton have it.
type repository struct {
	name string
	// registry is the digest that the tag has, or "" if there is no such tag.
	registry string
	tag      *pb.Tag
}

func (w *world) repositoryOf(name string) *repository {
	if name == sideImage {
		return &w.side
	}
	if name != image && imagename.Repository(name) == web {
		if w.versions[name] == nil {
			w.versions[name] = &repository{name: name}
		}
		return w.versions[name]
	}
	return &w.repository
}

// clock returns the time on Sexton's machine.
func (w *world) clock() time.Time { return w.now.Add(w.ahead) }

// app is a workload with its pods. Its zero fields mean a StatefulSet of two pods that always pull.
type app struct {
	kind, pullPolicy, annotation string
	gitOps, namespace            string
	labels, annotations          map[string]string
	replicas                     int32
	edit                         func(*pb.Workload)
	// injected keeps the image out of the published template, and custom keeps the whole workload from the planner.
	injected, custom bool
	// sidecar adds a container of sideImage.
	sidecar bool
	// admits, if set, returns the digest that admission adds to a pod's container.
	admits func() string
	// outsideBinding keeps Sexton's admission policy from its pods.
	outsideBinding bool

	fact *pb.Object
	pods []*pb.Object
	// blocked is set while a disruption budget refuses every eviction.
	blocked bool
	// isWedged is set while no further pod gets ready, whatever it runs.
	isWedged bool
	node     node
	// replicaSets holds those of a Deployment, by their template's stamp.
	replicaSets map[string]*pb.Ref
	// config is the source whose contents its pods note as they start, if any.
	config *pb.Object
	// stages is set if the app is an Argo Rollout.
	stages *stages
}

func newWorld(t rapid.TB, apps ...*app) *world {
	w := &world{
		t:          t,
		now:        time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		repository: repository{name: image, registry: digest(1)},
		side:       repository{name: sideImage, registry: digest(1)},
		versions:   map[string]*repository{},
		records:    map[string]*pb.Tag{},
		news:       map[string][]proto.Message{},
		agenda:     newAgenda(t),
		outcomes:   map[string]*pb.Outcome{},
	}
	w.namespace = w.newObject("v1", kinds.Namespace, "shop")
	w.namespace.Ref.Namespace = ""
	w.publish(w.namespace)
	w.add(apps...)
	state := &pb.Cluster{Name: clusterName, Compat: compat.Tools, WatchesSecrets: true}
	for _, kind := range slices.Concat(followedKinds, kinds.Workloads.Dispensable().Keys()) {
		state.Kinds = append(state.Kinds, &pb.KindState{Kind: kind, Synced: timestamppb.New(w.now)})
	}
	w.settle()
	w.tell("cluster", state)
	w.settle()
	w.now = w.now.Add(time.Hour)
	return w
}

// add creates apps.
func (w *world) add(apps ...*app) {
	for _, a := range apps {
		spec := &pb.Workload{
			Containers:          []*pb.Container{{Name: "app", Image: image, Tag: image, PullPolicy: cmp.Or(a.pullPolicy, always)}},
			TemplateAnnotations: map[string]string{}, Replicas: cmp.Or(a.replicas, 2), ObservedGeneration: 1,
		}
		if a.sidecar {
			spec.Containers = append(spec.Containers, &pb.Container{Name: "side", Image: sideImage, Tag: sideImage, PullPolicy: always})
		}
		a.node, a.replicaSets = nodeWith(digest(1)), map[string]*pb.Ref{}
		if a.edit != nil {
			a.edit(spec)
		}
		for _, container := range spec.GetContainers() {
			from := w.repositoryOf(container.GetTag())
			from.registry = cmp.Or(from.registry, digest(1))
		}
		row := kinds.Workloads.Called(cmp.Or(a.kind, kinds.StatefulSet))
		a.fact = w.newObject(row.APIVersion, row.Name, fmt.Sprint("app", len(w.apps)))
		if a.custom {
			a.fact.Ref.ApiVersion = "example.com/v1"
		}
		a.fact.Ref.Namespace = cmp.Or(a.namespace, "shop")
		a.fact.Generation = 1
		a.fact.Detail = &pb.Object_Workload{Workload: spec}
		a.fact.Annotations[annotation.Refresh] = a.annotation
		a.fact.Gitops, a.fact.Labels = a.gitOps, a.labels
		maps.Copy(a.fact.Annotations, a.annotations)
		w.apps = append(w.apps, a)
		w.publishApp(a)
	}
}

func (w *world) cluster() *view.Cluster { return w.agenda.View.Cluster(clusterName) }

func (w *world) newObject(apiVersion, kind, name string) *pb.Object {
	w.serial++
	uid := fmt.Sprintf("%s/%04d", name, w.serial)
	return &pb.Object{
		Cluster:      clusterName,
		Ref:          &pb.Ref{ApiVersion: apiVersion, Kind: kind, Namespace: "shop", Name: name, Uid: uid},
		Created:      timestamppb.New(w.now.Truncate(time.Second)),
		OptInChanged: timestamppb.New(w.clock()),
		Annotations:  map[string]string{},
	}
}

func (w *world) tell(source string, record proto.Message) {
	w.news[source] = append(w.news[source], proto.Clone(record))
}

func (w *world) publish(object *pb.Object) { w.tell(object.GetRef().GetKind(), object) }

func (w *world) publishApp(a *app) {
	if !a.custom {
		w.publish(a.visible())
	}
}

// visible returns what Sexton can read of an app.
func (a *app) visible() *pb.Object {
	if a.custom {
		return nil
	}
	fact := proto.CloneOf(a.fact)
	if a.injected {
		fact.GetWorkload().Containers = nil
	}
	return fact
}

func (w *world) setRule(spec string) {
	if w.rule == nil {
		w.rule = w.newObject(rules.APIVersion, refresh.RuleKind, "rule")
	}
	w.rule.Generation++
	w.rule.OptInChanged = timestamppb.New(w.clock())
	w.rule.Detail = &pb.Object_Rule{Rule: &pb.Rule{SpecJson: spec}}
	w.publish(w.rule)
}

func (w *world) setPaused(paused bool) {
	w.controls = &pb.Controls{}
	if paused {
		w.controls.Pauses = []*pb.Pause{{}}
	}
	w.tell("gateway", w.controls)
}

// push moves the tag to a build, and announces it with the digest unless edit says otherwise.
func (w *world) push(build int, edit func(*pb.Push)) *pb.Push {
	return w.pushTo(&w.repository, build, edit)
}

func (w *world) pushTo(to *repository, build int, edit func(*pb.Push)) *pb.Push {
	w.serial++
	to.registry = digest(build)
	push := &pb.Push{Id: fmt.Sprint("push", w.serial), Image: to.name, Digest: digest(build)}
	if edit != nil {
		edit(push)
	}
	if answer := pushes.Accept(to.tag, pushes.Delivery{Push: push}, w.clock()); answer.Tag != nil {
		to.tag = answer.Tag
		w.tell("gateway", to.tag)
	}
	return pushes.Current(to.tag, clusterName)
}

// deliver stores the next news from a source, and gives it to the planner.
func (w *world) deliver(source string) {
	if queue := w.news[source]; len(queue) > 0 {
		w.news[source], w.log = queue[1:], append(w.log, queue[0])
		w.agenda.Apply(queue[0])
	}
}

func (w *world) plan() (decided bool) {
	w.agenda.SetSkew(w.cluster(), w.ahead)
	for round := 0; ; round++ {
		// As in the planner, no two rounds see the same time.
		batch := w.agenda.Decide(w.cluster(), w.clock().Add(time.Duration(round)))
		if batch.Empty() {
			return round > 0
		}
		if round > 50 {
			w.t.Fatalf("the planner does not come to rest: %v", batch.Records)
		}
		for _, note := range batch.Notes {
			w.ledger = append(w.ledger, note.Entry)
		}
		w.log = append(w.log, batch.Records...)
		w.queue = append(w.queue, batch.Commands...)
	}
}

var (
	followedKinds = []string{
		kinds.Namespace, refresh.RuleKind, kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet, kinds.Pod,
	}
	sources = slices.Concat([]string{"cluster", "gateway", "workers"}, followedKinds, []string{"ConfigMap", kinds.Secret})
)

func (w *world) deliverAll() {
	for _, source := range slices.Concat(sources, []string{cronJob, argoRollout}) {
		for len(w.news[source]) > 0 {
			w.deliver(source)
		}
	}
}

// settle lets everything happen that can without time passing.
func (w *world) settle() {
	for busy, round := true, 0; busy; round++ {
		if round > 10_000 {
			w.t.Fatalf("the world does not come to rest; the effects are %q", w.effects)
		}
		w.deliverAll()
		busy = w.plan()
		busy = w.lookUp(false) || busy
		for _, command := range slices.Clone(w.queue) {
			busy = w.work(command, false) || busy
		}
		for _, a := range w.apps {
			busy = w.control(a) || busy
		}
	}
}

// pass lets time go by, stopping wherever the planner asked to be woken.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for w.settle(); w.now.Before(end); w.settle() {
		wake := w.agenda.NextWake(w.cluster())
		w.now = wake.Add(-w.ahead)
		if wake.IsZero() || w.now.After(end) {
			w.now = end
		}
	}
}

func (w *world) caseOf(a *app) *pb.Case {
	return w.cluster().Case(view.Key{Job: "refresh", UID: a.fact.GetRef().GetUid()})
}

// standing returns how an app stands with the current push, as "result reason".
func (w *world) standing(a *app) string {
	for _, standing := range w.caseOf(a).GetStandings() {
		return standing.GetResult() + " " + standing.GetReason()
	}
	return ""
}

// actions returns the actions that took effect, in order.
func (w *world) actions() string {
	var actions []string
	for _, effect := range w.effects {
		actions = append(actions, strings.Fields(effect)[0])
	}
	return strings.Join(actions, " ")
}
