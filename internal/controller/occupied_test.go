package controller_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/kubetest"
)

const routerMAC = "02:00:00:00:00:01"

// lan is a world with one node, whose speaker the test plays, and with other hosts.
type lan struct {
	*world
	// hosts has the MAC that answers for an address.
	hosts map[string]string
	// own is the addresses of the node's link.
	own []string
	// asked is the addresses that the speaker saw in its last turn, and so has an answer for.
	asked []string
	// dataplane is what the speaker reports of its data plane.
	dataplane *v1alpha1.DataplaneStatus
}

func onLAN(t *testing.T, test func(*lan)) {
	simulate(t, func(w *world) {
		ready := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
		w.must(kubetest.Create(w.api, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
		w.must(kubetest.EditStatus(w.api, "", "a", func(n *corev1.Node) { n.Status = ready }))
		w.must(kubetest.Create(w.api, &v1alpha1.SpeakerStatus{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "a"}}))
		test(&lan{world: w, hosts: map[string]string{}})
	})
}

func (l *lan) occupy(addrs ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.oracle.occupied = append(l.oracle.occupied, addrs...)
	for _, addr := range addrs {
		l.hosts[addr] = routerMAC
	}
}

// expose creates a Service with endpoints of both families.
func (l *lan) expose(name string, edits ...edit) {
	key := keyOf(name)
	for _, family := range []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6} {
		l.must(kubetest.Create(l.api, &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name + strings.ToLower(string(family)), Labels: map[string]string{discoveryv1.LabelServiceName: key.Name}},
			AddressType: family, Endpoints: []discoveryv1.Endpoint{{NodeName: new("a")}},
		}))
	}
	l.create(name, edits...)
}

// speak is one turn of the speaker. It reports a Service as soon as it announces one of its addresses.
func (l *lan) speak() {
	report := v1alpha1.SpeakerReport{Links: []v1alpha1.SpeakerLink{{Name: "eth0", State: "Up", Addresses: l.own}}, Dataplane: l.dataplane}
	asked := l.asked
	l.asked = nil
	for _, svc := range kubetest.List[corev1.Service](l.api) {
		addrs, name := stateOf(svc).addrs, svc.Namespace+"-"+svc.Name
		l.asked = append(l.asked, addrs...)
		addrs = slices.DeleteFunc(addrs, func(addr string) bool { return !slices.Contains(asked, addr) })
		announces := len(addrs) > 0
		for _, addr := range addrs {
			if mac := l.hosts[addr]; mac != "" {
				announces, report.Troubles = false, append(report.Troubles, v1alpha1.Trouble{Address: addr, Reason: "ForeignHost", Withheld: true, MAC: mac})
			}
		}
		switch reported := kubetest.Get[v1beta1.ServiceL2Status](l.api, home, name) != nil; {
		case announces && !reported:
			l.must(kubetest.Create(l.api, &v1beta1.ServiceL2Status{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name}}))
			l.must(kubetest.EditStatus(l.api, home, name, func(s *v1beta1.ServiceL2Status) {
				s.Status.Announcer = v1beta1.Announcer{Node: "a", ServiceNamespace: svc.Namespace, ServiceName: svc.Name}
			}))
		case reported && !announces:
			l.must(kubetest.Delete[v1beta1.ServiceL2Status](l.api, home, name))
		}
	}
	l.must(kubetest.Edit(l.api, home, "a", func(s *v1alpha1.SpeakerStatus) { s.Status = report }))
}

// run lets the speaker work for a while.
func (l *lan) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); l.pass(time.Second) {
		l.speak()
	}
}

// expect lets the speaker work until a Service has some addresses, and a condition with a reason.
func (l *lan) expect(name, addrs, condition, reason, mention string) {
	l.t.Helper()
	l.await(name+" has ["+addrs+"] and is "+reason, soon, func() bool {
		l.speak()
		c := meta.FindStatusCondition(l.service(name).Status.Conditions, condition)
		return strings.Join(l.addrs(name), " ") == addrs && c != nil && c.Reason == reason && strings.Contains(c.Message, mention)
	})
}

