package listener

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
)

// The sets of presets. They differ in what gives a stable address: a load balancer, or
// nodes that stay.
const (
	ephemeralNodes = "ephemeral-nodes"
	stableNodes    = "stable-nodes"
	noPresets      = "none"
)

func presets(set string) map[string]v1alpha1.ListenerClassSpec {
	if set == noPresets {
		return nil
	}
	stable := v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeLoadBalancer}
	if set == stableNodes {
		stable = v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort, PinnedNodePorts: true}
	}
	return map[string]v1alpha1.ListenerClassSpec{
		"cluster-internal":  {ServiceType: corev1.ServiceTypeClusterIP},
		"external-unstable": {ServiceType: corev1.ServiceTypeNodePort},
		"external-stable":   stable,
	}
}

// createPresets creates those that have not been seen in this term. One that exists is the
// administrator's, who may also delete it.
func (t *term) createPresets() {
	for name, spec := range t.unseenPresets {
		target := targetOf("ListenerClass", "", name)
		if t.view.cluster.Classes[name] != nil {
			t.outbox.Cancel(target)
			delete(t.unseenPresets, name)
			continue
		}
		class := &v1alpha1.ListenerClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
		t.outbox.Put(kube.Write{Target: target, SeenIn: t.view.classes, Change: kube.DigestOf(spec), Send: kube.Sending(classes.In(t.Client, "").Create, class)})
	}
}
