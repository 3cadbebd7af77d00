// Package witness keeps, in each cluster, what it takes to notice an old store or a second installation.
//
// A store cannot tell by itself that it is an old copy. So each installation keeps an annotation on a Lease in the cluster,
// which is called its witness. That has a copy of the store's mark, which is the store's name and a serial number that only
// grows. It also has the restraints: the pauses, rejections and drops with which operators have forbidden something. Only
// store.go does I/O.
package witness

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	keyPrefix = "store.sexton.dev/"
	// An object's annotations may have 256 KiB in all. Beyond these limits, the witnesses that were written longest ago are
	// dropped.
	maxWitnesses, maxTotal = 64, 200 << 10
	// maxPacked bounds the restraints of one witness when they are compressed, and maxUnpacked when they are not.
	maxPacked, maxUnpacked = 40 << 10, 512 << 10
)

// Key returns the annotation for a store's witness. One store may know a cluster under several names.
func Key(mark *pb.Mark) string { return keyPrefix + ledger.ID(mark.GetStore(), mark.GetCluster()) }

// In returns the witnesses among a Lease's annotations, by key. It leaves out what cannot be read.
func In(annotations map[string]string) map[string]*pb.Witness {
	lenient := protojson.UnmarshalOptions{DiscardUnknown: true}
	found := map[string]*pb.Witness{}
	for key, text := range annotations {
		if !strings.HasPrefix(key, keyPrefix) {
			continue
		}
		witness := &pb.Witness{}
		if err := lenient.Unmarshal([]byte(text), witness); err == nil {
			found[key] = witness
		}
	}
	return found
}

// With returns a Lease's annotations with a witness added or replaced.
func With(annotations map[string]string, own *pb.Witness) (map[string]string, error) {
	text, err := protojson.Marshal(own)
	if err != nil {
		return nil, err
	}
	others := In(annotations)
	delete(others, Key(own.GetMark()))
	result := map[string]string{}
	maps.Copy(result, annotations)
	result[Key(own.GetMark())] = string(text)

	newestFirst := slices.SortedFunc(maps.Keys(others), func(a, b string) int {
		return others[b].GetTime().AsTime().Compare(others[a].GetTime().AsTime())
	})
	size := len(text)
	for i, key := range newestFirst {
		size += len(result[key])
		if i+1 >= maxWitnesses || size > maxTotal {
			delete(result, key)
		}
	}
	return result, nil
}

// Pack compresses restraints for a witness. If they do not fit, the oldest refusals are left out, and then pauses.
func Pack(restraints *pb.Restraints) ([]byte, error) {
	pauses := restraints.GetPauses()
	refusals := restraints.GetRefusals()
	all := len(pauses) + len(refusals)
	if all == 0 {
		return nil, nil
	}
	for {
		plain, err := proto.MarshalOptions{Deterministic: true}.Marshal(&pb.Restraints{
			Pauses: pauses, Refusals: refusals, LeftOut: uint32(all - len(pauses) - len(refusals)),
		})
		if err != nil {
			return nil, err
		}
		if len(plain) <= maxUnpacked {
			if packed, err := compress(plain); err != nil || len(packed) <= maxPacked {
				return packed, err
			}
		}
		if len(refusals) > 0 {
			refusals = refusals[:len(refusals)*3/4]
		} else {
			pauses = pauses[:len(pauses)*3/4]
		}
	}
}

func compress(plain []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write(plain); err != nil {
		return nil, err
	}
	err := writer.Close()
	return packed.Bytes(), err
}

// Unpack returns a witness's restraints, or nil if it has none that can be read.
func Unpack(witness *pb.Witness) *pb.Restraints {
	reader, err := gzip.NewReader(bytes.NewReader(witness.GetRestraints()))
	if err != nil {
		return nil
	}
	restraints := &pb.Restraints{}
	plain, err := io.ReadAll(io.LimitReader(reader, maxUnpacked))
	if err != nil || proto.Unmarshal(plain, restraints) != nil {
		return nil
	}
	return restraints
}
