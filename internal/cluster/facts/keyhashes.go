package facts

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-dev/sexton/internal/model/sourcekeys"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// byKey hashes each key of a ConfigMap or a Secret. It returns nil if there are too many.
func (h *Hasher) byKey(object *unstructured.Unstructured) *pb.KeyHashes {
	if len(asMap(object.Object["data"]))+len(asMap(object.Object["binaryData"])) > sourcekeys.MaxKeys {
		return nil
	}
	hasher := h.forKeysOf(object.GetNamespace(), object.GetName())
	values := map[uint64]uint64{}
	for _, field := range []string{"data", "binaryData"} {
		for key, value := range asMap(object.Object[field]) {
			text, _ := value.(string) // The API server has checked the type.
			values[hasher.sum(key)] = hasher.sum(key, field, text)
		}
	}
	hashes := &pb.KeyHashes{Keys: slices.Sorted(maps.Keys(values))}
	for _, key := range hashes.GetKeys() {
		hashes.Values = append(hashes.Values, values[key])
	}
	return hashes
}

// keyHasher hashes the keys of one source together with its name, so that nobody can tell what two Secrets have in common.
type keyHasher struct {
	hash   hash.Hash
	source string
}

func (h *Hasher) forKeysOf(namespace, name string) keyHasher {
	return keyHasher{hash: hmac.New(sha256.New, h.Key), source: namespace + "/" + name}
}

// sum hashes the name of a key, and whatever follows it.
func (k keyHasher) sum(parts ...string) uint64 {
	k.hash.Reset()
	for _, part := range append([]string{k.source}, parts...) {
		k.hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		k.hash.Write([]byte(part))
	}
	return binary.BigEndian.Uint64(k.hash.Sum(nil))
}
