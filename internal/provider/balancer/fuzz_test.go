package balancer_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/provider/balancer"
)

func admits(ranges []string, client netip.Addr) bool {
	return len(ranges) == 0 || slices.ContainsFunc(ranges, func(text string) bool {
		p, err := netip.ParsePrefix(strings.TrimSpace(text))
		return err == nil && p.Contains(client)
	})
}

func FuzzCommonSources(f *testing.F) {
	f.Add("10.0.0.0/8, 192.0.2.0/24", "10.1.2.3/16,::/0", uint8(10), uint8(1))
	f.Fuzz(func(t *testing.T, first, second string, x, y uint8) {
		a, b, client := iprange.Split(first), iprange.Split(second), netip.AddrFrom4([4]byte{x, y, 2, 1})
		if common := balancer.CommonSources(a, b, iprange.IPv4); admits(common, client) != (admits(a, client) && admits(b, client)) {
			t.Errorf("%v is wrong for %s", common, client)
		}
	})
}

func FuzzSettingsInForce(f *testing.F) {
	svc := &corev1.Service{Spec: corev1.ServiceSpec{
		IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: []corev1.ServicePort{{Port: 1, NodePort: 31}}, LoadBalancerSourceRanges: []string{"10.0.0.0/8"},
	}}
	settings, _ := balancer.SettingsOfService(svc)
	f.Add(settings)
	f.Fuzz(func(t *testing.T, settings string) {
		svc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionInForce, Message: settings}}
		if d := balancer.InForceForService(svc, balancer.Cluster{}); d != nil && admits(d.Service.Spec.LoadBalancerSourceRanges, netip.MustParseAddr("192.0.2.1")) {
			t.Error("it admits a client that the Service excludes:", d.Service.Spec.LoadBalancerSourceRanges)
		}
	})
}

func FuzzRecordedBackends(f *testing.F) {
	f.Add("192.0.2.2, 192.0.2.1,127.0.0.1,::ffff:169.254.0.1,2001:db8::1")
	f.Fuzz(func(t *testing.T, annotation string) {
		backends := func(annotation string) *balancer.Desired {
			lb := ofMachines()
			lb.Annotations = map[string]string{v1alpha1.AnnotationBackends: annotation}
			d, err := balancer.ForLoadBalancer(lb, balancer.Cluster{})
			if err != nil {
				t.Fatal(err)
			}
			return d
		}
		d := backends(annotation)
		if slices.ContainsFunc(d.Backends, func(a netip.Addr) bool { return !a.Is4() || !a.IsGlobalUnicast() }) || !slices.Equal(backends(d.Observe(balancer.Result{}).Record).Backends, d.Backends) {
			t.Error("the backends are", d.Backends)
		}
	})
}
