package live

import (
	"context"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// An object in a list costs the API server a tenth of what it does on its own. So in a flood of deletes from one namespace,
// the targets are listed ahead. What is listed may be out of date when it is used, which the delete's precondition shows.
//
// Nobody knows how long a flood will last, or how many of the listed objects are in it. So lists are paid for as it goes on.
const (
	// readsBeforeList is how many objects are read on their own before the first page, and readsPerPage before each further one.
	readsBeforeList, readsPerPage = 100, 25
	// A page has up to aheadPage objects and about aheadPageBytes, going by the object that was read last.
	aheadPage, aheadPageBytes = 500, 2 << 20
	// No page is read while aheadBytes are kept, of all lists together. What is listed is kept for aheadFor at most.
	aheadBytes = 16 << 20
	aheadFor   = 30 * time.Second
)

// readAhead holds the objects that have been listed ahead. The zero value is ready for use.
type readAhead struct {
	mu    sync.Mutex
	lists map[string]*aheadList
	bytes int
}

// aheadList is the list of one kind in one namespace.
type aheadList struct {
	byUID map[string]kube.Document
	// readsLeft is how many objects are to be read on their own before the next page.
	readsLeft int
	// next continues the list. mayGoOn is unset while a page is being read, and after the last one or a failure.
	next    string
	mayGoOn bool
}

// document returns an object as it was at some moment of late, or nil if that is not known or it did not exist.
func (r *Reader) document(ctx context.Context, listing kube.Listing, ref *pb.Ref) (kube.Document, error) {
	key := readKey(listing.Resource, nil, listing.Namespace, listing.Selector)
	if document := r.ahead.take(key, ref.GetUid()); document != nil {
		return document, nil
	}
	document, err := r.cluster.GetDocument(ctx, listing.Resource, ref, true)
	if document == nil {
		return nil, err
	}
	if list, after := r.ahead.pageDue(key); list != nil {
		limit := min(aheadPage, 1+aheadPageBytes/max(1, len(document))) // A proxy may answer with an empty body.
		// A list that fails, as for lack of the right, only means that each object is read on its own.
		if page, err := r.cluster.ListDocuments(ctx, listing, after, limit); err == nil {
			r.ahead.add(key, list, page)
		}
	}
	return document, nil
}

// take removes an object from a list, and returns nil if it was not there.
func (a *readAhead) take(key, uid string) kube.Document {
	a.mu.Lock()
	defer a.mu.Unlock()
	list := a.lists[key]
	if list == nil {
		return nil
	}
	document := list.byUID[uid]
	delete(list.byUID, uid)
	a.bytes -= len(document)
	return document
}

// pageDue counts a read of one object. If that pays for a page, it returns the list, and where that is to go on.
func (a *readAhead) pageDue(key string) (due *aheadList, after string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	list := a.lists[key]
	if list == nil {
		list = &aheadList{byUID: map[string]kube.Document{}, readsLeft: readsBeforeList, mayGoOn: true}
		if a.lists == nil {
			a.lists = map[string]*aheadList{}
		}
		a.lists[key] = list
		time.AfterFunc(aheadFor, func() { a.drop(key) })
	}
	list.readsLeft--
	if list.readsLeft > 0 || !list.mayGoOn || a.bytes >= aheadBytes {
		return nil, ""
	}
	list.readsLeft, list.mayGoOn = readsPerPage, false
	return list, list.next
}

func (a *readAhead) add(key string, list *aheadList, page kube.DocumentPage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lists[key] != list { // It has been dropped meanwhile.
		return
	}
	for uid, document := range page.ByUID {
		list.byUID[uid] = document
		a.bytes += len(document)
	}
	list.next, list.mayGoOn = page.Continue, page.Continue != ""
}

func (a *readAhead) drop(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, document := range a.lists[key].byUID {
		a.bytes -= len(document)
	}
	delete(a.lists, key)
}
