//go:build oldnats

package bus_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/services"
)

func TestDebiansServerIsRefusedAndItsStoreWorksOnceItIsUpgraded(t *testing.T) {
	dir, log := t.TempDir(), filepath.Join(t.TempDir(), "log")
	old := exec.CommandContext(t.Context(), os.Getenv("SEXTON_OLD_NATS"), "-js", "-sd", dir, "-a", "127.0.0.1", "-p", "-1", "-l", log)
	must(t, old.Start())
	var options bus.Options
	bustest.Eventually(t, func() error {
		text, _ := os.ReadFile(log) // It may not be there yet.
		address := regexp.MustCompile(`client connections on (\S+)`).FindSubmatch(text)
		if address == nil {
			return errors.New("the server does not listen: " + string(text))
		}
		options.URL = string(address[1])
		return nil
	})
	b, js := bustest.Connect(t, options, services.Planner), bustest.JetStream(t, options)
	_, inspected := b.Inspect(t.Context())
	for _, err := range []error{b.Prepare(t.Context(), bus.Layout{Retention: time.Hour}), b.AwaitStreams(t.Context()), inspected} {
		bustest.ExpectText(t, err, "to 2.12 or later")
		if !errors.Is(err, bus.ErrTooOld) {
			t.Errorf("got %v", err)
		}
	}
	bustest.ExpectText(t, b.Problem(), "upgrade nats-server")
	for name := range js.StreamNames(t.Context()).Name() {
		t.Errorf("%s was created", name)
	}

	asked := unfinishedState
	asked.AllowMsgTTL = true
	asked.AllowAtomicPublish = true
	asked.Metadata = map[string]string{"sexton.dev/format": "1"}
	_, err := js.CreateStream(t.Context(), asked)
	must(t, errors.Join(err, old.Process.Signal(os.Interrupt)))
	_ = old.Wait() // Its exit status differs by version.

	upgraded := outsideOptions(t, "")
	upgraded.StoreDir = dir
	options.URL = startOutside(t, upgraded).ClientURL()
	_, err = bustest.JetStream(t, options).Stream(t.Context(), asked.Name)
	must(t, err)
	must(t, bustest.Connect(t, options, services.Planner).Prepare(t.Context(), bus.Layout{Retention: time.Hour}))
	testFencing(t, options)
}
