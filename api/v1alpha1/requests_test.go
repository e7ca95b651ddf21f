package v1alpha1_test

import (
	"slices"
	"strings"
	"testing"

	"berthlb.io/berth/api/v1alpha1"
)

func FuzzParseMoveRequests(f *testing.F) {
	const good = "192.0.2.1 node-a node-b"
	for _, text := range []string{"", "2001:db8::1 a b\r\n", "192.0.2.1 a", "192.0.2.1 a\x1b[2J b", "fe80::1%\x1b[2J a b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		requests, _ := v1alpha1.ParseMoveRequests(text + "\n" + good)
		if len(requests) == 0 || requests[len(requests)-1].String() != good {
			t.Fatalf("a bad line hides a good one: %v", requests)
		}
		for _, r := range requests {
			again, err := v1alpha1.ParseMoveRequests(r.String())
			if err != nil || !slices.Equal(again, []v1alpha1.MoveRequest{r}) || strings.ContainsFunc(r.String(), func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("%q is unsafe to print, or cannot be read again", r)
			}
		}
	})
}
