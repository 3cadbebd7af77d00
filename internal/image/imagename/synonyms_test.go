package imagename_test

import (
	"slices"
	"testing"

	"github.com/sexton-dev/sexton/internal/image/imagename"
)

func TestOnlyTheNamesOfOneRegistryAreTheSame(t *testing.T) {
	const account = "111122223333"
	// Each group holds names of one tag, and no two groups are the same tag.
	groups := [][]string{
		{
			"nginx", "docker.io/nginx", "Index.Docker.IO/library/nginx", "index.docker.io:443/library/nginx",
			"registry-1.docker.io/library/nginx", "Registry-1.docker.io:443/library/nginx", "registry.hub.docker.com/library/nginx",
		},
		{"nginx:Latest"},
		{"hub.docker.com/library/nginx"},
		{"r.example.com/app", "R.example.com:443/app"},
		{"r.example.com:4430/app"},
		{"r.example.com:5443/app"},
		{"r.example.com:80/app"},
		{"[::1]/app", "[::1]:443/app"},
		{"[::1]:5000/app"},
		{"shop:443/app"},
		{"shop/app"},
		{"Shop/app"},
		{"public.ecr.aws/a/b", "ecr-public.aws.com/a/b"},
		{
			account + ".dkr.ecr.us-east-1.amazonaws.com/app", account + ".dkr.ecr-fips.us-east-1.amazonaws.com/app",
			account + ".dkr-ecr.us-east-1.on.aws/app", account + ".dkr-ecr-fips.us-east-1.on.aws:443/app",
		},
		{account + ".dkr.ecr.us-east-2.amazonaws.com/app"},
		{"444455556666.dkr.ecr.us-east-1.amazonaws.com/app"},
		{account + ".dkr.ecr.us-east-1.amazonaws.com.example.com/app"},
		{account + ".dkr.ecr.cn-north-1.amazonaws.com.cn/app", account + ".dkr-ecr.cn-north-1.on.amazonwebservices.com.cn/app"},
		{"gcr.io/project/app"},
		{"us.gcr.io/project/app"},
		{"us-docker.pkg.dev/project/gcr.io/app"},
	}
	groupOf := map[string]int{}
	for i, images := range groups {
		for _, image := range images {
			name, err := imagename.Parse(image)
			if err != nil {
				t.Fatal(err)
			}
			groupOf[name.Tag] = i
		}
	}
	for a := range groupOf {
		for b := range groupOf {
			if got := imagename.Same(a, b); got != (groupOf[a] == groupOf[b]) {
				t.Errorf("Same(%s, %s) = %t", a, b, got)
			}
		}
		expectMutualSynonyms(t, a)
	}
}

// expectMutualSynonyms checks that a tag's names begin with itself, are normalised, and each have the same names in turn.
func expectMutualSynonyms(t *testing.T, tag string) {
	t.Helper()
	synonyms := imagename.Synonyms(tag)
	if synonyms[0] != tag {
		t.Errorf("the names of %s begin with %s", tag, synonyms[0])
	}
	slices.Sort(synonyms)
	for _, other := range synonyms {
		if name, _ := imagename.Parse(other); name.Tag != other {
			t.Errorf("%s, a name of %s, is parsed as %s", other, tag, name.Tag)
		}
		if back := slices.Sorted(slices.Values(imagename.Synonyms(other))); !slices.Equal(back, synonyms) {
			t.Errorf("%s has the names %q, but %s has %q", tag, synonyms, other, back)
		}
	}
}
