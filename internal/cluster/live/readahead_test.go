package live

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
)

// readUntilPage counts single reads until a page is due. The list is nil if none comes due.
func readUntilPage(ahead *readAhead, key string) (reads int, list *aheadList, after string) {
	for reads = 1; reads <= 2*readsBeforeList; reads++ {
		if list, after = ahead.pageDue(key); list != nil {
			break
		}
	}
	return reads, list, after
}

func pageOf(uid string, size int, next string) kube.DocumentPage {
	return kube.DocumentPage{ByUID: map[string]kube.Document{uid: make(kube.Document, size)}, Continue: next}
}

func TestEachPageIsPaidForBySingleReads(t *testing.T) {
	var ahead readAhead
	reads, list, after := readUntilPage(&ahead, "maps")
	if reads != readsBeforeList || after != "" {
		t.Fatalf("the first page is due after %d reads, and follows %q", reads, after)
	}
	ahead.add("maps", list, pageOf("a", 10, "more"))
	if reads, _, after = readUntilPage(&ahead, "maps"); reads != readsPerPage || after != "more" {
		t.Fatalf("the second page is due after %d reads, and follows %q", reads, after)
	}
	if _, due, _ := readUntilPage(&ahead, "maps"); due != nil {
		t.Error("a page is due while another is being read")
	}
	ahead.add("maps", list, pageOf("b", 10, ""))
	if _, due, _ := readUntilPage(&ahead, "maps"); due != nil {
		t.Error("a page is due after the last")
	}
}

func TestNothingIsListedAheadWhileTooMuchIsKept(t *testing.T) {
	var ahead readAhead
	_, list, _ := readUntilPage(&ahead, "maps")
	ahead.add("maps", list, pageOf("large", aheadBytes, "more"))
	if _, due, _ := readUntilPage(&ahead, "pods"); due != nil {
		t.Error("a page is due beyond the limit")
	}
	if first, again := ahead.take("maps", "large"), ahead.take("maps", "large"); first == nil || again != nil {
		t.Error("the object is not handed out just once")
	}
	if _, due, _ := readUntilPage(&ahead, "pods"); due == nil {
		t.Error("no page is due, although there is room again")
	}
}

func TestWhatWasListedAheadIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ahead readAhead
		_, list, _ := readUntilPage(&ahead, "maps")
		ahead.add("maps", list, pageOf("early", 10, "more"))
		time.Sleep(aheadFor)
		synctest.Wait()
		ahead.add("maps", list, pageOf("late", 10, ""))
		if len(ahead.lists) != 0 || ahead.bytes != 0 {
			t.Errorf("%d lists and %d bytes are left", len(ahead.lists), ahead.bytes)
		}
	})
}
