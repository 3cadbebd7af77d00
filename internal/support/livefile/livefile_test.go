package livefile

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestOnlyASettledAndValidTextComesIntoForce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "number")
	parse := func(text []byte) (int, error) { return strconv.Atoi(string(text)) }
	if _, err := Load(path, parse); !os.IsNotExist(err) {
		t.Fatalf("a missing file gives %v", err)
	}
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("1")
	file, err := Load(path, parse)
	if err != nil {
		t.Fatal(err)
	}
	const missing = "missing"
	for i, step := range []struct {
		text       string
		want       int
		hasProblem bool
	}{
		{"2", 1, false}, {"23", 1, false}, {"23", 23, false},
		{"x", 23, false}, {"x", 23, true}, {"23", 23, true}, {"23", 23, false},
		{missing, 23, true}, {"", 23, true}, {"4", 23, true}, {"4", 4, false},
		{strings.Repeat("0", maxSize+1), 4, true},
	} {
		write(step.text)
		if step.text == missing {
			_ = os.Remove(path)
		}
		before := file.Get()
		changed, _ := file.Reload()
		if file.Get() != step.want || changed != (before != step.want) || (file.Problem() != nil) != step.hasProblem {
			t.Fatalf("step %d: got %d, changed %v, problem %v", i, file.Get(), changed, file.Problem())
		}
	}
}
