package service_test

import (
	"strings"
	"testing"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/service"
)

// A tenant chooses every annotation. None may put raw text into a message, or make a
// record of an address that the status lacks.
func FuzzAnnotations(f *testing.F) {
	for _, key := range []string{
		"metallb.io/loadBalancerIPs", "metallb.universe.tf/address-pool", "metallb.io/allow-shared-ip", "kube-vip.io/loadbalancerIPs",
		"lbipam.cilium.io/ips", "lbipam.cilium.io/sharing-key", "lbipam.cilium.io/sharing-cross-namespace", "berthlb.io/shared-ports",
		v1alpha1.AnnotationAddresses, v1alpha1.AnnotationRelease, "berthlb.io/egres\x1b",
	} {
		f.Add(key, "192.0.2.1, 2001:db8::1", v1alpha1.AnnotationAddresses, "192.0.2.1", "192.0.2.1 is orphaned")
		f.Add(key, "auto::10,fe80::1%\x1b[2J", "metallb.io/ip-allocated-from-pool", "a,b", "")
	}
	f.Fuzz(func(t *testing.T, key, value, otherKey, otherValue, allocated string) {
		svc := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{strings.ToValidUTF8(key, ""): value, otherKey: otherValue}},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, ClusterIPs: []string{"10.96.0.1", "fd00::1"}, Ports: []corev1.ServicePort{{Port: 80}}},
		}
		if allocated != "" {
			svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
			svc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionAllocated, Reason: "Orphaned", Message: allocated}}
		}
		s := service.From(svc, "")
		messages := []string{s.Request.Invalid, service.Misspelt(svc)}
		for _, addr := range append(append(s.Request.Addrs, s.Hint.Addrs...), s.Release...) {
			messages = append(messages, addr.String())
		}
		for _, message := range messages {
			if len(message) > 2048 || strings.ContainsFunc(message, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%q is unsafe to print", message)
			}
		}
		for _, addr := range s.Record.Addrs() {
			if len(s.Addrs) == 0 || addr != s.Addrs[0] {
				t.Errorf("annotations made a record of %s", addr)
			}
		}
	})
}
