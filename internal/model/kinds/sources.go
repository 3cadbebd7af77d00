package kinds

import "strings"

// Source names a ConfigMap or a Secret as facts do. No image can have such a name.
func Source(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

// SplitSource is the inverse of Source.
func SplitSource(source string) (kind, namespace, name string) {
	kind, rest, _ := strings.Cut(source, " ")
	namespace, name, _ = strings.Cut(rest, "/")
	return kind, namespace, name
}

// AnySource stands for all the ConfigMaps and Secrets of a namespace.
func AnySource(namespace string) string { return Source("*", namespace, "*") }

// TemplateSource names a workload whose pod template another one uses. The kind goes by its key.
func TemplateSource(kind, namespace, name string) string {
	return "template " + Source(kind, namespace, name)
}
