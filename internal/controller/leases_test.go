package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/metallb/v1beta2"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/kubetest"
	"berthlb.io/berth/internal/kube/service"
)

var fromDHCP = note("metallb.io/address-pool", "dhcp")

// withDHCP has a pool of leases. The test plays the speakers' part.
func withDHCP(t *testing.T, test func(*lan)) {
	onLAN(t, func(l *lan) {
		l.must(kubetest.Create(l.api, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}))
		l.must(kubetest.Create(l.api, &v1beta1.IPAddressPool{
			ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "dhcp"}, Spec: v1beta1.IPAddressPoolSpec{Addresses: []string{"dhcp"}, AutoAssign: new(false)},
		}))
		test(l)
	})
}

// leaseOf returns nil if there is none.
func (l *lan) leaseOf(owner string) *v1alpha1.AddressLease {
	all := kubetest.List[v1alpha1.AddressLease](l.api)
	if i := slices.IndexFunc(all, func(lease *v1alpha1.AddressLease) bool { return lease.Spec.Owner == owner }); i >= 0 {
		return all[i]
	}
	return nil
}

func (l *lan) awaitLease(owner string) *v1alpha1.AddressLease {
	l.t.Helper()
	l.await(owner+" has an AddressLease", soon, func() bool { return l.leaseOf(owner) != nil })
	return l.leaseOf(owner)
}

func (l *lan) report(owner string, state v1alpha1.LeaseState, addr string) {
	l.t.Helper()
	l.must(kubetest.EditStatus(l.api, home, l.awaitLease(owner).Name, func(lease *v1alpha1.AddressLease) {
		lease.Status = v1alpha1.AddressLeaseStatus{State: state, Address: addr, EndsAt: new(metav1.NewTime(time.Now().Add(time.Hour)))}
	}))
}

func TestALeaseIsDeclinedRenewedAndGivenUp(t *testing.T) {
	withDHCP(t, func(l *lan) {
		p := l.start("")
		l.hosts["10.0.0.7"] = routerMAC
		l.expose("blue/web", fromDHCP)
		l.expect("blue/web", "", v1alpha1.ConditionAllocated, "AwaitingLease", "")
		first := l.awaitLease("blue/web").Spec
		l.report("blue/web", v1alpha1.LeaseBound, "10.0.0.7")
		l.expect("blue/web", "", v1alpha1.ConditionAllocated, "AwaitingLease", routerMAC)
		l.await("the decline", soon, func() bool { return l.leaseOf("blue/web").Spec.Decline == "10.0.0.7" })
		l.report("blue/web", v1alpha1.LeaseEnded, "10.0.0.7")
		l.await("its end", soon, func() bool { return l.leaseOf("blue/web").Spec.Decline == "" })
		l.report("blue/web", v1alpha1.LeaseBound, "10.0.0.8")
		l.works("blue/web", "10.0.0.8")
		l.run(15 * time.Second)

		// Neither a renewal nor a new leader writes to the Service or the lease.
		began := time.Now()
		l.report("blue/web", v1alpha1.LeaseBound, "10.0.0.8")
		l.stop(p)
		l.start("")
		l.run(10 * time.Minute)
		if writes := l.writesSince(began); slices.ContainsFunc(writes, func(w write) bool { return w.Resource == "services" || w.Resource == "addressleases" }) {
			l.t.Fatalf("the writes are %v", writes)
		}

		l.must(kubetest.Delete[v1alpha1.AddressLease](l.api, home, l.leaseOf("blue/web").Name))
		if again := l.awaitLease("blue/web").Spec; again.Address != "10.0.0.8" || again.HardwareAddress != first.HardwareAddress {
			l.t.Errorf("it was %+v, and is %+v", first, again)
		}
		l.works("blue/web", "10.0.0.8")
		l.delete("blue/web")
		l.await("the lease goes", soon, func() bool { return l.leaseOf("blue/web") == nil })
	})
}

