package e2e_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// This file makes a request of every method of the API, from the descriptors, so that neither a method nor a field is missed.

// apiMethods returns the methods of every service that the schemas have.
func apiMethods() (all []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage(pb.File_sexton_v1_api_proto.Package(), func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				all = append(all, methods.Get(j))
			}
		}
		return true
	})
	slices.SortFunc(all, func(a, b protoreflect.MethodDescriptor) int {
		return strings.Compare(string(a.Name()), string(b.Name()))
	})
	return all
}

// fields holds the JSON of a request's fields, by their names.
type fields map[string]string

func (f fields) with(more fields) fields {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

// bodyFor returns those of the fields that a method takes.
func (f fields) bodyFor(method protoreflect.MethodDescriptor) string {
	var members []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if method.Input().Fields().ByJSONName(name) != nil {
			members = append(members, fmt.Sprintf("%q: %s", name, f[name]))
		}
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func quoted(text string) string { return fmt.Sprintf("%q", text) }

func asBytes(text string) string { return quoted(base64.StdEncoding.EncodeToString([]byte(text))) }

// varying matches what differs between two answers that say the same: times, and the numbers of Sexton's own processes.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|"lagSeconds":[\d.e-]+,?|in \d+[hms]\w*`)

// call returns the answer of a method to the holder of a secret, as compact JSON without what varies.
func (s *scene) call(secret string, method protoreflect.MethodDescriptor, body string) string {
	s.Helper()
	header := bearer(secret)
	header.Set("Content-Type", "application/json")
	if method.IsStreamingServer() {
		// Each message of a stream begins with a byte of flags, and four of length.
		body = string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body)))) + body
		header.Set("Content-Type", "application/connect+json")
	}
	_, answer, err := s.sexton.Request(s.Context(), http.MethodPost, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()),
		header, body)
	s.must(err)
	var messages []json.RawMessage
	for method.IsStreamingServer() && answer != "" {
		end := 5 + binary.BigEndian.Uint32([]byte(answer[1:5]))
		messages, answer = append(messages, json.RawMessage(answer[5:end])), answer[end:]
	}
	if answer != "" {
		messages = append(messages, json.RawMessage(answer))
	}
	return varying.ReplaceAllString(s.asJSON(messages), "")
}

// walk makes each request of each of some methods, and returns the answers by method and request.
func (s *scene) walk(secret string, methods []protoreflect.MethodDescriptor, requests []fields) map[string]string {
	s.Helper()
	answers := map[string]string{}
	for _, method := range methods {
		for _, request := range requests {
			body := request.bodyFor(method)
			if key := string(method.Name()) + " " + body; answers[key] == "" {
				answers[key] = s.call(secret, method, body)
			}
		}
	}
	return answers
}

// expectEveryField fails if the API has a field that none of some requests sets.
func (s *scene) expectEveryField(requests []fields) {
	s.Helper()
	// A stream that follows would not end. It sends through the same filter.
	set := fields{"follow": ""}
	for _, request := range requests {
		maps.Copy(set, request)
	}
	for _, method := range apiMethods() {
		for i := range method.Input().Fields().Len() {
			field := method.Input().Fields().Get(i)
			if _, isSet := set[field.JSONName()]; !isSet {
				s.Errorf("no request sets %s; give it a value that names what is another team's", field.FullName())
			}
		}
	}
}
