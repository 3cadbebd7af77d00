package kinds

import (
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// VolumePrefix begins the name under which facts list an image volume among the containers. No container's name has a slash.
const VolumePrefix = "volume/"

// IsVolume reports whether a fact's container is an image volume.
func IsVolume(container *pb.Container) bool {
	return strings.HasPrefix(container.GetName(), VolumePrefix)
}
