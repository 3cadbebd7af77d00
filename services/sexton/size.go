package main

import (
	"errors"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sexton-dev/sexton/internal/bus"
)

// byteSize is a flag for a number of bytes, spelt as Kubernetes spells the size of a volume.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return ""
	}
	return resource.NewQuantity(int64(*b), resource.BinarySI).String()
}

func (b *byteSize) Set(text string) error {
	size, err := resource.ParseQuantity(text)
	if err != nil || size.CmpInt64(bus.LeastStorage) < 0 || size.CmpInt64(1<<50) > 0 {
		return errors.New("must be a size from 16Mi to 1Pi, such as 500Mi or 8Gi")
	}
	*b = byteSize(size.Value())
	return nil
}
