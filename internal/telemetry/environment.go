package telemetry

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	disabledVariable = "OTEL_SDK_DISABLED"
	exporterVariable = "OTEL_TRACES_EXPORTER"
	logLevelVariable = "OTEL_LOG_LEVEL"

	// Each of OTLP's settings has two names, of which the one for traces wins.
	otlpPrefix, otlpTracesPrefix = "OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_"

	// maxQueue keeps a typo from taking all memory, since the SDK allocates its queue whole.
	maxQueue = 1 << 20
)

// reader returns what can be used of a variable's value, as the SDK wants it spelled, and what is wrong with the rest.
// A problem never quotes an address or an attribute, which may hold a secret.
type reader func(value string) (usable, problem string)

// variable is one of the specification's settings.
type variable struct {
	name string
	read reader
}

// variables lists the settings in the order of reading: how an endpoint is read depends on the protocol, and so on.
func variables() []variable {
	boolean := oneOf("true", "false")
	count := integer(0, math.MaxInt32)
	const onlyFlags = "Sexton reads no configuration file for OpenTelemetry"
	all := []variable{
		{disabledVariable, boolean},
		{logLevelVariable, oneOf("trace", "debug", "info", "warn", "error", "fatal")},
		{"OTEL_CONFIG_FILE", unsupported(onlyFlags)},
		{"OTEL_EXPERIMENTAL_CONFIG_FILE", unsupported(onlyFlags)},
		{"OTEL_SERVICE_NAME", validText},
		{"OTEL_RESOURCE_ATTRIBUTES", attributes},
		{"OTEL_PROPAGATORS", listOf("tracecontext", "baggage", "b3", "b3multi", "jaeger", "xray", "ottrace", "none")},
		{exporterVariable, listOf("otlp", "console", "none")},
		{"OTEL_METRICS_EXPORTER", listOf("prometheus", "none")}, // Metrics are served at /metrics in any case.
		{"OTEL_LOGS_EXPORTER", listOf("console", "none")},
		{"OTEL_TRACES_SAMPLER", oneOf(
			"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")},
		{"OTEL_TRACES_SAMPLER_ARG", ratio},
		{"OTEL_BSP_SCHEDULE_DELAY", integer(1, math.MaxInt32)}, // The SDK would spin on a delay of 0.
		{"OTEL_BSP_EXPORT_TIMEOUT", count},
		{"OTEL_BSP_MAX_QUEUE_SIZE", integer(1, maxQueue)},
		{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", integer(1, maxQueue)},
	}
	for _, limited := range []string{
		"ATTRIBUTE_VALUE_LENGTH", "ATTRIBUTE_COUNT", "SPAN_ATTRIBUTE_VALUE_LENGTH", "SPAN_ATTRIBUTE_COUNT",
		"SPAN_EVENT_COUNT", "SPAN_LINK_COUNT", "EVENT_ATTRIBUTE_COUNT", "LINK_ATTRIBUTE_COUNT",
	} {
		all = append(all, variable{"OTEL_" + limited + "_LIMIT", count})
	}
	for _, setting := range []variable{
		{"PROTOCOL", oneOf("http/protobuf", "http/json", "grpc")}, {"ENDPOINT", endpoint}, {"COMPRESSION", oneOf("gzip", "none")},
		{"TIMEOUT", count}, {"INSECURE", boolean}, {"CERTIFICATE", tlsFile}, {"CLIENT_CERTIFICATE", tlsFile}, {"CLIENT_KEY", tlsFile},
	} {
		all = append(all, variable{otlpPrefix + setting.name, setting.read}, variable{otlpTracesPrefix + setting.name, setting.read})
	}
	return all
}

// mendEnvironment makes the OTEL_* variables mean what the specification says: case does not matter in a keyword, and a
// value that cannot be used gets a warning and counts as unset. It changes the environment, since the SDK reads that by
// itself, and would pass over some such values in silence and fail on others.
func mendEnvironment(log *slog.Logger) error {
	for _, v := range variables() {
		value, set := os.LookupEnv(v.name)
		if !set {
			continue
		}
		usable := strings.TrimSpace(value)
		var problem string
		if usable != "" {
			usable, problem = v.read(usable)
		}
		if problem != "" {
			log.Warn("ignoring an OpenTelemetry setting", "variable", v.name, "problem", problem)
		}
		if err := setOrUnset(v.name, usable); err != nil {
			return fmt.Errorf("%s: %w", v.name, err)
		}
	}
	return nil
}

func setOrUnset(name, value string) error {
	if value == "" {
		return os.Unsetenv(name)
	}
	return os.Setenv(name, value)
}

// otlpSetting returns one of OTLP's settings for traces, such as ENDPOINT.
func otlpSetting(name string) string {
	return cmp.Or(os.Getenv(otlpTracesPrefix+name), os.Getenv(otlpPrefix+name))
}

func oneOf(known ...string) reader {
	return func(value string) (string, string) {
		if word := strings.ToLower(value); slices.Contains(known, word) {
			return word, ""
		}
		return "", fmt.Sprintf("%.60q is not one of %s", value, strings.Join(known, ", "))
	}
}

// listOf reads a list of words, and keeps each known one once.
func listOf(known ...string) reader {
	return func(value string) (string, string) {
		words := map[string]bool{}
		var problems []string
		for _, item := range items(value) {
			if word, problem := oneOf(known...)(item); problem != "" {
				problems = append(problems, problem)
			} else {
				words[word] = true
			}
		}
		if words["none"] && len(words) > 1 {
			return "none", "none is listed with others, and wins"
		}
		// The order is that of the value, since the last propagator to find a context wins.
		lower := items(strings.ToLower(value))
		kept := slices.SortedFunc(maps.Keys(words), func(a, b string) int { return slices.Index(lower, a) - slices.Index(lower, b) })
		return strings.Join(kept, ","), strings.Join(problems, "; ")
	}
}

// items splits a list at its commas, and leaves out what is empty, such as what follows a trailing comma.
func items(value string) (all []string) {
	for item := range strings.SplitSeq(value, ",") {
		if trimmed := strings.TrimSpace(item); trimmed != "" {
			all = append(all, trimmed)
		}
	}
	return all
}

func integer(least, most int) reader {
	return func(value string) (string, string) {
		if number, err := strconv.Atoi(value); err != nil || number < least || number > most {
			return "", fmt.Sprintf("%.60q is not a whole number from %d to %d", value, least, most)
		}
		return value, ""
	}
}

func ratio(value string) (usable, problem string) {
	if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number <= 1 {
		return value, ""
	}
	return "", "it is not a number from 0 to 1"
}

func unsupported(why string) reader {
	return func(string) (string, string) { return "", why }
}

// validText refuses what is not UTF-8, since one such string makes every export fail.
func validText(value string) (usable, problem string) {
	if !utf8.ValidString(value) {
		return "", "it is not UTF-8"
	}
	return value, ""
}

// attributes keeps the well-formed items of a list of resource attributes.
func attributes(value string) (usable, problem string) {
	var kept, problems []string
	for i, item := range items(value) {
		key, encoded, paired := strings.Cut(item, "=")
		decoded, err := url.PathUnescape(encoded)
		if !paired || key == "" || err != nil || !utf8.ValidString(key+decoded) {
			problems = append(problems, fmt.Sprintf("item %d is not KEY=VALUE in percent-encoded UTF-8", i+1))
			continue
		}
		kept = append(kept, item)
	}
	return strings.Join(kept, ","), strings.Join(problems, "; ")
}

// endpoint lets gRPC have any of its own forms, such as collector:4317 and unix:///path.
func endpoint(value string) (usable, problem string) {
	isGRPC := otlpSetting("PROTOCOL") == "grpc"
	address, err := url.Parse(value)
	switch {
	case err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != "":
		return value, ""
	case err == nil && isGRPC:
		return value, ""
	case isGRPC && !strings.Contains(value, "/"): // The SDK cannot parse an address such as 10.0.0.1:4317 without a scheme.
		return "dns:///" + value, ""
	default:
		return "", "it is not a URL that begins with http:// or https://"
	}
}

// tlsFile refuses a certificate or a key for an endpoint without TLS, since the SDK would refuse to start with both.
func tlsFile(value string) (usable, problem string) {
	if strings.HasPrefix(strings.ToLower(otlpSetting("ENDPOINT")), "http://") {
		return "", "the endpoint begins with http://, and so has no TLS"
	}
	return value, ""
}
