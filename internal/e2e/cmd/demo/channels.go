package main

import (
	"context"
	"fmt"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

func (d *demo) channelsYAML() string {
	return fmt.Sprintf("channels:\n  - {name: shop, url: '%s/shop', events: [Expired], namespaces: [shop]}\n", d.receiver.URL)
}

func (d *demo) tell(ctx context.Context) error {
	heading("The shop's team has been told that its ConfigMap expired")
	fmt.Print("$ cat channels.yaml\n", d.channelsYAML())
	var told rig.Notification
	err := rig.Eventually(ctx, func() (err error) {
		told, err = d.receiver.Find("shop", "Expired", "draft")
		return err
	})
	if err != nil {
		return err
	}
	fmt.Println("The webhook got:", told.Data.Summary)
	if all := d.receiver.All(); len(all) != 1 {
		return fmt.Errorf("the webhook got %d notifications, and not just that one", len(all))
	}
	return checked("it got that once, and nothing that it had not asked for.")()
}
