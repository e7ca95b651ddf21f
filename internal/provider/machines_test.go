package provider

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/kubetest"
)

func TestRecordedBackendsExpire(t *testing.T) {
	simulate(t, func(w *world) {
		w.serve("shop", "web")
		w.stop()
		w.server.Install(kubetest.Resource{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Machine", Name: "machines", Status: true})
		w.edit(func(lb *v1alpha1.LoadBalancer) {
			lb.Spec.Backends.Kind, lb.Annotations = v1alpha1.BackendMachine, map[string]string{v1alpha1.AnnotationBackends: "192.0.2.1"}
		})
		w.start()
		time.Sleep(14 * time.Minute)
		w.says("Ready", "no Machine is selected")
		w.stop() // The time counts across a restart.
		w.start()
		w.within(7*time.Minute, "they are gone", func() bool {
			return w.backends("shop", "web") == 0 && w.web().Annotations[v1alpha1.AnnotationBackends] == ""
		})
		w.says("NoBackends", "")
	})
}

// addUnprovisioned creates a Machine whose address only its infrastructure machine has.
func (w *world) addUnprovisioned(namespace, name string) {
	for _, text := range []string{
		`{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3Machine, status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}}`,
		`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3Machine, name: ` + name + `}}}`,
	} {
		var o unstructured.Unstructured
		w.must(yaml.Unmarshal([]byte(text), &o))
		o.SetName(name)
		body, err := o.MarshalJSON()
		w.must(err)
		path := "/apis/" + o.GetAPIVersion() + "/namespaces/" + namespace + "/" + strings.ToLower(o.GetKind()) + "s"
		w.must(w.daemon.Client.Request(http.MethodPost, path).SetHeader("Content-Type", "application/json").Body(body).Do(w.Context()).Error())
	}
}

func TestSlowInfrastructureMachinesHoldUpNoOtherNamespace(t *testing.T) {
	simulate(t, func(w *world) {
		w.stop()
		w.server.Install(kubetest.Resource{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Machine", Name: "machines", Status: true})
		w.server.Install(kubetest.Resource{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta1", Kind: "Metal3Machine", Name: "metal3machines"})
		w.spoil(kubetest.Fault{Delay: 5 * time.Second}, func(r kubetest.Request) bool {
			return r.Verb == "get" && r.Resource == "metal3machines" && r.Namespace == "slow"
		})
		for _, namespace := range []string{"slow", "shop"} {
			w.create(namespace, "web")
			w.must(kubetest.Edit(w.server, namespace, "web", func(lb *v1alpha1.LoadBalancer) { lb.Spec.Backends.Kind = v1alpha1.BackendMachine }))
		}
		w.start()
		for i := range 20 {
			w.addUnprovisioned("slow", fmt.Sprint("machine-", i))
		}
		time.Sleep(3 * time.Second)
		w.addUnprovisioned("shop", "machine")
		w.within(time.Second, "the other namespace has its backend", func() bool { return w.backends("shop", "web") == 1 })
		w.within(time.Minute, "the slow one has its own", func() bool { return w.backends("slow", "web") == 1 })
	})
}
