//go:build node && linux

// Credentialhelper is a Docker credential helper for the node's tests. Like those of the clouds, it is slow, and keeps a
// file in its home.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

func main() {
	time.Sleep(3200 * time.Millisecond)
	if err := os.WriteFile(filepath.Join(os.Getenv("HOME"), "cache"), nil, 0o600); err != nil {
		log.Fatal(err)
	}
	fmt.Println(`{"Username": "ci", "Secret": "s3cret-of-the-shop"}`)
}
