package notifier

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestAFileIsReadAsPeopleSaveIt(t *testing.T) {
	const clean = "channels:\n  - name: a\n    url: https://example.com/a\n    secret: x\n" +
		"  - name: b\n    url: discord://t@1\n    namespaces: []\n"
	want, err := parseChannels([]byte(clean))
	must(t, err)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF and a BOM":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":            string(wide),
		"comments":          "# ours\n" + strings.ReplaceAll(clean, "\n", " # so\n"),
		"several documents": "---\n" + strings.Replace(clean, "  - name: b", "---\nchannels:\n  - name: b", 1) + "---\n",
		"block scalars":     strings.NewReplacer("url: ", "url: |\n      ", "secret: ", "secret: |\n      ").Replace(clean),
	} {
		got, err := parseChannels([]byte(text))
		if err != nil || len(got) != 2 || !got[0].isSame(want[0]) || !got[1].isSame(want[1]) {
			t.Errorf("%s: got %v: %v", name, got, err)
		}
	}
	if none, err := parseChannels([]byte("channels: []")); err != nil || len(none) != 0 {
		t.Errorf("got %v: %v", none, err)
	}
}

func TestABrokenFileSaysWhyAndQuotesNoSecret(t *testing.T) {
	one := func(fields string) string { return "channels: [{name: a, " + fields + "}]" }
	const good = "url: 'https://example.com/s3cret'"
	var many strings.Builder
	for i := range maxChannels + 1 {
		fmt.Fprintf(&many, "- {name: c%d, %s}\n", i, good)
	}
	for text, want := range map[string]string{
		"":                                       "write `channels: []`",
		"channels:\n# - name: a":                 "write `channels: []`",
		"https://example.com/s3cret":             "line 1: it must be a list",
		"channels:\n\t- s3cret":                  "line 2: it is not valid YAML",
		"channels:\n" + many.String():            "at most 128",
		"channels: [{name: 'https://s3cret'}]":   "channel 1: its name must be",
		one(good + "}, {name: a, " + good):       "channel 2: an earlier one has the same name",
		one(good + ", s3cret: x"):                "at most a secret and the lists",
		one(good + ", secret: *s3cret"):          "not valid YAML",
		one(good + ", secret: '${s3cret}'"):      "placeholder",
		one(good + ", events: []"):               "events takes the results",
		one(good + ", events: [s3cret]"):         "events takes the results",
		one(good + ", events: s3cret"):           "events must be a list",
		one(good + ", namespaces: "):             "namespaces must be a list",
		one(good + ", namespaces: [/s3cret]"):    "each namespace must be",
		one(good + ", clusters: [s3cret-*]"):     "no globs",
		one(good + ", secret: "):                 "leave it out for no signature",
		one("secret: s3cret"):                    "must begin with https://",
		one("url: example.com/s3cret"):           "must begin with https://",
		one("url: 's3cret://x'"):                 "one of the schemes discord, ",
		one("url: 'https:///s3cret'"):            "must begin with https://",
		one("url: 'smtp://u:s3cret/#@host'"):     "malformed",
		one("url: 'https://a/ s3cret'"):          "malformed",
		one("url: 'discord://t@1', secret: x"):   "only an http or https channel",
		one("url: 'discord://t@1?s3cret=1'"):     "the form discord://",
		one("url: 'slack://s3cret'"):             "the form slack://",
		one("url: 'slack://dummy@dummy.com'"):    "the form slack://",
		one("url: 'telegram://s3cret@telegram'"): "the form telegram://",
		one("url: 'mattermost://s3cret'"):        "the form mattermost://",
		one("url: 'googlechat://s3cret/x'"):      "the form googlechat://",
		one("url: 'smtp://u:s3cret@host'"):       "the form smtp://",

		one("url: 'teams://?host=https://example.com/x?sp=1&sig=s3cret'"): "percent-encoded",
		one("url: 'telegram://1:s3cret@telegram?chats=1,2'"):              "one chat",
	} {
		_, err := parseChannels([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}