func (l *lan) works(name, addrs string) {
	l.t.Helper()
	l.expect(name, addrs, v1alpha1.ConditionAnnounced, "Announced", "")
}

func (l *lan) serviceWrites(since time.Time) int {
	return len(slices.DeleteFunc(l.writesSince(since), func(w write) bool { return w.Resource != "services" }))
}

func TestOtherHostsAddressesArePassedOver(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.occupy("192.0.2.1", "192.0.2.2", "2001:db8::1")
		p := l.start("")
		l.expose("blue/web", dualStack(corev1.IPFamilyPolicyRequireDualStack))
		l.works("blue/web", "192.0.2.3 2001:db8::2")
		l.await("an Event", soon, func() bool { return slices.Contains(l.events("blue/web"), "AddressOccupied") })
		l.run(15 * time.Second)

		// The next leader knows them, and an address that works at once costs two writes.
		l.stop(p)
		l.start("")
		began := time.Now()
		l.expose("red/web")
		l.works("red/web", "192.0.2.4")
		if l.run(time.Minute); l.serviceWrites(began) != 2 {
			l.t.Fatalf("the writes are %v", l.writesSince(began))
		}

		began = time.Now()
		l.expose("red/late")
		l.expect("red/late", "", v1alpha1.ConditionAllocated, "PoolFull", "other hosts have 2")
		if l.run(10 * time.Minute); l.serviceWrites(began) > 30 {
			l.t.Fatalf("%d writes while the pool is full", l.serviceWrites(began))
		}
		delete(l.hosts, "192.0.2.2")
		l.run(20 * time.Minute)
		l.works("red/late", "192.0.2.2")
	})
}

func TestTheOtherFamilyConfirmsNoNewAddress(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.occupy("192.0.2.1", "192.0.2.2")
		l.start("")
		l.expose("blue/web", dualStack(corev1.IPFamilyPolicyRequireDualStack))
		l.works("blue/web", "192.0.2.3 2001:db8::1")
		l.run(time.Minute)
		l.occupy("192.0.2.3")
		l.expect("blue/web", "192.0.2.3 2001:db8::1", v1alpha1.ConditionAnnounced, "ForeignHost", routerMAC)
	})
}

func TestANewcomerRenumbersNobody(t *testing.T) {
	onLAN(t, func(l *lan) {
		p := l.start("")
		l.expose("blue/web")
		l.works("blue/web", "192.0.2.1")
		l.stop(p)
		l.occupy("192.0.2.1", "192.0.2.2")
		l.edit("blue/web", strip)
		l.expose("red/asks", note(requestNote, "192.0.2.2"))
		l.speak()
		l.start("")
		l.run(time.Minute)
		for addr, name := range map[string]string{"192.0.2.1": "blue/web", "192.0.2.2": "red/asks"} {
			l.expect(name, addr, v1alpha1.ConditionAnnounced, "ForeignHost", routerMAC)
		}
	})
}

// A ServiceL2Status names no address, so the one for the old address is no proof for the new one.
func TestAnOlderReportConfirmsNoNewAddress(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.occupy("198.51.100.1")
		l.start("")
		l.expose("blue/web")
		l.works("blue/web", "192.0.2.1")
		l.edit("blue/web", note(poolNote, spare.name))
		l.pass(2 * time.Second)
		l.works("blue/web", "198.51.100.2")

		// One that no host answers for is confirmed after a while.
		l.edit("blue/web", note(poolNote, general.name))
		l.works("blue/web", "192.0.2.2")
		l.run(time.Minute)
		l.occupy("192.0.2.2")
		l.expect("blue/web", "192.0.2.2", v1alpha1.ConditionAnnounced, "ForeignHost", routerMAC)
	})
}

func TestALinksAddressIsGivenOnlyOnRequest(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.own = []string{"192.0.2.1"}
		l.speak()
		l.disturb(time.Hour, func(req kubetest.Request, f *kubetest.Fault) {
			if req.Resource == "speakerstatuses" {
				f.Delay = 300 * time.Millisecond
			}
		})
		l.expose("blue/web")
		l.start("")
		l.works("blue/web", "192.0.2.2")
		l.expose("blue/asks", note(requestNote, "192.0.2.1"))
		l.works("blue/asks", "192.0.2.1")
	})
}

