package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// printer writes tables or JSON lines. It keeps the first error, which flush returns.
type printer struct {
	out, errOut io.Writer
	table       *tabwriter.Writer
	json        bool
	err         error
}

func newPrinter(cmd *cobra.Command, output format) *printer {
	out := cmd.OutOrStdout()
	return &printer{out: out, errOut: cmd.ErrOrStderr(), table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), json: output == jsonFormat}
}

// printable spells out control characters, so that text from a cluster or a sender cannot drive the terminal.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// keep remembers the first error. It takes the results of a write.
func (p *printer) keep(_ int, err error) { p.err = cmp.Or(p.err, err) }

// line writes a line for people, which JSON output leaves out. It ends any table.
func (p *printer) line(format string, args ...any) {
	if p.flush() == nil && !p.json {
		p.keep(fmt.Fprintln(p.out, printable(fmt.Sprintf(format, args...))))
	}
}

// warn writes a line to standard error, in either format.
func (p *printer) warn(format string, args ...any) {
	if p.flush() == nil {
		p.keep(fmt.Fprintln(p.errOut, "warning:", printable(fmt.Sprintf(format, args...))))
	}
}

// row adds to a table, which JSON output leaves out.
func (p *printer) row(cells ...string) {
	if p.json {
		return
	}
	for i, cell := range cells {
		cells[i] = printable(cmp.Or(cell, "-"))
	}
	p.keep(fmt.Fprintln(p.table, strings.Join(cells, "\t")))
}

// object writes a line of JSON, which table output leaves out.
func (p *printer) object(value any) {
	if !p.json {
		return
	}
	if message, ok := value.(proto.Message); ok {
		text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
		p.keep(0, err)
		value = json.RawMessage(text) // Encoding it again removes protojson's random spaces.
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	p.keep(0, encoder.Encode(value))
	p.keep(p.out.Write(text.Bytes()))
}

func (p *printer) flush() error {
	p.keep(0, p.table.Flush())
	return p.err
}

// entryTable prints ledger entries under one heading.
type entryTable struct {
	*printer
	// first is the heading of the first column, and firstCell gives its cells.
	first     string
	firstCell func(*pb.Entry) string
	// ids puts a column of ids before that one.
	ids bool
	// live prints each row at once, in columns that widen as needed.
	live bool

	widths [8]int
	count  int
}

func (e *entryTable) add(entry *pb.Entry) {
	e.count++
	if e.count == 1 {
		e.cells("ID", e.first, "CLUSTER", "RULE", "ACTION", "TARGET", "RESULT", "REASON", "MESSAGE")
	}
	e.object(entry)
	e.cells(entry.GetId(), e.firstCell(entry), entry.GetCluster(), entry.GetRule(), entry.GetAction(), ledger.Describe(entry.GetTarget()),
		entry.GetResult(), entry.GetReason(), withUndo(entry))
	if e.count%1000 == 0 { // A table is held in memory until it is flushed.
		_ = e.flush() // The printer keeps the error for the last flush.
	}
}

// cells prints one row, whose first cell is the id.
func (e *entryTable) cells(cells ...string) {
	if !e.ids {
		cells = cells[1:]
	}
	if !e.live {
		e.row(cells...)
		return
	}
	usual := [len(e.widths)]int{len(time.DateTime), 10, 10, 7, 30, 7, 16}
	for i, cell := range cells[:len(cells)-1] {
		e.widths[i] = max(e.widths[i], usual[i], len(cell))
		cells[i] = fmt.Sprintf("%-*s", e.widths[i], cmp.Or(cell, "-"))
	}
	e.line("%s", strings.Join(cells, "  "))
}

// withUndo returns an entry's message, with the command that undoes it if there is one.
func withUndo(entry *pb.Entry) string {
	if entry.GetUndoable() {
		return entry.GetMessage() + " (sexton undo " + entry.GetId() + ")"
	}
	return entry.GetMessage()
}

func clock(entry *pb.Entry) string { return entry.GetTime().AsTime().Local().Format(time.DateTime) }

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func plural[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