// The speakers send no route for a leased address until it is confirmed, so that must not wait for one.
func TestALeaseIsConfirmedWithoutItsRoute(t *testing.T) {
	for name, selectors := range map[string][]metav1.LabelSelector{"by layer 2": nil, "layer 2 leaves it out": {{MatchLabels: map[string]string{"no": "such"}}}} {
		t.Run(name, func(t *testing.T) {
			withDHCP(t, func(l *lan) {
				routed := metav1.ObjectMeta{Namespace: home, Name: "routed"}
				l.must(kubetest.Create(l.api, &v1beta1.BGPAdvertisement{ObjectMeta: routed}))
				l.must(kubetest.Create(l.api, &v1beta2.BGPPeer{ObjectMeta: routed, Spec: v1beta2.BGPPeerSpec{MyASN: 1, PeerASN: 2, PeerAddress: "10.0.0.1"}}))
				l.must(kubetest.Edit(l.api, home, "all", func(adv *v1beta1.L2Advertisement) { adv.Spec.ServiceSelectors = selectors }))
				confirmed := func() bool {
					record, _ := service.RecordOf(l.service("blue/web"))
					return len(record.Assignments) == 1 && !record.Assignments[0].Tentative
				}
				l.start("")
				l.expose("blue/web", fromDHCP)
				l.report("blue/web", v1alpha1.LeaseBound, "10.0.0.7")
				if selectors == nil {
					l.pass(5 * time.Second)
					if c := meta.FindStatusCondition(l.service("blue/web").Status.Conditions, v1alpha1.ConditionAnnounced); confirmed() || c.Reason != "NoSuchLink" {
						l.t.Fatalf("before the link has been asked, confirmed is %t and the condition %v", confirmed(), c)
					}
					l.run(2 * time.Second)
				}
				l.await("the confirmation", soon, confirmed)
			})
		})
	}
}

func TestOneTenantsLeasesArePacedAndDelayNoOthers(t *testing.T) {
	withDHCP(t, func(l *lan) {
		l.start("")
		l.run(5 * time.Second)
		for i := range 20 {
			l.create(fmt.Sprint("red/s", i), fromDHCP)
		}
		l.create("blue/web", fromDHCP)
		l.pass(900 * time.Millisecond)
		if n := len(kubetest.List[v1alpha1.AddressLease](l.api)); n != 9 || l.leaseOf("blue/web") == nil {
			l.t.Errorf("there are %d leases, and the bystander's is %v", n, l.leaseOf("blue/web"))
		}
		l.pass(12 * time.Second)
		if n := len(kubetest.List[v1alpha1.AddressLease](l.api)); n != 21 {
			l.t.Errorf("there are %d leases", n)
		}
	})
}

func TestRestoredLeasesWaitForTheirServices(t *testing.T) {
	withDHCP(t, func(l *lan) {
		l.start("")
		for _, name := range []string{"web", "gone"} {
			l.must(kubetest.Create(l.api, &v1alpha1.AddressLease{
				ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name},
				Spec:       v1alpha1.AddressLeaseSpec{Pool: "dhcp", Owner: "blue/" + name, Cluster: "former", HardwareAddress: "02:00:00:00:00:07"},
			}))
		}
		l.run(time.Minute)
		l.expose("blue/web", fromDHCP)
		l.expose("red/new", fromDHCP)
		l.report("blue/web", v1alpha1.LeaseBound, "10.0.0.7")
		l.works("blue/web", "10.0.0.7")
		if spec := l.awaitLease("red/new").Spec; spec.Cluster != "former" || l.leaseOf("blue/web").Name != "web" {
			l.t.Errorf("the new lease is %+v", spec)
		}
		l.run(5 * time.Minute)
		if l.leaseOf("blue/gone") != nil || l.leaseOf("blue/web") == nil {
			l.t.Errorf("the leases are %v", kubetest.List[v1alpha1.AddressLease](l.api))
		}
	})
}