func TestUnreadableSpeakerStatusesHoldUpNoAddress(t *testing.T) {
	simulate(t, func(w *world) {
		w.disturb(time.Hour, func(req kubetest.Request, f *kubetest.Fault) {
			if req.Resource == "speakerstatuses" {
				f.Refuse = errWebhook
			}
		})
		w.start("")
		w.serve("blue/web", soon)
	})
}

func TestAHostThatAnswersLateIsPassedOver(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.start("")
		l.expose("blue/web")
		l.works("blue/web", "192.0.2.1")
		l.run(5 * time.Second)
		l.occupy("192.0.2.1")
		l.works("blue/web", "192.0.2.2")
		l.await("an Event", soon, func() bool { return slices.Contains(l.events("blue/web"), "AddressOccupied") })

		l.run(12 * time.Second)
		l.occupy("192.0.2.2")
		l.expect("blue/web", "192.0.2.2", v1alpha1.ConditionAnnounced, "ForeignHost", routerMAC)
	})
}

func TestABystandersReportRenumbersNobody(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.must(kubetest.Create(l.api, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}}))
		p := l.start("")
		l.expose("blue/web")
		l.await("an address", soon, func() bool { return len(l.addrs("blue/web")) > 0 })
		// The leader cannot record that the address works. The next one has all reports in its first turn.
		l.disturb(20*time.Second, func(req kubetest.Request, f *kubetest.Fault) {
			if req.Resource == "services" && req.Client == p.name {
				f.Refuse = errWebhook
			}
		})
		l.start("")
		l.run(10 * time.Second)
		l.must(kubetest.Create(l.api, &v1alpha1.SpeakerStatus{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "b"},
			Status:     v1alpha1.SpeakerReport{Troubles: []v1alpha1.Trouble{{Address: "192.0.2.1", Reason: "ForeignHost", Withheld: true, MAC: routerMAC}}},
		}))
		l.run(2 * time.Second)
		l.stop(p)
		l.run(20 * time.Second)
		l.works("blue/web", "192.0.2.1")
	})
}

func TestALaterAdvertisementRenumbersNobody(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.must(kubetest.Delete[v1beta1.L2Advertisement](l.api, home, "all"))
		p := l.start("")
		l.serve("red/first", soon)
		l.pass(time.Minute)
		began := time.Now()
		l.expose("blue/web")
		if l.pass(time.Minute); l.serviceWrites(began) != 1 {
			l.t.Fatalf("the writes are %v", l.writesSince(began))
		}
		l.stop(p)
		l.must(kubetest.Create(l.api, &v1beta1.L2Advertisement{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "all"}}))
		l.occupy("192.0.2.2")
		l.run(2 * time.Second)
		l.start("")
		l.expect("blue/web", "192.0.2.2", v1alpha1.ConditionAnnounced, "ForeignHost", routerMAC)
	})
}

func TestAnAdvertisementMayComeAMomentAfterItsPool(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.must(kubetest.Delete[v1beta1.L2Advertisement](l.api, home, "all"))
		l.occupy("192.0.2.1")
		l.start("")
		l.expose("blue/web")
		l.await("an address", soon, func() bool { return len(l.addrs("blue/web")) > 0 })
		l.pass(2 * time.Second)
		l.must(kubetest.Create(l.api, &v1beta1.L2Advertisement{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "all"}}))
		l.works("blue/web", "192.0.2.2")
	})
}

func TestAMoveToAPoolOfOtherHostsCostsNoAddress(t *testing.T) {
	onLAN(t, func(l *lan) {
		l.occupy(spare.v4...)
		l.start("")
		l.expose("blue/web")
		l.works("blue/web", "192.0.2.1")
		l.edit("blue/web", note(poolNote, spare.name))
		l.expect("blue/web", "192.0.2.1", v1alpha1.ConditionAllocated, "PoolFull", "other hosts have 2")
		l.expect("blue/web", "192.0.2.1", v1alpha1.ConditionAnnounced, "Announced", "layer 2")
	})
}
