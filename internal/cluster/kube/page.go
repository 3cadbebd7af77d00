package kube

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/json"
)

// This file decodes one page of a list as it arrives. client-go reads a page whole, and nobody can know beforehand
// whether its 500 objects have 500 kB or 500 MB.

// protobufMagic begins each answer in protobuf.
var protobufMagic = []byte("k8s\x00")

// An answer in protobuf is an envelope with the list inside. These are the numbers of their fields, which are the same for
// every kind of list.
const (
	envelopeRaw  = 2
	listMetadata = 1
	listItems    = 2
	// lengthDelimited is the wire type of all of them.
	lengthDelimited = 2
	// maxField is far more than etcd takes of one object.
	maxField = 64 << 20
)

// errNotList does not say more, since a decoder's error may quote the answer.
var errNotList = errors.New("the API server's answer is not a whole list")

// body counts the bytes of an answer, and keeps the error of its connection.
type body struct {
	io.Reader
	size int64
	err  error
}

func (b *body) Read(into []byte) (int, error) {
	n, err := b.Reader.Read(into)
	b.size += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		b.err = err
	}
	return n, err
}

// pageDecoder hands over the objects of one page, one at a time.
type pageDecoder struct {
	resource Resource
	scheme   *runtime.Scheme
	// each returns false to stop.
	each func(runtime.Object) bool

	metadata metav1.ListMeta
}

// decode returns an error unless the page was whole.
func (d *pageDecoder) decode(answer *body) error {
	var whole bool
	reader := bufio.NewReader(answer)
	if start, _ := reader.Peek(len(protobufMagic)); bytes.Equal(start, protobufMagic) {
		_, _ = reader.Discard(len(protobufMagic)) // They have been peeked at.
		whole = d.envelope(reader)
	} else {
		whole = d.json(json.NewDecoderCaseSensitivePreserveInts(reader))
	}
	switch {
	case whole:
		_, _ = io.Copy(io.Discard, reader) // A connection is used again only once its answer has been read to the end.
		return nil
	case answer.err != nil:
		return fmt.Errorf("%w: %w", errNotList, answer.err)
	default:
		return errNotList
	}
}

func (d *pageDecoder) json(decoder json.Decoder) (whole bool) {
	if token, err := decoder.Token(); err != nil || fmt.Sprint(token) != "{" {
		return false
	}
	var hasItems, hasMetadata bool
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return false
		}
		switch key {
		case "items":
			hasItems = true
			if !d.jsonItems(decoder) {
				return false
			}
		case "metadata":
			hasMetadata = true
			err = decoder.Decode(&d.metadata)
		default:
			err = decoder.Decode(new(any))
		}
		if err != nil {
			return false
		}
	}
	_, err := decoder.Token()
	return err == nil && hasItems && hasMetadata
}

func (d *pageDecoder) jsonItems(decoder json.Decoder) (whole bool) {
	token, err := decoder.Token()
	if err != nil || fmt.Sprint(token) != "[" {
		return err == nil && token == nil // An empty list may have null for its items.
	}
	for decoder.More() {
		if object, err := d.jsonItem(decoder); err != nil || !d.each(object) {
			return false
		}
	}
	_, err = decoder.Token()
	return err == nil
}

func (d *pageDecoder) jsonItem(decoder json.Decoder) (runtime.Object, error) {
	if d.resource.typed() {
		object, err := d.scheme.New(d.resource.groupVersionKind())
		if err != nil {
			return nil, err
		}
		return object, decoder.Decode(object)
	}
	object := &unstructured.Unstructured{}
	if err := decoder.Decode(&object.Object); err != nil {
		return nil, err
	}
	if object.GetKind() == "" { // The items of a built-in kind's list do not repeat it.
		object.SetGroupVersionKind(d.resource.groupVersionKind())
	}
	return object, nil
}

// envelope finds the list in an answer in protobuf, and decodes it.
func (d *pageDecoder) envelope(reader *bufio.Reader) (whole bool) {
	for {
		number, size, err := fieldHeader(reader)
		if err != nil {
			return false
		}
		if number == envelopeRaw {
			list := &io.LimitedReader{R: reader, N: size}
			return d.protobuf(bufio.NewReader(list)) && list.N == 0
		}
		if _, err := io.CopyN(io.Discard, reader, size); err != nil {
			return false
		}
	}
}

func (d *pageDecoder) protobuf(reader *bufio.Reader) (whole bool) {
	var field []byte
	for {
		number, size, err := fieldHeader(reader)
		if err != nil || size > maxField {
			return errors.Is(err, io.EOF)
		}
		field = slices.Grow(field[:0], int(size))[:size]
		if _, err := io.ReadFull(reader, field); err != nil {
			return false
		}
		if number == listMetadata && d.metadata.Unmarshal(field) != nil {
			return false
		}
		if number == listItems && !d.protobufItem(field) {
			return false
		}
	}
}

func (d *pageDecoder) protobufItem(field []byte) bool {
	object, err := d.scheme.New(d.resource.groupVersionKind())
	message, decodes := object.(interface{ Unmarshal([]byte) error })
	return err == nil && decodes && message.Unmarshal(field) == nil && d.each(object)
}

// fieldHeader reads the tag and the length of a protobuf field. It returns io.EOF if no field begins.
func fieldHeader(reader io.ByteReader) (number uint64, size int64, err error) {
	tag, err := binary.ReadUvarint(reader)
	if err != nil {
		return 0, 0, err
	}
	length, err := binary.ReadUvarint(reader)
	if err != nil || tag&7 != lengthDelimited || int64(length) < 0 {
		return 0, 0, errNotList
	}
	return tag >> 3, int64(length), nil
}
