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
	pageBytes = 8 << 20
	// A page is asked for with a limit between so many objects.
	smallestPage = 4
	largePage    = 500
	// firstWholePage is the limit for the first page of whole objects, each of which may have 1 MiB.
	firstWholePage = 50

	pageTimeout    = time.Minute
	unpagedTimeout = 10 * time.Minute
)

// Listing is one list of a kind. A page that fails is asked for again, no sooner than the API server wants.
type Listing struct {
	Resource Resource
	// An empty Namespace means all.
	Namespace, Selector string
	// Name, if set, selects the one object that has it.
	Name string
	// Begin is called before the first object, and again if the list has to begin anew. It must forget what Each got.
	Begin func()
	// Each gets every object once.
	Each func(runtime.Object) error

	// Unpaged asks for all objects in one answer, which cannot expire. A list whose continue token has expired begins anew
	// unpaged, as client-go's does, since a second round of pages would be as slow as the first.
	Unpaged bool
	// Retry, if set, makes the list try a page for as long as it fails with an error for which IsPassing is true. Retry is
	// called before each further try, with the page's failures so far and the last one. An error that it returns counts as
	// that try's failure. Without Retry a page gets a few tries, and the first page only one, so that no worker is held.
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
		case IsExpired(err) && p.lastPage.Continue != "" && !p.beganAnew:
			p.Unpaged = true
			p.beganAnew = true
			p.begin()
		case err != nil:
			return "", err
		case p.lastPage.Continue == "":
			return p.lastPage.ResourceVersion, nil
		}
	}
}

// ListPart lists pages of at most so many objects until enough reports true. It goes on from what an earlier call has
// returned, and returns "" after the last page.
func (c *Cluster) ListPart(ctx context.Context, listing Listing, largest int64, resume string, enough func() bool) (string, error) {
	p := &pager{cluster: c, Listing: listing, largest: largest}
	p.begin()
	p.lastPage.Continue = resume
	for {
		if err := Persist(ctx, func() error { return p.next(ctx) }); err != nil {
			return "", err
		}
		if p.lastPage.Continue == "" || enough() {
			return p.lastPage.Continue, nil
		}
	}
}

// pager is a list under way.
type pager struct {
	Listing
	cluster *Cluster
	// limit is how many objects the next page may have. It never exceeds largest.
	limit, largest int64
	// beganAnew is set once a continue token has expired.
	beganAnew bool
	// lastPage is the metadata of the last page that arrived whole.
	lastPage metav1.ListMeta
	// delivered holds the objects that Each has got from pages that were then cut short. The next try passes over them.
	delivered map[objectName]bool
}

type objectName struct{ namespace, name string }

func (p *pager) begin() {
	p.lastPage = metav1.ListMeta{}
	p.delivered = map[objectName]bool{}
	p.limit = p.largest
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

// callerError is an error that Each has returned. It says nothing about the page.
type callerError struct{ error }

func (p *pager) mayRetry(err error) bool {
	nothingToLose := p.lastPage.Continue == "" && !p.beganAnew && len(p.delivered) == 0
	if nothingToLose { // The caller can as well begin a new list.
		return p.Retry != nil && apierrors.IsTooManyRequests(err)
	}
	return IsPassing(err)
}

// IsPassing reports whether a read failed because of the API server or the network, so that a later try may succeed.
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

// try asks for the next page once.
func (p *pager) try(ctx context.Context) error {
	// Without a continue token another try need not see the same objects, so the caller must forget those that it has got.
	if p.lastPage.Continue == "" && len(p.delivered) > 0 {
		clear(p.delivered)
		p.Begin()
	}
	options := metav1.ListOptions{LabelSelector: p.Selector, Continue: p.lastPage.Continue, Limit: p.limit}
	if p.Name != "" {
		options.FieldSelector = selectName(p.Name)
	}
	if p.Unpaged {
		options.Limit = 0
	}
	var names []objectName
	page, size, err := p.cluster.readPage(ctx, p.Resource, p.Namespace, options, func(object runtime.Object) error {
		metadata, _ := object.(metav1.Object) // The decoder makes no other kind of object.
		name := objectName{metadata.GetNamespace(), metadata.GetName()}
		names = append(names, name)
		return p.deliver(name, object)
	})
	if err != nil {
		for _, name := range names {
			p.delivered[name] = true
		}
		return err
	}
	for _, name := range names {
		delete(p.delivered, name)
	}
	p.lastPage = page
	if len(names) > 0 {
		fitting := pageBytes * int64(len(names)) / size
		p.limit = min(max(fitting, smallestPage), p.largest)
	}
	return nil
}

// deliver gives an object to Each, unless an earlier try of the page has.
func (p *pager) deliver(name objectName, object runtime.Object) error {
	if p.delivered[name] {
		return nil
	}
	if err := p.Each(object); err != nil {
		return callerError{err}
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
	answer := &body{Reader: stream}
	decoder := &pageDecoder{resource: resource, scheme: c.scheme, each: func(object runtime.Object) bool {
		refusal = each(object)
		return refusal == nil
	}}
	err = decoder.decode(answer)
	if refusal != nil {
		err = refusal
	}
	return decoder.metadata, answer.size, err
}
