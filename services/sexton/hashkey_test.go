package main

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADamagedHashKeyIsReplacedWithAWarning(t *testing.T) {
	const made = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for name, c := range map[string]struct {
		text    string
		damaged bool
	}{
		"whole":           {made, false},
		"a user's":        {"0123456789abcdef\n", false},
		"empty":           {"", true},
		"cut very short":  {made[:5], true},
		"cut a bit short": {made[:20], true},
		"zeroed":          {strings.Repeat("\x00", len(made)), true},
		"zeroed in part":  {made[:20] + "\x00\x00\x00\x00\x00\x00", true},
	} {
		t.Run(name, func(t *testing.T) { testKeptHashKey(t, c.text, c.damaged) })
	}
}

func testKeptHashKey(t *testing.T, text string, damaged bool) {
	var logged bytes.Buffer
	log := slog.New(slog.NewTextHandler(&logged, nil))
	path := filepath.Join(t.TempDir(), hashKeyFile)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	key, err := keptHashKey(path, log)
	if replaced := string(key) != strings.TrimSpace(text); err != nil || isDamagedKey(key) || replaced != damaged {
		t.Fatalf("the key is %q: %v", key, err)
	}
	if strings.Contains(logged.String(), path) != damaged || strings.Contains(logged.String(), string(key)) {
		t.Errorf("the log has %q", logged.String())
	}
	if again, err := keptHashKey(path, log); err != nil || !bytes.Equal(again, key) {
		t.Errorf("the next start has %q, and not %q: %v", again, key, err)
	}
}

func TestAHashKeyThatCannotBePutInPlaceLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	err := writeHashKey(filepath.Join(folder, hashKeyFile), func(draft, _ string) error {
		if key, err := readHashKey(draft); err != nil || isDamagedKey(key) {
			t.Errorf("the draft has %q: %v", key, err)
		}
		return os.ErrPermission
	})
	if left, _ := os.ReadDir(folder); err == nil || len(left) > 0 {
		t.Errorf("the error is %v, and the folder has %v", err, left)
	}
}
