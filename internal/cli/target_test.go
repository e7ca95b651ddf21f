package cli

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
)

func FuzzTarget(f *testing.F) {
	for _, arg := range []string{"web", "svc/web", "shop/web", "192.0.2.1", "2001:db8::1"} {
		f.Add(arg)
	}
	a := &app{kubeconfig: &genericclioptions.ConfigFlags{Namespace: new("own")}}
	f.Fuzz(func(t *testing.T, arg string) {
		// A name becomes part of a request's path.
		if got, err := a.target(arg); err == nil && (got.addr.IsValid() == (got.Name != "") || got.Namespace == "" || strings.ContainsAny(got.Namespace+got.Name, "/.?%")) {
			t.Errorf("got %+v", got)
		}
	})
}
