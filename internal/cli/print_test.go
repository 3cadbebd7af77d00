package cli

import "testing"

func TestTextCannotDriveTheTerminal(t *testing.T) {
	for text, want := range map[string]string{
		"plain «text» 日本":       "plain «text» 日本",
		"\x1b[2Jwiped":          `\x1b[2Jwiped`,
		"two\tcells\nand\rmore": `two\tcells\nand\rmore`,
		"\u009b\u202e":          `\u009b\u202e`,
	} {
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %q", text, got)
		}
	}
}
