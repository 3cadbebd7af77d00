package pushes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/image/imagename"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The limits of one push.
const (
	maxID          = 200
	maxClusters    = 64
	maxClusterName = 253
)

// FieldError says which field of a request is wrong.
type FieldError struct {
	Field, Problem string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// BadField returns a FieldError with a formatted problem.
func BadField(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Check validates and normalises a request. Space around a value is ignored, since scripts read values from files.
// The push's id is empty if the sender gave none.
func (r Request) Check() (Delivery, error) {
	name, err := r.checkImage()
	if err != nil {
		return Delivery{}, err
	}
	push := &pb.Push{
		Id:     strings.TrimSpace(r.ID),
		Image:  name.Tag,
		Digest: cmp.Or(strings.TrimSpace(r.Digest), name.Digest),
		Force:  r.Force,
		Local:  r.Local,
	}
	if err := imagename.CheckDigest(push.Digest); err != nil && push.Digest != "" {
		return Delivery{}, BadField("digest", "%.100q is not sha256: and 64 lower-case hex digits: %v", push.Digest, err)
	}
	if name.Digest != "" && name.Digest != push.Digest {
		return Delivery{}, BadField("digest", "differs from the one in image")
	}
	if !isPlain(push.Id, maxID) {
		return Delivery{}, BadField("id", "must be at most %d bytes of printable text", maxID)
	}
	if text := strings.TrimSpace(r.Time); text != "" {
		dated, err := time.Parse(time.RFC3339Nano, text)
		push.Dated = timestamppb.New(dated)
		if err != nil || !push.Dated.IsValid() {
			return Delivery{}, BadField("time", "%.100q is not an RFC 3339 time such as 2026-01-02T15:04:05Z", text)
		}
	}
	if push.Clusters, err = r.checkClusters(); err != nil {
		return Delivery{}, err
	}
	return Delivery{Push: push, SenderID: push.Id}, nil
}

func (r Request) checkImage() (name imagename.Name, err error) {
	image := strings.TrimSpace(r.Image)
	if image == "" {
		return name, BadField("image", "is required")
	}
	if _, digest, hasDigest := strings.Cut(image, "@"); hasDigest {
		if err := imagename.CheckDigest(digest); err != nil {
			return name, BadField("image", "its digest %.100q is malformed: %v", digest, err)
		}
	}
	if name, err = imagename.Parse(image); err != nil {
		return name, BadField("image", "%.100q is malformed: %.200v", image, err)
	}
	if name.Tag == "" {
		return name, BadField("image", "has a digest but no tag; a push is the move of a tag, so write name:tag@digest")
	}
	return name, nil
}

// checkClusters returns the request's clusters in order, each once.
func (r Request) checkClusters() (clusters []string, err error) {
	if len(r.Clusters) > maxClusters {
		return nil, BadField("clusters", "may name at most %d; leave it out for all", maxClusters)
	}
	for _, cluster := range r.Clusters {
		if cluster = strings.TrimSpace(cluster); cluster == "" || !isPlain(cluster, maxClusterName) {
			return nil, BadField("clusters", "each name must be 1 to %d bytes of printable text", maxClusterName)
		}
		clusters = append(clusters, cluster)
	}
	slices.Sort(clusters)
	if clusters = slices.Compact(clusters); r.Local && len(clusters) > 1 {
		return nil, BadField("clusters", "a local push is for one cluster")
	}
	return clusters, nil
}

func isPlain(text string, limit int) bool {
	return len(text) <= limit && utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
