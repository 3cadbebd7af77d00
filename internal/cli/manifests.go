package cli

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spf13/cobra"

	"github.com/sexton-dev/sexton/deploy"
	"github.com/sexton-dev/sexton/internal/model/kinds"
)

func crdsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "crds", Short: "Print the CRDs", Example: "  sexton crds | kubectl apply -f -", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return printManifests(cmd, manifests("crds")...) },
	}
}

func presetCommand() *cobra.Command {
	var names []string
	for _, file := range manifests("presets") {
		names = append(names, strings.TrimSuffix(path.Base(file), ".yaml"))
	}
	cmd := &cobra.Command{
		Use:       "preset NAME",
		Short:     "Print a ready rule",
		Long:      "Print a ready rule: " + strings.Join(names, ", ") + ".",
		Example:   "  sexton preset freshpod | kubectl apply -f -\n  sexton preset unused-configmaps -n shop | sexton plan -f -",
		ValidArgs: names,
	}
	namespace := cmd.Flags().StringP("namespace", "n", "", "limit the rule to this namespace, and add that to its name")
	cmd.Flag("namespace").Annotations = map[string][]string{notFromEnvironment: {}}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || !slices.Contains(names, args[0]) {
			return Usagef("name one preset: %s", strings.Join(names, ", "))
		}
		if err := checkNamespaceFlag(cmd, *namespace); err != nil {
			return err
		}
		if kind := clusterScopedPresets[args[0]]; kind != "" && *namespace != "" {
			return Usagef("%s takes no --namespace, since %ss are in no namespace", args[0], kind)
		}
		text, err := readPreset(args[0])
		if err != nil {
			return err
		}
		if *namespace != "" {
			text = presetNamespaces.ReplaceAll(text, []byte(`  namespaces: ["`+*namespace+`"]`))
			text = presetName.ReplaceAll(text, []byte("${0}-"+*namespace))
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}

// clusterScopedPresets has the kind of each preset that could never be ready if it were limited to a namespace.
var clusterScopedPresets = map[string]string{"released-volumes": kinds.VolumeKind.Name}

// Every preset has these two on lines of their own. It is edited as text, so that its comments stay.
var (
	presetName       = regexp.MustCompile(`(?m)^  name: .*$`)
	presetNamespaces = regexp.MustCompile(`(?m)^  namespaces: .*$`)
)

func readPreset(name string) ([]byte, error) {
	return deploy.Manifests.ReadFile("presets/" + name + ".yaml")
}

// checkNamespaceFlag refuses a --namespace that names none. An unset shell variable must not widen a command to all of them.
func checkNamespaceFlag(cmd *cobra.Command, namespace string) error {
	if cmd.Flags().Changed("namespace") && len(validation.IsDNS1123Label(namespace)) > 0 {
		return Usagef("--namespace must be the name of one namespace, and is %.80q", namespace)
	}
	return nil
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
