package cli

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/deploy"
)

func crdsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "crds", Short: "Print the CRDs", Example: "  sexton crds | kubectl apply -f -", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return printManifests(cmd, manifests("crds")...) },
	}
}

func presetCommand() *cobra.Command {
	files := manifests("presets")
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(path.Base(file), ".yaml"))
	}
	return &cobra.Command{
		Use:       "preset NAME",
		Short:     "Print a ready rule: " + strings.Join(names, ", "),
		Example:   "  sexton preset freshpod | kubectl apply -f -",
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(names, args[0]) {
				return Usagef("name one preset: %s", strings.Join(names, ", "))
			}
			return printManifests(cmd, files[slices.Index(names, args[0])])
		},
	}
}

func manifests(folder string) []string {
	files, _ := fs.Glob(deploy.Manifests, folder+"/*.yaml") // Glob fails only on a malformed pattern.
	return files
}

// printManifests relies on each generated file beginning with a document separator.
func printManifests(cmd *cobra.Command, files ...string) error {
	for _, file := range files {
		text, err := deploy.Manifests.ReadFile(file)
		if err != nil {
			return err
		}
		if _, err := cmd.OutOrStdout().Write(text); err != nil {
			return err
		}
	}
	return nil
}
