package watcher

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/fieldpath"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// lookUp reads an object live for another service, so that no cluster needs another's credentials. It tells no more
// than a fact of the object would.
func (m *reflectorManager) lookUp(ctx context.Context, query *pb.ObjectQuery) *pb.ObjectAnswer {
	ref := &pb.Ref{}
	proto.Merge(ref, query.GetRef())
	if ref.GetApiVersion() == "" { // The kind is given in one of kubectl's spellings.
		catalogue, _, err := m.Cluster.Catalogue(ctx)
		if err != nil {
			return problemAnswer(err)
		}
		resource, err := kube.Pick(catalogue, ref.GetKind())
		if err != nil {
			return mistakeAnswer(err.Error())
		}
		ref.ApiVersion, ref.Kind = resource.Kind.APIVersion, resource.Kind.Name
	}
	fields, published := m.publishedFields(kinds.KeyOf(ref), query.GetFields())
	if !published || ref.GetName() == "" {
		return mistakeAnswer(fmt.Sprintf("no rule has %s watched in cluster %s", kinds.Of(ref), m.Cluster.Name))
	}
	return m.readLive(ctx, ref, fields)
}

// publishedFields returns the fields with these keys. It reports whether every object of the kind has a fact with them all.
func (m *reflectorManager) publishedFields(kindKey string, fieldKeys []string) (fields []fieldpath.Field, published bool) {
	m.mu.Lock()
	spec := m.specs[kindKey]
	m.mu.Unlock()
	for _, field := range spec.Fields {
		if slices.Contains(fieldKeys, field.Key) {
			fields = append(fields, field)
		}
	}
	return fields, spec.AllObjects && len(fields) == len(fieldKeys)
}

// readLive asks the API server for an object. After a Retry-After, it repeats the error for that long without asking.
func (m *reflectorManager) readLive(ctx context.Context, ref *pb.Ref, fields []fieldpath.Field) *pb.ObjectAnswer {
	cacheKey := [...]string{kinds.KeyOf(ref), ref.GetNamespace(), ref.GetName()}
	cached, _ := m.lookUpErrors.Get(cacheKey)
	if err, isCached := cached.(error); isCached {
		return problemAnswer(err)
	}
	object, err := m.live.Read(ctx, ref, fields...)
	if err == nil {
		err = m.verifyCluster(ctx) // If another cluster has answered, every object would look gone.
	}
	switch {
	case err != nil:
		m.lookUpErrors.Set(cacheKey, err, kube.RetryAfter(err))
		return problemAnswer(err)
	case object == nil:
		return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Gone{Gone: true}}
	default:
		return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Object{Object: object.Fact()}}
	}
}

// problemAnswer says that the object could not be read.
func problemAnswer(err error) *pb.ObjectAnswer {
	return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Problem{Problem: problemOf(err)}}
}

// mistakeAnswer says that the query is at fault.
func mistakeAnswer(message string) *pb.ObjectAnswer {
	return &pb.ObjectAnswer{Answer: &pb.ObjectAnswer_Mistake{Mistake: message}}
}

// latestVersion returns the latest resourceVersion at which an object has been seen, if it had this fact then, or "".
func (m *reflectorManager) latestVersion(fact *pb.Object) string {
	m.mu.Lock()
	r := m.reflectors[kinds.KeyOf(fact.GetRef())]
	m.mu.Unlock()
	if r == nil {
		return ""
	}
	if latest := r.summary(fact.GetRef().GetUid()); latest.factHash == hashOf(withoutVersionsAndDates(fact)) {
		return latest.version
	}
	return ""
}
