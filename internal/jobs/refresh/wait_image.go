package refresh

import (
	"cmp"
	"path"
	"slices"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/image/versions"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// awaitedImage is what `sexton wait` asks for, as one workload knows it.
type awaitedImage struct {
	imagename.Name
	// names holds the tag under each of its names, and repositories the repositories of those.
	names, repositories []string
	// build has the awaited digest, or else the last that the tag is known to have, with the other digests of the same image.
	build *pb.Push
}

func newAwaitedImage(cluster *view.Cluster, w *Workload, stored *pb.Case, image imagename.Name) awaitedImage {
	names := withSynonyms(namesOfPushed(aliasesOf(w.optIn().rulesInScope()), image.Tag)...)
	slices.Sort(names)
	names = slices.Compact(names)
	known := pushes.Current(tagOf(cluster, w, image.Tag), cluster.Name)
	build := &pb.Push{Image: image.Tag, Digest: cmp.Or(image.Digest, known.GetDigest())}
	for _, name := range names {
		tag := tagOf(cluster, w, name)
		build.Comparisons = append(build.Comparisons, tag.GetComparisons()...)
		if found := tag.GetLookUp(); build.GetDigest() != "" && pushes.Names(found, build.GetDigest()) {
			build.Digest, build.Children = found.GetDigest(), found.GetChildren()
		}
	}
	for _, t := range view.Tracks(stored) {
		build.Comparisons = append(build.Comparisons, t.GetPush().GetComparisons()...)
	}
	return awaitedImage{Name: image, names: names, repositories: repositoriesOf(names), build: build}
}

func repositoriesOf(tags []string) (repositories []string) {
	for _, tag := range tags {
		repositories = append(repositories, imagename.Repository(tag))
	}
	slices.Sort(repositories)
	return slices.Compact(repositories)
}

func (a awaitedImage) describe() string {
	if a.Digest == "" {
		return path.Base(a.Tag)
	}
	return path.Base(a.Tag) + "@" + imagename.Short(a.Digest)
}

// isAbout reports whether a push, which may be nil, is of the awaited tag and not known to be of another build.
func (a awaitedImage) isAbout(push *pb.Push) bool {
	return slices.Contains(a.names, push.GetImage()) && (a.Digest == "" || push.GetDigest() == "" || a.isBuild(push.GetDigest()))
}

func (a awaitedImage) isBuild(digest string) bool {
	return isCurrent(&pb.Container{Digest: digest}, a.build)
}

// hasTag goes by the last name and the tag, since admission may have moved a pod's container to a mirror.
func (a awaitedImage) hasTag(c *pb.Container) bool {
	return slices.ContainsFunc(a.names, func(name string) bool { return path.Base(name) == path.Base(c.GetTag()) })
}

// anyVersion tells whether a tag is a higher version of the same variant as another.
var anyVersion, _ = versions.Parse("semver:>=0.0.0-0")

// meantAmong returns the containers that are to have the image. Once one has the tag, those on other tags of the repository
// are taken for other variants, unless they have a lower version of the same one.
func (a awaitedImage) meantAmong(containers []*pb.Container) []*pb.Container {
	using := filter(containers, func(c *pb.Container) bool {
		tag := c.GetTag()
		if tag == "" {
			tag = imagename.Untagged(c.GetImage())
		}
		return slices.Contains(a.repositories, imagename.Repository(tag))
	})
	isNamed := func(c *pb.Container) bool {
		return a.hasTag(c) || c.GetTag() == "" && a.Digest != "" && a.isBuild(c.GetDigest())
	}
	if !slices.ContainsFunc(using, isNamed) {
		return using
	}
	return filter(using, func(c *pb.Container) bool {
		return isNamed(c) || anyVersion.WhyNot(imagename.BareTag(c.GetTag()), imagename.BareTag(a.Tag)) == ""
	})
}

// firstLacking returns the first of a template's containers that names another tag, or another digest than is awaited, or nil.
func (a awaitedImage) firstLacking(template []*pb.Container) *pb.Container {
	return firstOf(template, func(c *pb.Container) bool {
		pin := cmp.Or(c.GetDigest(), c.GetAdmissionDigest())
		isOtherBuild := a.Digest != "" && pin != "" && !a.isBuild(pin)
		return isOtherBuild || !a.hasTag(c) && (c.GetTag() != "" || a.Digest == "")
	})
}

// whyNotRunBy says what a pod's container has in the image's place, or returns "". Until the pod is ready, the node may have
// yet to say which digest it has.
func (a awaitedImage) whyNotRunBy(c *pb.Container, isReady bool) string {
	isOpen := !isReady && !hasImage(c)
	switch {
	case c.GetTag() != "" && !a.hasTag(c):
		return "has " + describeNamed(c)
	case isCurrent(c, a.build) || isOpen:
		return ""
	case a.Digest != "":
		return "has " + describeRunning(c)
	case c.GetTag() == "": // Admission has put a digest in the tag's place.
		return "has " + describeRunning(c) + " and names no tag; give the digest to wait for"
	default:
		return ""
	}
}

// describeNamed returns the last name, the tag and any pin of a container's image.
func describeNamed(c *pb.Container) string {
	pin := imagename.Short(cmp.Or(c.GetDigest(), c.GetAdmissionDigest()))
	switch {
	case c.GetTag() == "":
		return cmp.Or(pin, "an unknown image")
	case pin == "":
		return path.Base(c.GetTag())
	default:
		return path.Base(c.GetTag()) + "@" + pin
	}
}
