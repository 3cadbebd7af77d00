//go:build node && linux

// App is the one program in the node's test images. It prints the name of its
// build and stays up until it is told to stop. With the argument "once" it
// exits after printing, as an init container must. A build whose name begins
// with "broken" fails.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)

	fmt.Println("build", os.Getenv("BUILD"))
	if strings.HasPrefix(os.Getenv("BUILD"), "broken") {
		os.Exit(3)
	}
	if len(os.Args) > 1 && os.Args[1] == "once" {
		return
	}
	<-stop
}
