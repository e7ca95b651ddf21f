package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/kubetest"
)

func ofType(t corev1.ServiceType) edit {
	return func(svc *corev1.Service) { svc.Spec.Type = t }
}

// series returns the labels' values and the value of each series of a gauge.
func (p *process) series(name string) (all []string) {
	families, _ := p.metrics.Gather() // A series with an error is missing.
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var text string
			for _, label := range m.GetLabel() {
				text += label.GetValue() + " "
			}
			if family.GetName() == name {
				all = append(all, text+fmt.Sprint(m.GetGauge().GetValue()))
			}
		}
	}
	return all
}

func TestEgressAndGatewayConditions(t *testing.T) {
	const name, addr, gateway = "blue/mail", "192.0.2.1", "192.0.2.254"
	const egress, announced = v1alpha1.ConditionEgress, v1alpha1.ConditionAnnounced
	onLAN(t, func(l *lan) {
		reports := func(state v1alpha1.GatewayState) {
			l.dataplane = &v1alpha1.DataplaneStatus{Steering: true, Gateways: []v1alpha1.GatewayStatus{{Address: gateway, Link: "eth0", State: state}}}
		}
		warned := func(reason string) {
			t.Helper()
			l.await("the Event "+reason, soon, func() bool { return slices.Contains(l.events(name), reason) })
		}
		removed := func() bool { return meta.FindStatusCondition(l.service(name).Status.Conditions, egress) == nil }

		p := l.start("")
		l.expose(name, note(v1alpha1.AnnotationEgress, "true"))
		l.expect(name, addr, egress, "NotPermitted", `"general"`)
		warned("EgressNotPermitted")
		l.await("the metric", soon, func() bool {
			return slices.Equal(p.series("berth_egress_services"), []string{"NotPermitted blue False 1"})
		})
		l.works(name, addr)

		l.must(kubetest.Create(l.api, &v1alpha1.PoolPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "host"},
			Spec:       v1alpha1.PoolPolicySpec{IPAddressPools: []string{general.name}, AllowEgress: true, Gateways: []string{gateway}},
		}))
		l.expect(name, addr, egress, "NoDataplane", "node a")
		l.expect(name, addr, announced, "NoDataplane", "node a")
		reports(v1alpha1.GatewayAsking)
		l.expect(name, addr, egress, "Served", addr)
		l.works(name, addr)

		// Neither a fault that passes nor a new leader costs a write.
		began := time.Now()
		reports(v1alpha1.GatewaySilent)
		l.speak()
		l.pass(500 * time.Millisecond)
		reports(v1alpha1.GatewayAnswering)
		l.run(3 * time.Second)
		l.stop(p)
		l.start("")
		l.run(20 * time.Second)
		if n := l.serviceWrites(began); n > 0 {
			t.Errorf("%d writes", n)
		}

		reports(v1alpha1.GatewaySilent)
		l.expect(name, addr, announced, "GatewaySilent", gateway)
		warned("GatewaySilent")
		reports(v1alpha1.GatewayAnswering)
		l.dataplane.EgressFaults = []v1alpha1.EgressFault{{Namespace: "blue", Name: "mail", Reason: v1alpha1.EgressNotOwnPod, Message: "10.0.0.1 is no Pod"}}
		l.expect(name, addr, egress, "NotOwnPod", "10.0.0.1 is no Pod")
		warned("EgressNotOwnPod")

		// With or without egress, a new Service costs two writes.
		for other, value := range map[string]string{"red/web": "", "red/sip": "true"} {
			// The endpoints come first. Otherwise the controller might write NoEndpoints before it sees them.
			l.expose(other, note(v1alpha1.AnnotationEgress, value), ofType(corev1.ServiceTypeClusterIP))
			l.run(time.Second)
			began = time.Now()
			l.edit(other, ofType(corev1.ServiceTypeLoadBalancer))
			l.run(20 * time.Second)
			if conditions := l.service(other).Status.Conditions; l.serviceWrites(began) != 2 || meta.IsStatusConditionTrue(conditions, egress) != (value != "") {
				t.Errorf("%s has %v after %d writes", other, conditions, l.serviceWrites(began))
			}
		}

		l.edit(name, note(v1alpha1.AnnotationEgress, "false"))
		l.await("the condition goes with the request", soon, removed)
		l.edit(name, note(v1alpha1.AnnotationEgress, "yes"))
		l.expect(name, addr, egress, "InvalidValue", "")
		l.edit(name, ofType(corev1.ServiceTypeClusterIP))
		l.await("the condition goes with the type", soon, removed)
	})
}
