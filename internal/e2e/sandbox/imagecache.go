package sandbox

import (
	"context"
	"fmt"
	"sync"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// localImage is an image that the simulated node holds.
type localImage struct {
	id    string // repository@digest
	build Build
}

// imageCache is the simulated node's image store.
type imageCache struct {
	registry *Registry

	mu     sync.Mutex
	images map[string]localImage // by repository:tag and by repository@digest
}

// resolve chooses a container's image by its pull policy. If there is none to
// run, it returns the reason that a kubelet would give.
func (c *imageCache) resolve(ctx context.Context, container corev1.Container) (localImage, *corev1.ContainerStateWaiting) {
	// This reduces tag@digest to the digest, as containerd does. That is why
	// such a pull leaves the node's copy of the tag alone.
	named, err := reference.ParseDockerRef(container.Image)
	if err != nil {
		return localImage{}, &corev1.ContainerStateWaiting{Reason: "InvalidImageName", Message: err.Error()}
	}
	if image, ok := c.lookUp(named.String()); ok && container.ImagePullPolicy != corev1.PullAlways {
		return image, nil
	}
	if container.ImagePullPolicy == corev1.PullNever {
		message := fmt.Sprintf("the node does not have %s, and the pull policy is Never", named)
		return localImage{}, &corev1.ContainerStateWaiting{Reason: "ErrImageNeverPull", Message: message}
	}
	digest, build, err := c.registry.fetch(ctx, named)
	if err != nil {
		message := fmt.Sprintf("pull %s: %v", named, err)
		return localImage{}, &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: message}
	}
	return c.store(named, digest, build), nil
}

func (c *imageCache) lookUp(name string) (localImage, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	image, ok := c.images[name]
	return image, ok
}

func (c *imageCache) store(named reference.Named, digest string, build Build) localImage {
	image := localImage{id: named.Name() + "@" + digest, build: build}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.images[named.String()] = image
	c.images[image.id] = image
	return image
}

// Load puts build on the node under the name image, without a registry, as
// "kind load" does. It has the digest that a push of the same build would have.
func (n *SimulatedNode) Load(image string, build Build) error {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return fmt.Errorf("load %q: %w", image, err)
	}
	_, digest, err := build.image()
	if err != nil {
		return err
	}
	n.images.store(named, digest, build)
	return nil
}

// BuildOf returns the name of the build that a container or init container of
// pod runs, or "" if it has not started.
func (n *SimulatedNode) BuildOf(pod *corev1.Pod, container string) string {
	id := imageID(pod, container)
	if id == "" {
		// The caller's copy may be from before the start.
		if latest, ok := n.cachedPod(pod.Namespace + "/" + pod.Name); ok && latest.UID == pod.UID {
			id = imageID(latest, container)
		}
	}
	image, _ := n.images.lookUp(id)
	return image.build.Name
}

func imageID(pod *corev1.Pod, container string) string {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for _, status := range statuses {
			if status.Name == container {
				return status.ImageID
			}
		}
	}
	return ""
}
