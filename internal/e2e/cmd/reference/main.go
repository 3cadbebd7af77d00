// Command reference writes the reference pages from the binary's help and from the CRDs. Run it in the root of the checkout.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
)

const notice = "<!-- Written by `make generate`. -->\n\n"

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	binary, err := rig.Build(ctx, "bin")
	if err != nil {
		return err
	}
	var commands, fields strings.Builder
	commands.WriteString(notice + "# Commands and flags\n")
	fields.WriteString(notice + "# Rule fields\n\n")
	fields.WriteString("[Rules](rules.md) explains what they share. A field that is marked * is required in its parent.\n")
	if err := describeCommand(ctx, &commands, binary); err != nil {
		return err
	}
	if err := describeRules(&fields); err != nil {
		return err
	}
	if err := os.WriteFile("docs/reference-commands.md", []byte(commands.String()), 0o644); err != nil {
		return err
	}
	return os.WriteFile("docs/reference-rules.md", []byte(fields.String()), 0o644)
}

// describeCommand writes the help of a command, and then that of each of its subcommands.
func describeCommand(ctx context.Context, page *strings.Builder, binary rig.Binary, words ...string) error {
	help := binary.Run(ctx, nil, append(slices.Clone(words), "--help")...)
	if help.Status != 0 {
		return fmt.Errorf("sexton %v: %s", words, help)
	}
	fmt.Fprintf(page, "\n## %s\n\n```\n%s```\n", strings.TrimSpace("sexton "+strings.Join(words, " ")), help.Stdout)
	_, list, _ := strings.Cut(help.Stdout, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		name := strings.Fields(line)[0]
		if name == "help" || name == "completion" {
			continue
		}
		if err := describeCommand(ctx, page, binary, append(slices.Clone(words), name)...); err != nil {
			return err
		}
	}
	return nil
}

// describeRules writes a table for each kind of rule that has a CRD.
func describeRules(page *strings.Builder) error {
	schemas, err := deploy.Schemas()
	for _, kind := range slices.Sorted(maps.Keys(schemas)) {
		schema := schemas[kind]
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n", kind, cell(schema.Description))
		page.WriteString("| Field of `spec` | Type | Default | Meaning |\n| --- | --- | --- | --- |\n")
		describeFields(page, "", schema.Properties["spec"])
	}
	return err
}

func describeFields(page *strings.Builder, path string, parent spec.Schema) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		field := parent.Properties[name]
		var byDefault, required string
		if field.Default != nil {
			text, _ := json.Marshal(field.Default) // it was read from JSON
			byDefault = "`" + string(text) + "`"
		}
		if slices.Contains(parent.Required, name) {
			required = " *"
		}
		fmt.Fprintf(page, "| `%s%s`%s | %s | %s | %s |\n", path, name, required, typeOf(field), byDefault, cell(field.Description))
		if field.Items != nil {
			describeFields(page, path+name+"[].", *field.Items.Schema)
		}
		describeFields(page, path+name+".", field)
	}
}

func typeOf(field spec.Schema) string {
	var values []string
	for _, value := range field.Enum {
		values = append(values, fmt.Sprintf("`%v`", value))
	}
	switch {
	case len(values) > 0:
		return strings.Join(values, ", ")
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil:
		return "map"
	default:
		return field.Type[0]
	}
}

// cell puts a text on one line, and escapes what would break a Markdown table.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`).Replace(strings.Join(strings.Fields(text), " "))
}
