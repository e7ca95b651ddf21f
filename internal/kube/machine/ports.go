package machine

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Port is a port of a node.
type Port struct {
	Protocol corev1.Protocol
	Number   int32
}

// Translated is the ports at which nothing listens, because the node's packet filter passes them on to Pods.
type Translated struct {
	Ports []Port
	// Node is empty if all nodes translate them.
	Node      string
	use, kind string
	object    types.NamespacedName
}

// Describe says what the ports are, as in "a node port of Service shop/web". It names only an object of the reader's namespace.
func (t *Translated) Describe(reader string) string {
	if t.object.Namespace != reader {
		return t.use + " of a " + t.kind + " in another namespace"
	}
	return t.use + " of " + t.kind + " " + t.object.String()
}

// NodePorts returns those of a Service, or nil.
func NodePorts(svc *corev1.Service) *Translated {
	t := &Translated{use: "a node port", kind: "Service", object: types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}}
	for _, p := range svc.Spec.Ports {
		t.add(p.Protocol, p.NodePort)
	}
	return t.orNil()
}

// HostPorts returns those of a Pod, or nil. A Pod on the host's network listens at them itself.
func HostPorts(pod *corev1.Pod) *Translated {
	if pod.Spec.HostNetwork || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	t := &Translated{Node: pod.Spec.NodeName, use: "a hostPort", kind: "Pod", object: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for _, p := range containers[i].Ports {
				if addr, err := netip.ParseAddr(p.HostIP); err != nil || !addr.IsLoopback() {
					t.add(p.Protocol, p.HostPort)
				}
			}
		}
	}
	return t.orNil()
}

func (t *Translated) add(protocol corev1.Protocol, number int32) {
	if number != 0 {
		t.Ports = append(t.Ports, Port{protocol, number})
	}
}

func (t *Translated) orNil() *Translated {
	if len(t.Ports) == 0 {
		return nil
	}
	return t
}
