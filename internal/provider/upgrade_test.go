package provider

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/yaml"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/kubetest"
)

// store creates an object with its status.
func store[T any, P interface {
	*T
	kube.Object
}](w *world, text string) {
	obj := P(new(T))
	w.must(yaml.UnmarshalStrict([]byte(text), obj))
	w.must(kubetest.Create(w.server, obj))
	if _, is := any(obj).(*discoveryv1.EndpointSlice); !is {
		w.must(kubetest.EditStatus(w.server, obj.GetNamespace(), obj.GetName(), func(stored *T) { w.must(yaml.Unmarshal([]byte(text), stored)) }))
	}
}

// storeEarlier stores a balancer as the first release left it, with no settings in force.
func (w *world) storeEarlier() {
	store[v1alpha1.LoadBalancer](w, `
metadata: {namespace: shop, name: web, finalizers: [provider.berthlb.io/pool]}
spec: {providerRef: {name: pool}, ports: [{port: 80, targetPort: 30080, protocol: TCP}], backends: {kind: Node}, endpoint: {host: 198.51.100.1, port: 80}}
status: {id: lb-web}`)
	metadata := `
metadata:
  namespace: shop
  name: lb-web
  ownerReferences: [{apiVersion: berthlb.io/v1alpha1, kind: LoadBalancer, name: web, controller: true, uid: "` + string(w.web().UID) + `"}]`
	store[corev1.Service](w, metadata+`
  labels: {app.kubernetes.io/managed-by: berth-provider}
  annotations: {berthlb.io/balancer-of: LoadBalancer/web, metallb.io/loadBalancerIPs: 198.51.100.1}
spec: {type: LoadBalancer, ipFamilies: [IPv4], allocateLoadBalancerNodePorts: false, ports: [{name: tcp-80, protocol: TCP, port: 80, targetPort: 30080}]}
status: {loadBalancer: {ingress: [{ip: 198.51.100.1}]}}`)
	store[discoveryv1.EndpointSlice](w, metadata+`
  labels: {app.kubernetes.io/managed-by: berth-provider, kubernetes.io/service-name: lb-web, endpointslice.kubernetes.io/managed-by: berth-provider}
  annotations: {berthlb.io/balancer-of: LoadBalancer/web}
addressType: IPv4
ports: [{name: tcp-80, protocol: TCP, port: 30080}]
endpoints: [{addresses: [192.0.2.1], conditions: {ready: true}}, {addresses: [192.0.2.2], conditions: {ready: true}}]`)
}

func TestAnEarlierReleasesBalancerKeepsWorking(t *testing.T) {
	for _, reason := range []string{"Ready", "Unsupported"} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.stop()
				w.storeEarlier()
				if reason == "Unsupported" {
					w.addNodePort(30080)
				}
				versions := func() string {
					return kubetest.Get[corev1.Service](w.server, "shop", "lb-web").ResourceVersion + " " + kubetest.Get[discoveryv1.EndpointSlice](w.server, "shop", "lb-web").ResourceVersion
				}
				before := versions()
				w.start()
				time.Sleep(time.Minute)
				if w.says(reason, ""); versions() != before {
					w.Error("the balancer has been written")
				}
				close(w.die)
				w.within(2*time.Second, "the dead backend is out", func() bool { return w.backends("shop", "web") == 1 })
				w.remove("shop", "web")
				w.within(2*time.Second, "it is deleted", func() bool {
					return w.released("shop", "web") && kubetest.Get[corev1.Service](w.server, "shop", "lb-web") == nil
				})
			})
		})
	}
}

func TestAnEarlierReleasesRefusedBalancerTakesNoEdit(t *testing.T) {
	for name, whileDown := range map[string]bool{"after the upgrade": false, "during the upgrade": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.stop()
				w.storeEarlier()
				w.addNodePort(30080)
				// The node ports are known before the provider's first answer.
				w.spoil(kubetest.Fault{Delay: time.Second}, func(r kubetest.Request) bool { return r.Verb == "get" && r.Name == "lb-web" })
				if !whileDown {
					w.start()
					time.Sleep(time.Minute)
				}
				w.edit(func(lb *v1alpha1.LoadBalancer) {
					lb.Spec.Ports = append(lb.Spec.Ports, v1alpha1.LoadBalancerPort{Port: 22, Protocol: corev1.ProtocolTCP})
				})
				if whileDown {
					w.start()
				}
				time.Sleep(time.Minute)
				w.says("Unsupported", "a node port")
				if ports := kubetest.Get[corev1.Service](w.server, "shop", "lb-web").Spec.Ports; len(ports) != 1 {
					w.Errorf("the refused edit has been applied: %v", ports)
				}
			})
		})
	}
}
