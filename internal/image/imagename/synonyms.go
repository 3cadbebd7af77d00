package imagename

import (
	"regexp"
	"slices"
	"strings"
)

const httpsPort = ":443"

// sameHosts lists the hosts that serve one registry under the same paths. Registries that only copy each other, such as
// gcr.io and eu.gcr.io or the regions of ECR, are not the same: a tag moves in each at its own time.
var sameHosts = [][]string{
	{"docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"},
	{"public.ecr.aws", "ecr-public.aws.com"},
}

// Synonyms returns a fully qualified tag, and then the other names that its registry has for it. Each of them has the
// same synonyms.
//
// Parse does not fold these into one. Credentials, image globs and stored tags all go by the host as it was written, and
// a network may allow only one of the hosts.
func Synonyms(tag string) []string {
	names := []string{tag}
	written, rest, qualified := strings.Cut(tag, "/")
	if !qualified {
		return names
	}
	for _, host := range hostsOf(strings.TrimSuffix(written, httpsPort)) {
		if host != written && host != "index.docker.io" { // Parse turns that host into docker.io.
			names = append(names, host+"/"+rest)
		}
		if !hasPort(host) && host+httpsPort != written {
			names = append(names, host+httpsPort+"/"+rest)
		}
	}
	return names
}

// Same reports whether two fully qualified tags are names of the same tag.
func Same(a, b string) bool {
	if a == b {
		return true
	}
	_, restOfA, _ := strings.Cut(a, "/")
	_, restOfB, _ := strings.Cut(b, "/")
	return restOfA == restOfB && slices.Contains(Synonyms(a), b)
}

func hasPort(host string) bool {
	return strings.LastIndexByte(host, ':') > strings.LastIndexByte(host, ']')
}

// hostsOf returns the hosts of a registry, without the default port.
func hostsOf(host string) []string {
	// A word with neither a dot nor a port would be read as a user of Docker Hub, so it is never the host of a parsed name.
	if !strings.ContainsAny(host, ".:") && host != "localhost" {
		return nil
	}
	for _, hosts := range sameHosts {
		if slices.Contains(hosts, host) {
			return hosts
		}
	}
	if parts := ecrHost.FindStringSubmatch(host); parts != nil {
		if hosts := ecrHosts(parts[1], parts[2]); slices.Contains(hosts, host) {
			return hosts
		}
	}
	return []string{host}
}

// ecrHost finds the account and the region. Only ecrHosts knows the domains.
var ecrHost = regexp.MustCompile(`^(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.`)

// awsPartition has the domains of the regions whose names begin with a prefix.
type awsPartition struct {
	prefix, domain, dualStackDomain string
}

var awsPartitions = []awsPartition{
	{"cn-", "amazonaws.com.cn", "on.amazonwebservices.com.cn"},
	{"eusc-", "amazonaws.eu", ""},
	{"us-iso-", "c2s.ic.gov", ""},
	{"us-isob-", "sc2s.sgov.gov", ""},
	{"us-isof-", "csp.hci.ic.gov", ""},
	{"eu-isoe-", "cloud.adc-e.uk", ""},
	{"", "amazonaws.com", "on.aws"},
}

// ECRHost returns the usual host of an account's registry in a region.
func ECRHost(account, region string) string { return ecrHosts(account, region)[0] }

// ecrHosts returns the usual host, and then those for FIPS and for IPv6.
func ecrHosts(account, region string) []string {
	partition := awsPartitions[slices.IndexFunc(awsPartitions, func(p awsPartition) bool { return strings.HasPrefix(region, p.prefix) })]
	host := func(service, domain string) string { return account + "." + service + "." + region + "." + domain }
	hosts := []string{host("dkr.ecr", partition.domain), host("dkr.ecr-fips", partition.domain)}
	if partition.dualStackDomain != "" {
		hosts = append(hosts, host("dkr-ecr", partition.dualStackDomain), host("dkr-ecr-fips", partition.dualStackDomain))
	}
	return hosts
}
