package versions_test

import "testing"

func TestWhereKeelsPoliciesMove(t *testing.T) {
	for _, m := range []moves{
		{"keel:patch", "1.4.2", "1.4.10 v1.4.3", whyNot{"minor": "1.5.0", "major": "2.4.3", "not higher": "1.4.2 1.4.1 1.4"}},
		{"keel:minor", "1.4.2", "1.4.3 1.10.0 1.5", whyNot{"major": "2.0.0", "pre-release": "1.5.0-rc.1 1.5.0-alpine"}},
		{"keel:major", "1.4.2", "1.4.3 3.0", whyNot{"no version": "3 latest 2.0.0.1 2.0.0_1 " + huge + ".0", "pre-release": "2.0.0-rc.1"}},
		{"keel:major", "1", "1.1", nil},
		{"keel:minor", "1.4.2-alpine", "1.5.0-alpine", whyNot{"suffix": "1.5.0 1.5.0-slim"}},
		{"keel:minor", "1.4.2-22.04", "1.5.0-22.04", whyNot{"suffix": "1.5.0-24.04"}},
		{"keel:minor", "1.5.0-rc.1", "1.6.0-rc.1", whyNot{"pre-release": "1.5.0-rc.2 1.5.0"}},
		{"keel:minor,matchPreRelease=false", "1.5.0-rc.1", "1.5.0-rc.2 1.5.0 1.6.0-alpine", whyNot{"major": "2.0.0-rc.1"}},
		{"keel:all", "1.5.0-rc10", "1.5.0-rc11 1.5.0 2.0.0-alpha", whyNot{"not higher": "1.5.0-rc9 1.5.0-beta 1.4.0"}},
		{"keel:patch", "latest", "0.1.0 3.0.0-rc.1", whyNot{"no version": "main"}},
		{"keel:all", "main", "", whyNot{"cannot be compared": "1.0.0"}},
		{"keel:force", "main", "dev 0.1.0", nil},
		{"keel:force", "2.1.0", "main 2.2.0-rc.1 3", whyNot{"not higher": "2.0.9 v2.1.0 2.1.0-rc.1 2"}},
		{"keel:glob:build-*", "build-9", "build-10 build-a", whyNot{"not higher": "build-8 build-9", "not match": "dev-10 xbuild-10"}},
		{"keel:glob:build-*", "latest", "", whyNot{"not higher": "build-1"}},
		{"keel:glob:build-*", "1.0.0", "build-1", nil},
		{"keel:glob:1.*", "1.0.12", "1.0.13", whyNot{"not higher": "1.0.9 1.0.12-rc.1", "no version": "1.x", "not match": "1x0"}},
		{"keel:glob:b?[1]", "a", "", whyNot{"not match": "bx1"}},
		{"keel:regexp:main", "main-9", "main-1 my-main", whyNot{"not match": "dev"}},
		{`keel:regexp:^[0-9a-f]{7}$`, "7654321", "1234567 abcdef0", nil},
		{`keel:regexp:^\d+\.\d+\.\d+$`, "1.10.0", "1.11.0", whyNot{"lower": "1.9.0"}},
	} {
		m.check(t)
	}
}
