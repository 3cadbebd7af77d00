package kube

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Pick returns the kind that a user means by one of kubectl's spellings: cm, ConfigMap, pools.example.com.
//
// It is stricter than kubectl, because what it picks may lose a finalizer. If a spelling fits several kinds, kubectl takes
// the first, and Pick refuses. A group must be written in full.
func Pick(all []APIResource, typed string) (APIResource, error) {
	meant := kindsCalled(mapperOf(all), strings.ToLower(typed))
	var fits []APIResource
	var spellings []string
	for _, resource := range all {
		if slices.Contains(meant, resource.groupVersionKind()) {
			fits = append(fits, resource)
			spellings = append(spellings, resource.Plural+"."+resource.Kind.Group())
		}
	}
	switch len(fits) {
	case 0:
		return APIResource{}, fmt.Errorf("the cluster serves no kind called %q", typed)
	case 1:
		return fits[0], nil
	default:
		return APIResource{}, fmt.Errorf("%q is ambiguous; write %s", typed, strings.Join(spellings, " or "))
	}
}

// mapperOf returns a mapper that knows each kind by all of its names. It is given the short names too, because client-go's
// shortcut expander would hide that one of them is ambiguous.
func mapperOf(all []APIResource) meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, resource := range all {
		kind := resource.groupVersionKind()
		version := kind.GroupVersion()
		for _, name := range append([]string{strings.ToLower(kind.Kind)}, resource.Names...) {
			// The scope is of no account, since the mapper is asked only for kinds.
			mapper.AddSpecific(kind, version.WithResource(resource.Plural), version.WithResource(name), meta.RESTScopeRoot)
		}
	}
	return mapper
}

// kindsCalled returns the kinds that fit NAME, NAME.GROUP or NAME.VERSION.GROUP.
func kindsCalled(mapper meta.RESTMapper, spelling string) []schema.GroupVersionKind {
	find := func(resource schema.GroupVersionResource) []schema.GroupVersionKind {
		found, _ := mapper.KindsFor(resource) // It fails only if nothing fits.
		if !strings.Contains(spelling, ".") {
			return found
		}
		// The mapper also takes the beginning of a group's name, and takes the core group for any.
		return slices.DeleteFunc(found, func(kind schema.GroupVersionKind) bool { return kind.Group != resource.Group })
	}
	withVersion, withoutVersion := schema.ParseResourceArg(spelling)
	found := find(withoutVersion.WithVersion(""))
	if withVersion != nil {
		found = append(found, find(*withVersion)...)
	}
	return found
}
