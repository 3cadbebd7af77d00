package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/usage"
	"github.com/sexton-dev/sexton/internal/planning/rights"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Before some deletes, a worker lists the custom kinds of some API groups to find mentions of its target. This file checks
// that it may.

// GroupQueries returns what a service is asked about its searches of API groups.
func GroupQueries(searches []rights.GroupSearch) (queries []*pb.GroupSearch) {
	for _, search := range searches {
		queries = append(queries, search.Query)
	}
	return queries
}

// findUnsearchable notes the custom kinds that some searches take in and may not list, and the searches' likely mistakes.
func (e *examination) findUnsearchable(ctx context.Context, stored kube.Stored, searches []*pb.GroupSearch) error {
	var needed []*pb.Right
	for _, search := range searches {
		groups, err := groupsOf(search)
		if err != nil {
			return err
		}
		if mistake := groups.Mistake(stored.Groups()); mistake != "" {
			e.answer.MistakenSearches = append(e.answer.MistakenSearches, search.GetNeededBy()+": "+mistake)
		}
		needed = append(needed, listsFor(search, groups, stored.Resources)...)
	}
	var questions errgroup.Group
	questions.SetLimit(8)
	for i, right := range needed {
		questions.Go(func() error {
			allowed, err := e.mayListAll(ctx, right)
			if allowed {
				needed[i] = nil
			}
			return err
		})
	}
	err := questions.Wait()
	e.answer.Unsearchable = slices.DeleteFunc(needed, func(right *pb.Right) bool { return right == nil })
	return err
}

// groupsOf compiles the globs of a search.
func groupsOf(search *pb.GroupSearch) (groups usage.Groups, err error) {
	groups = make(usage.Groups, len(search.GetGroups()))
	for i, text := range search.GetGroups() {
		if groups[i], err = glob.Compile(text); err != nil {
			return nil, fmt.Errorf("the API groups %q of %s: %w", text, search.GetNeededBy(), err)
		}
	}
	return groups, nil
}

// listsFor returns the right to list each of some resources that a search of some groups takes in.
func listsFor(search *pb.GroupSearch, groups usage.Groups, among []kube.Resource) (lists []*pb.Right) {
	for _, resource := range among {
		if !groups.Includes(resource.Kind.Group()) {
			continue
		}
		right := &pb.Right{
			Verbs: []string{"list"}, ApiVersion: resource.Kind.APIVersion, Kind: resource.Kind.Name, Resource: resource.Plural,
			NeededBy: search.GetNeededBy(), OnlyIf: "it is to be searched for mentions",
		}
		if resource.Namespaced {
			right.Namespaces = search.GetNamespaces()
		}
		lists = append(lists, right)
	}
	return lists
}

// mayListAll reports whether a right to list is given in all of its namespaces. Unlike whereRefused it stops at the first
// refusal, since a cluster may have hundreds of custom kinds.
func (e *examination) mayListAll(ctx context.Context, right *pb.Right) (bool, error) {
	question := authorizationv1.ResourceAttributes{Verb: "list", Group: groupOf(right), Resource: right.GetResource()}
	everywhere, err := e.may(ctx, question)
	if everywhere || err != nil {
		return everywhere, err
	}
	for _, question.Namespace = range right.GetNamespaces() {
		if allowed, err := e.may(ctx, question); !allowed || err != nil {
			return false, err
		}
	}
	return len(right.GetNamespaces()) > 0, nil
}

// JudgeGroupSearches names the custom kinds that a service has to search, and may not list. Rules that lack the same kinds
// share a finding, since the list can be long.
func JudgeGroupSearches(needs *rights.Needs, service string, answer *pb.AccessAnswer) []*pb.Finding {
	type lack struct{ kinds, otherwise string }
	var lacks []lack
	keys, missing := map[lack][]string{}, map[lack][]*pb.Right{}
	for _, search := range needs.GroupSearches[service] {
		rule := search.Query.GetNeededBy()
		isOfAnother := func(right *pb.Right) bool { return right.GetNeededBy() != rule }
		refused := slices.DeleteFunc(slices.Clone(answer.GetUnsearchable()), isOfAnother)
		if len(refused) == 0 {
			continue
		}
		this := lack{resourcesOf(refused), search.Otherwise}
		if keys[this] == nil {
			lacks = append(lacks, this)
		}
		keys[this] = append(keys[this], rule)
		missing[this] = append(missing[this], refused...)
	}
	r := report{check: "permissions", cluster: needs.Cluster.Name}
	for _, this := range lacks {
		finding := r.add(Warning, service, "for %s, it may not list some of the custom kinds that it has to search; %s: %s",
			strings.Join(keys[this], ", "), this.otherwise, this.kinds)
		finding.User, finding.Missing = answer.GetUser(), missing[this]
	}
	return r.findings
}

// JudgeGaps names what leaves a service's search for mentions incomplete, whatever its rights: a mistaken group, or one
// that does not answer.
func JudgeGaps(needs *rights.Needs, service string, answer *pb.AccessAnswer) []*pb.Finding {
	r := report{check: "permissions", cluster: needs.Cluster.Name}
	for _, mistake := range answer.GetMistakenSearches() {
		r.add(Warning, service, "%s; until that is mended, its deletes wait for approval as %s", mistake, ledger.UnusedUnproven)
	}
	for _, search := range needs.GroupSearches[service] {
		groups, err := groupsOf(search.Query)
		if err != nil { // The service has failed on the same glob, which JudgeAccess reports.
			continue
		}
		down := slices.DeleteFunc(slices.Clone(answer.GetUnanswered()), func(version string) bool {
			return !groups.Includes(kinds.Kind{APIVersion: version}.Group())
		})
		if len(down) > 0 {
			r.add(Warning, service, "for %s, it cannot finish its search for mentions, and deletes wait for approval as %s, %s",
				search.Query.GetNeededBy(), ledger.UnusedUnproven, whileDown(down))
		}
	}
	return r.findings
}

// resourcesOf names the resources of some rights as the chart takes them, sorted.
func resourcesOf(all []*pb.Right) string {
	var names []string
	for _, right := range all {
		names = append(names, right.GetResource()+"."+groupOf(right))
	}
	return strings.Join(slices.Sorted(slices.Values(names)), ", ")
}
