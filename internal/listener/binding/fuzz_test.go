package binding

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/v1alpha1"
)

// A claim's author chooses its name and its annotations, and the Listener's name must suit a Service.
func FuzzClaim(f *testing.F) {
	f.Add("0.odd", "", " class ")
	f.Add("own", "shared", "")
	f.Fuzz(func(t *testing.T, name, listener, class string) {
		w := newWorld(t, brokers())
		claim := w.Claims["own"]
		claim.Name, claim.Annotations = name, map[string]string{v1alpha1.ListenerNameKey: listener, v1alpha1.ListenerClassKey: class}
		w.settle()
		for name := range w.Listeners {
			if problems := validation.IsDNS1035Label(name); len(problems) > 0 {
				t.Errorf("the Listener %q: %v", name, problems)
			}
		}
		if told := w.told(); (told.Waiting == "") == (len(told.IngressAddresses) == 0) {
			t.Errorf("the Pod is told %+v", told)
		}
	})
}
