package cli

import (
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
)

// DurationVar defines a flag for a length of time that, as in rules, also takes d and w.
func DurationVar(flags *pflag.FlagSet, value *time.Duration, name, byDefault, usage string) {
	flag := &duration{value: value}
	if byDefault != "" && flag.Set(byDefault) != nil {
		panic("the default of --" + name + " is no duration")
	}
	flags.Var(flag, name, usage)
}

type duration struct {
	value *time.Duration
	text  string
}

func (d *duration) Type() string   { return "duration" }
func (d *duration) String() string { return d.text }

func (d *duration) Set(text string) error {
	parsed, err := rules.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("must be a length of time such as 90s, 1h30m or 7d")
	}
	*d.value = parsed
	d.text = text
	return nil
}

// SecretVar defines a flag for a token or a password. Space around it, such as a file's last newline, is dropped.
func SecretVar(flags *pflag.FlagSet, value *string, name, usage string) {
	flags.Var((*secret)(value), name, usage)
}

// secret is the value of a flag that is never printed, not even as a default in the help.
type secret string

func (s *secret) Type() string   { return "string" }
func (s *secret) String() string { return "" }

func (s *secret) Set(text string) error {
	*s = secret(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	return nil
}

// reasonVar defines the flag of every command that changes something.
func reasonVar(flags *pflag.FlagSet, value *string) {
	flags.StringVar(value, "reason", "", "why you do this, for the ledger")
}

// checkReason is for the commands that make their change before the gateway sees the reason.
func checkReason(reason string) error {
	if _, err := ledger.Note(reason); err != nil {
		return Usagef("%w", err)
	}
	if !utf8.ValidString(reason) {
		return Usagef("the reason is not UTF-8")
	}
	return nil
}

// format is the value of -o.
type format string

const jsonFormat format = "json"

func outputVar(flags *pflag.FlagSet, value *format) {
	*value = "table"
	flags.VarP(value, "output", "o", "table, or json for one object a line")
}

func (f *format) Type() string   { return "format" }
func (f *format) String() string { return string(*f) }

func (f *format) Set(text string) error {
	if text != "table" && text != "json" {
		return errors.New("must be table or json")
	}
	*f = format(text)
	return nil
}
