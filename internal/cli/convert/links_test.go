package convert

import (
	"regexp"
	"testing"
)

func FuzzLinks(f *testing.F) {
	for _, pattern := range []string{"^eth[01]$", `^(bond|eth)0.100$`, "^enp", "eth0?1", "^eth[0-9]+", "$eth0"} {
		f.Add(pattern)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		names, _, _ := namesOf(pattern)
		for _, name := range names {
			if matched, err := regexp.MatchString(pattern, name); !matched {
				t.Errorf("it does not match %q: %v", name, err)
			}
		}
	})
}
