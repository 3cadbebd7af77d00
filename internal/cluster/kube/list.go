package kube

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	// A page is sized to have about pageBytes, going by the one before. That spares the API server. Sexton's own memory
	// does not depend on it, since objects are decoded one at a time.
	pageBytes               = 8 << 20
	smallestPage, largePage = 4, 500
	// firstWholePage is smaller, since contents may have 1 MiB each.
	firstWholePage = 50

	pageTimeout    = time.Minute
	unpagedTimeout = 10 * time.Minute
)

// Listing is one list of a kind. A page that fails is asked for again, no sooner than the API server wants.
type Listing struct {
	Resource Resource
	// An empty Namespace means all.
	Namespace, Selector string
	// Begin is called before the first object, and again if the list has to begin anew. It must forget what Each got.
	Begin func()
	// Each gets every object once.
	Each func(runtime.Object) error

	// Unpaged asks for one answer, which cannot expire. A list whose continue token has expired begins anew like that,
	// as client-go's does, since a second round of pages would be as slow as the first.
	Unpaged bool
	// Retry, if set, is called after the wait for a page's next try, with the page's failures so far and the last one.
	// There are then as many tries as it takes, unless it returns an error that is not a passing one of the API server.
	// Without it there are a few, and none of a first page that was refused, so that no worker is held for nothing.
	Retry func(failures int, err error) error
}

// IsExpired reports whether the API server no longer has the version that a list or a watch was to go on from.
func IsExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// List returns the resourceVersion to watch from. Unless it succeeds, Each may have got only some of the objects.
func (c *Cluster) List(ctx context.Context, listing Listing) (string, error) {
	p := &pager{cluster: c, Listing: listing, largest: largePage}
	p.begin()
	for {
		err := p.next(ctx)
		switch {
		case IsExpired(err) && p.at.Continue != "" && !p.beganAnew:
			p.Unpaged, p.beganAnew = true, true
			p.begin()
		case err != nil:
			return "", err
		case p.at.Continue == "":
			return p.at.ResourceVersion, nil
		}
	}
}

// ListPart lists pages of at most so many objects until enough reports true. It goes on from what an earlier call has
// returned, and returns "" after the last page.
func (c *Cluster) ListPart(ctx context.Context, listing Listing, largest int64, resume string, enough func() bool) (string, error) {
	p := &pager{cluster: c, Listing: listing, largest: largest}
	p.begin()
	for p.at.Continue = resume; ; {
		if err := Persist(ctx, func() error { return p.next(ctx) }); err != nil {
			return "", err
		}
		if p.at.Continue == "" || enough() {
			return p.at.Continue, nil
		}
	}
}

// pager is a list under way.
type pager struct {
	Listing
	cluster        *Cluster
	limit, largest int64
	beganAnew      bool
	// at is from the last whole page.
	at metav1.ListMeta
	// ahead holds the objects that Each has got from pages that were then cut short.
	ahead map[objectName]bool
}

type objectName struct{ namespace, name string }

func (p *pager) begin() {
	p.at, p.ahead, p.limit = metav1.ListMeta{}, map[objectName]bool{}, p.largest
	if p.Resource.Whole {
		p.limit = min(p.limit, firstWholePage)
	}
	p.Begin()
}

// next reads one page, with as many tries as it is allowed.
func (p *pager) next(ctx context.Context) error {
	err := p.try(ctx)
	for failures := 1; p.mayRetry(err) && p.wait(ctx, failures, err); failures++ {
		if !apierrors.IsTooManyRequests(err) { // The page may be too much for the API server's timeout.
			p.limit = max(p.limit/2, smallestPage)
		}
		if p.Retry != nil {
			if err = p.Retry(failures, err); err != nil {
				continue
			}
		}
		err = p.try(ctx)
	}
	if refusal, ofCaller := errors.AsType[callerError](err); ofCaller {
		return refusal.error
	}
	return err
}

// callerError is one that Each has returned, which says nothing about the page.
type callerError struct{ error }

func (p *pager) mayRetry(err error) bool {
	if p.at.Continue == "" && !p.beganAnew && len(p.ahead) == 0 { // The caller loses nothing by beginning anew.
		return p.Retry != nil && apierrors.IsTooManyRequests(err)
	}
	return IsPassing(err)
}

// IsPassing reports whether a read failed for the state of the API server or of the way to it.
func IsPassing(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return status.ErrStatus.Code == http.StatusTooManyRequests || status.ErrStatus.Code >= http.StatusInternalServerError
	}
	_, unreached := errors.AsType[*url.Error](err)
	return unreached || errors.Is(err, errNotList)
}

func (p *pager) wait(ctx context.Context, failures int, err error) bool {
	if p.Retry == nil {
		return waitBriefly(ctx, failures, err)
	}
	return backoff.Sleep(ctx, Delay(failures, err))
}

func (p *pager) try(ctx context.Context) error {
	if p.at.Continue == "" && len(p.ahead) > 0 { // Only a continue token makes another try see the same objects.
		clear(p.ahead)
		p.Begin()
	}
	options := metav1.ListOptions{LabelSelector: p.Selector, Continue: p.at.Continue, Limit: p.limit}
	if p.Unpaged {
		options.Limit = 0
	}
	var names []objectName
	at, size, err := p.cluster.readPage(ctx, p.Resource, p.Namespace, options, func(object runtime.Object) error {
		metadata, _ := object.(metav1.Object) // The decoder makes no other kind of object.
		name := objectName{metadata.GetNamespace(), metadata.GetName()}
		if names = append(names, name); p.ahead[name] {
			return nil
		}
		if err := p.Each(object); err != nil {
			return callerError{err}
		}
		return nil
	})
	for _, name := range names {
		if delete(p.ahead, name); err != nil {
			p.ahead[name] = true
		}
	}
	if err != nil {
		return err
	}
	if p.at = at; len(names) > 0 {
		p.limit = min(max(pageBytes*int64(len(names))/size, smallestPage), p.largest)
	}
	return nil
}

// readPage makes one request, and returns the page's metadata and how many bytes it had.
func (c *Cluster) readPage(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions,
	each func(runtime.Object) error,
) (metav1.ListMeta, int64, error) {
	timeout := pageTimeout
	if options.Limit == 0 && options.FieldSelector == "" {
		timeout = unpagedTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := c.Request(http.MethodGet, resource, namespace).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	stream, err := resource.accept(request, "PartialObjectMetadataList").Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, 0, err
	}
	defer func() { _ = stream.Close() }() // It has only been read from.
	var refusal error
	answer, decoder := &body{Reader: stream}, &pageDecoder{resource: resource, scheme: c.scheme, each: func(object runtime.Object) bool {
		refusal = each(object)
		return refusal == nil
	}}
	if err = decoder.decode(answer); refusal != nil {
		err = refusal
	}
	return decoder.metadata, answer.size, err
}
