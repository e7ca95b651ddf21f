package binding

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/v1alpha1"
)

// Pod is a Pod that may have a listener volume.
type Pod struct {
	Name, Node string
	UID        types.UID
	Created    time.Time
	// Started is the latest start of any of its containers. It is zero until the kubelet has mounted the volumes.
	Started     time.Time
	Terminating bool
	// Controlled says that a controller would replace it, and Rereads that its program follows its files.
	Controlled, Rereads bool
	Volumes             []Volume
	Ports               []v1alpha1.ListenerPort
	// Mounted is its labels that Listeners select by.
	Mounted map[string]string
}

// Volume is a volume of any claim, or an inline one of the driver's with its attributes.
type Volume struct {
	Name, Claim string
	Attributes  map[string]string
}

// PodFrom translates a Pod. It returns nil for one that can have no listener volume, or has finished.
func PodFrom(pod *corev1.Pod) *Pod {
	p := &Pod{Name: pod.Name, Node: pod.Spec.NodeName, UID: pod.UID, Created: pod.CreationTimestamp.Time, Terminating: pod.DeletionTimestamp != nil}
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			p.Volumes = append(p.Volumes, Volume{Name: v.Name, Claim: v.PersistentVolumeClaim.ClaimName})
		case v.Ephemeral != nil:
			p.Volumes = append(p.Volumes, Volume{Name: v.Name, Claim: pod.Name + "-" + v.Name})
		case v.CSI != nil && v.CSI.Driver == v1alpha1.ListenerDriver:
			p.Volumes = append(p.Volumes, Volume{Name: v.Name, Attributes: v.CSI.VolumeAttributes})
		}
	}
	if len(p.Volumes) == 0 || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	p.Controlled, p.Rereads = metav1.GetControllerOfNoCopy(pod) != nil, pod.Annotations[v1alpha1.ListenerRereadsKey] == "true"
	p.Started, p.Ports, p.Mounted = lastStart(pod), portsOf(pod), map[string]string{}
	for key, value := range pod.Labels {
		if strings.HasPrefix(key, mountPrefix) {
			p.Mounted[key] = value
		}
	}
	return p
}

func lastStart(pod *corev1.Pod) (last time.Time) {
	see := func(t metav1.Time) {
		if t.After(last) {
			last = t.Time
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, state := range []corev1.ContainerState{c.State, c.LastTerminationState} {
			if state.Running != nil {
				see(state.Running.StartedAt)
			} else if state.Terminated != nil {
				see(state.Terminated.StartedAt)
			}
		}
	}
	return last
}

// portsOf returns those of the containers that run as long as the Pod, by name.
func portsOf(pod *corev1.Pod) (ports []v1alpha1.ListenerPort) {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	for _, c := range slices.Concat(pod.Spec.Containers, sidecars) {
		for _, p := range c.Ports {
			port := v1alpha1.ListenerPort{Name: p.Name, Port: p.ContainerPort, Protocol: cmp.Or(p.Protocol, corev1.ProtocolTCP)}
			// Two containers may use one name, for different ports.
			if port.Name == "" || slices.ContainsFunc(ports, func(o v1alpha1.ListenerPort) bool { return o.Name == port.Name && o != port }) {
				port.Name = strings.TrimSuffix(strings.ToLower(fmt.Sprintf("port-%d-%s", port.Port, port.Protocol)), "-tcp")
			}
			ports = append(ports, port)
		}
	}
	return byName(distinct(ports))
}

// distinct numbers each port whose made-up name is that of an earlier, different port. It takes
// no name that is in use, so the other ports' files stay as they are.
func distinct(declared []v1alpha1.ListenerPort) (ports []v1alpha1.ListenerPort) {
	byName := map[string]v1alpha1.ListenerPort{}
	for _, p := range slices.Backward(declared) {
		byName[p.Name] = p
	}
	for _, p := range declared {
		for stem, n := p.Name, 2; byName[p.Name] != p && byName[p.Name].Name != ""; n++ {
			p.Name = fmt.Sprint(stem, "-", n)
		}
		byName[p.Name], ports = p, append(ports, p)
	}
	return ports
}

// byName sorts ports, and keeps the first of each name.
func byName(ports []v1alpha1.ListenerPort) []v1alpha1.ListenerPort {
	slices.SortStableFunc(ports, func(a, b v1alpha1.ListenerPort) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(ports, func(a, b v1alpha1.ListenerPort) bool { return a.Name == b.Name })
}

// Node is how clients can reach a node.
type Node struct {
	// Addrs has the external ones first.
	Addrs    []netip.Addr
	Hostname string
	// Label is its value of kubernetes.io/hostname, which need not be its name.
	Label string
}

// NodeFrom translates a Node.
func NodeFrom(node *corev1.Node) *Node {
	n := &Node{Label: node.Labels[corev1.LabelHostname]}
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeInternalIP, corev1.NodeHostName} {
		for _, a := range node.Status.Addresses {
			switch addr, err := netip.ParseAddr(a.Address); {
			case a.Type != kind:
			case err == nil:
				n.Addrs = append(n.Addrs, addr.Unmap().WithZone(""))
			case kind == corev1.NodeHostName:
				n.Hostname = cmp.Or(n.Hostname, strings.ToLower(a.Address))
			}
		}
	}
	return n
}

// These are how Kubernetes asks for a volume, and knows who has made one.
const (
	annotationProvisioner   = "volume.kubernetes.io/storage-provisioner"
	annotationSelectedNode  = "volume.kubernetes.io/selected-node"
	annotationProvisionedBy = "pv.kubernetes.io/provisioned-by"
)

// ClaimFrom returns a claim if Kubernetes has asked the driver to provision it, and otherwise nil.
// A restored claim may have lost that request, and is known by its volume and its StorageClass.
func ClaimFrom(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	restored := claim.Spec.VolumeName != "" && ptr.Deref(claim.Spec.StorageClassName, "") == v1alpha1.ListenerDriver
	if claim.Annotations[annotationProvisioner] != v1alpha1.ListenerDriver && !restored {
		return nil
	}
	claim.ManagedFields = nil
	return claim
}

// VolumeFrom returns a volume if the driver has provisioned it, and otherwise nil.
func VolumeFrom(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	if pv.Annotations[annotationProvisionedBy] != v1alpha1.ListenerDriver || pv.Spec.CSI == nil || pv.Spec.CSI.Driver != v1alpha1.ListenerDriver || pv.Spec.ClaimRef == nil {
		return nil
	}
	pv.ManagedFields = nil
	return pv
}

// ServiceFrom returns a Service whole if a Listener controls it, and otherwise only its name.
func ServiceFrom(svc *corev1.Service) *corev1.Service {
	if ref := metav1.GetControllerOfNoCopy(svc); ref == nil || ref.Kind != KindListener {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: svc.Name}}
	}
	svc.ManagedFields = nil
	return svc
}
