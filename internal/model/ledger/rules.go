package ledger

import (
	"slices"
	"strings"

	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// RuleKey is the KIND/NAME of a rule.
func RuleKey(rule *pb.RuleRef) string {
	return rule.GetKind() + "/" + rule.GetName()
}

// RuleKeys returns the KIND/NAME of each rule.
func RuleKeys(rules []*pb.RuleRef) []string {
	var keys []string
	for _, rule := range rules {
		keys = append(keys, RuleKey(rule))
	}
	return keys
}

// LeadRule returns the name of the first rule in keys, which is the one that an entry names.
func LeadRule(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	_, name, _ := strings.Cut(keys[0], "/")
	return name
}

// NamesRule reports whether a user's NAME or KIND/NAME means one of the rules in keys.
func NamesRule(typed string, keys ...string) bool {
	typed = strings.Replace(typed, ".sexton.dev/", "/", 1) // kubectl prints the kind with its group.
	return slices.ContainsFunc(keys, func(key string) bool {
		_, name, _ := strings.Cut(key, "/")
		return typed == name || strings.EqualFold(typed, key)
	})
}
