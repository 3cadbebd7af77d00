package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

const (
	// soak is how long staging must have been ready on a version before production gets it.
	soak = 3 * time.Second
	// stallTimeout is how long a version may take to get ready before it is rolled back.
	stallTimeout = 6 * time.Second
	// firstMinor is that of the version that each pipeline begins on, and the lowest in the rules' range.
	firstMinor = 4
)

// pipeline is a repository, the two workloads that follow its versions, and the record of what was pushed to it.
type pipeline struct {
	repository          string
	staging, production *stage
	// versions holds all that the registry has, by tag. lastMinor is the highest that has been given out.
	versions  map[string]*version
	lastMinor int
	// wanted is the good version that both workloads must end on, unless it stalls.
	wanted *version
	// releasing is the last script that pushed to it. Only one does at a time.
	releasing *script
}

// version is a tag, which is pushed once and never moves.
type version struct {
	tag, digest string
	// minor orders the versions that are in the range.
	minor                int
	broken, outsideRange bool
	// announced is when Sexton was first sent its push.
	announced time.Time
}

// stage is one of a pipeline's workloads.
type stage struct {
	rig.App
	rule    string
	cluster *sandbox.Cluster
	history
}

// setUpPipelines makes the rules for staging and production, and a pipeline for each way of writing a version.
func (r *run) setUpPipelines(ctx context.Context) error {
	err := errors.Join(
		setUpStage(ctx, r.hub, "staging", ""),
		setUpStage(ctx, r.Cluster, "production", fmt.Sprintf("after: {rule: staging, cluster: hub, soak: %s}", soak)),
	)
	if err != nil {
		return err
	}
	for i, app := range []rig.App{{}, {Policy: corev1.PullIfNotPresent}, {Policy: corev1.PullIfNotPresent, Refresh: "pin"}} {
		p := &pipeline{
			repository: fmt.Sprint(r.Registry.Host, "/chaos/versioned", i),
			versions:   map[string]*version{},
			lastMinor:  firstMinor,
			wanted:     inRange(firstMinor),
		}
		app.Namespace = sandbox.AuditedNamespace
		app.Image = p.repository + ":" + p.wanted.tag
		p.staging = &stage{App: app, rule: stagingRule, cluster: r.hub}
		p.staging.Name, p.staging.Replicas = fmt.Sprint("staging", i), 2
		p.production = &stage{App: app, rule: productionRule, cluster: r.Cluster}
		p.production.Name, p.production.Replicas = fmt.Sprint("production", i), 1
		r.pipelines = append(r.pipelines, p)

		err := errors.Join(r.upload(ctx, p, p.wanted), p.staging.Create(ctx, r.hub.Client), p.production.Create(ctx, r.Cluster.Client))
		if err != nil {
			return err
		}
	}
	for _, p := range r.pipelines {
		if err := rig.Eventually(ctx, func() error { return p.checkSettled(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

// setUpStage makes a stage's namespace and its rule. more holds further members of the rule's spec.
func setUpStage(ctx context.Context, cluster *sandbox.Cluster, name, more string) error {
	if err := rig.CreateNamespace(ctx, cluster.Client, sandbox.AuditedNamespace); err != nil {
		return err
	}
	_, err := rig.Create(ctx, cluster, fmt.Sprintf(`{apiVersion: sexton.dev/v1alpha1, kind: RefreshRule, metadata: {name: %s}, spec: {
		namespaces: [%s], follow: "semver:^1.%d", onStall: Rollback, timeout: %s, %s}}`,
		name, sandbox.AuditedNamespace, firstMinor, stallTimeout, more))
	return err
}

func inRange(minor int) *version { return &version{tag: fmt.Sprintf("1.%d.0", minor), minor: minor} }

// next returns a good version that is higher than all before. It leaves out the one just below, for a push that comes late.
func (p *pipeline) next() *version {
	p.lastMinor += 2
	return inRange(p.lastMinor)
}

func (p *pipeline) nextBroken() *version {
	v := p.next()
	v.broken = true
	return v
}

// upload puts a version into the registry, and tells Sexton nothing.
func (r *run) upload(ctx context.Context, p *pipeline, v *version) (err error) {
	p.versions[v.tag] = v
	v.digest, err = r.Registry.PushAs(ctx, p.repository+":"+v.tag, sandbox.Build{Name: v.tag, NeverReady: v.broken})
	return err
}

// catchUp reads what the API servers have recorded since the last call. Production comes first, so that whatever let a
// write there go ahead is in staging's history.
func (p *pipeline) catchUp(ctx context.Context) error {
	return errors.Join(p.production.catchUp(ctx), p.staging.catchUp(ctx))
}

// checkSettled returns nil if both workloads are ready on the versions that they should end on.
func (p *pipeline) checkSettled(ctx context.Context) error {
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	for _, s := range []*stage{p.staging, p.production} {
		if err := s.checkRuns(ctx, p.versions[p.finalTag(s)]); err != nil {
			return err
		}
	}
	return nil
}

// finalTag returns the tag that a workload should end on. One that the wanted version has stalled for stays where it is.
func (p *pipeline) finalTag(s *stage) string {
	if p.isRolledBack(p.staging, p.wanted) || p.isRolledBack(s, p.wanted) {
		return s.tag()
	}
	return p.wanted.tag
}

// checkRuns returns nil if the workload's template names a version, and all its pods are ready on that build.
func (s *stage) checkRuns(ctx context.Context, v *version) error {
	if v == nil || s.tag() != v.tag {
		return fmt.Errorf("%s has the tag %q", s.Name, s.tag())
	}
	pods, err := s.CheckReady(ctx, s.cluster.Client)
	for _, pod := range pods {
		if digestOf(&pod) != v.digest {
			return fmt.Errorf("pod %s does not run %s", pod.Name, v.tag)
		}
	}
	return err
}
