package pauses

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// resumesField is the number under which the controls carry the lifted scopes, encoded as a repeated Pause. The schema
// does not declare it. Every release keeps the fields that it does not know when it changes the controls.
const resumesField protowire.Number = 2

func newControls(pauses, resumes []*pb.Pause) *pb.Controls {
	var field []byte
	for _, scope := range resumes {
		encoded, _ := proto.Marshal(scope) // its text comes from a record, which encodes
		field = protowire.AppendBytes(protowire.AppendTag(field, resumesField, protowire.BytesType), encoded)
	}
	controls := &pb.Controls{Pauses: pauses}
	controls.ProtoReflect().SetUnknown(field)
	return controls
}

func resumesIn(controls *pb.Controls) (resumes []*pb.Pause) {
	for rest := controls.ProtoReflect().GetUnknown(); len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			break
		}
		if number == resumesField && kind == protowire.BytesType {
			encoded, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(number):])
			if scope := (&pb.Pause{}); proto.Unmarshal(encoded, scope) == nil {
				resumes = append(resumes, scope)
			}
		}
		rest = rest[length:]
	}
	return resumes
}
