package speaker

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/metallb/v1beta2"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/kubetest"
	"berthlb.io/berth/internal/kube/service"
)

var leasedAddr = netip.MustParseAddr("10.0.0.7")

// lessee is node a's view of a Service with egress, whose pool has DHCP and BGP. The test plays the controller and the DHCP client.
type lessee struct {
	shared
	t   *testing.T
	api *kubetest.Server
}

func withLessee(t *testing.T, story func(*lessee)) {
	synctest.Test(t, func(t *testing.T) {
		l := &lessee{t: t, api: kubetest.NewServer()}
		own := metav1.ObjectMeta{Namespace: "berth", Name: "lan"}
		l.must(errors.Join(
			kubetest.Create(l.api, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: own.Namespace}}),
			kubetest.Create(l.api, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: web.Namespace}}),
			kubetest.Create(l.api, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}),
			kubetest.EditStatus(l.api, "", "a", func(n *corev1.Node) {
				n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			}),
			kubetest.Create(l.api, &v1beta1.IPAddressPool{ObjectMeta: own, Spec: v1beta1.IPAddressPoolSpec{Addresses: []string{"dhcp"}}}),
			kubetest.Create(l.api, &v1alpha1.PoolPolicy{ObjectMeta: own, Spec: v1alpha1.PoolPolicySpec{IPAddressPools: []string{own.Name}, AllowEgress: true}}),
			kubetest.Create(l.api, &v1beta1.L2Advertisement{ObjectMeta: own}),
			kubetest.Create(l.api, &v1beta1.BGPAdvertisement{ObjectMeta: own}),
			kubetest.Create(l.api, &v1beta2.BGPPeer{ObjectMeta: own, Spec: v1beta2.BGPPeerSpec{MyASN: 1, PeerASN: 2, PeerAddress: "192.0.2.1"}}),
			kubetest.Create(l.api, &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: web.Namespace, Name: web.Name, Annotations: map[string]string{v1alpha1.AnnotationEgress: "true"}},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
			}),
			kubetest.Create(l.api, &discoveryv1.EndpointSlice{
				ObjectMeta:  metav1.ObjectMeta{Namespace: web.Namespace, Name: web.Name, Labels: map[string]string{discoveryv1.LabelServiceName: web.Name}},
				AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{NodeName: new("a")}},
			})))
		d := &daemon.Daemon{Options: daemon.Options{Namespace: own.Namespace, ConfigMap: "config"}, Logger: log.NewNopLogger(), Registry: prometheus.NewRegistry()}
		var err error
		d.Client, err = kube.NewClient(l.api.Client("a").Config(), d.Logger, d.Registry)
		l.must(err)
		o, wake := Options{node: "a"}, kube.NewSignal()
		l.shared = shared{d, o, wake, newCluster(d, o, wake), newWriters(d, o.node, wake)}
		defer kube.Background(t.Context(), l.cluster.Run)()
		story(l)
	})
}

func (l *lessee) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lessee) assign(tentative bool) {
	record := service.Record{Assignments: []service.Assignment{{Addr: leasedAddr, Pool: "lan", Lease: web.String(), Tentative: tentative}}}
	l.must(kubetest.EditStatus(l.api, web.Namespace, web.Name, func(svc *corev1.Service) {
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: leasedAddr.String()}}
		svc.Status.Conditions = []metav1.Condition{record.Condition()}
		svc.Status.Conditions[0].LastTransitionTime = metav1.Now()
	}))
}

// turn takes in the cluster, and the address that the lease allows.
func (l *lessee) turn(usable netip.Addr) update {
	time.Sleep(time.Second)
	return l.cluster.update(func(update) grants { return grants{web.String(): {usable}} })
}

func TestALeasedAddressGetsNoRouteBeforeItsCheck(t *testing.T) {
	withLessee(t, func(l *lessee) {
		// It opens no session, since only apply does that.
		b := newBGP(l.shared)
		for _, tentative := range []bool{true, false} {
			l.assign(tentative)
			u := l.turn(leasedAddr)
			b.self = b.currentSelf(true)
			b.choose(u.services)
			if offers := b.table.Offers(web); (len(offers) == 0) != tentative {
				t.Errorf("the offers are %v while tentative is %t", offers, tentative)
			}
		}
	})
}

func TestNoPodSendsFromALostLease(t *testing.T) {
	withLessee(t, func(l *lessee) {
		e := &egress{shared: l.shared, senders: map[kube.Key][]netip.Addr{}, ports: map[netip.Addr]map[string]host.PortRange{}}
		l.assign(false)
		for _, usable := range []netip.Addr{leasedAddr, {}, leasedAddr} {
			for key := range l.turn(usable).services {
				e.setSender(key)
			}
			// A sender that gets no ports would be reported as having run out of them.
			e.divide(leasedAddr)
			if sends, ported := len(e.senders[web]) > 0, e.ports[leasedAddr] != nil; sends != usable.IsValid() || ported != sends {
				t.Errorf("with the lease of %v, it sends from %v with the ports %v", usable, e.senders[web], e.ports)
			}
		}
	})
}
