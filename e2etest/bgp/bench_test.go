//go:build bench

package bgp_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/e2etest/lab/router"
)

var (
	starts      = flag.Int("starts", 5, "how many starts each row is measured over")
	powerLosses = flag.Int("power-losses", 20, "how many power losses each row is measured over")
)

// benchNet has three nodes, and Services that have their addresses. It has no
// controller, whose writes would compete for the CPU.
func benchNet(t *testing.T, services int) (n *net, addrs []netip.Addr) {
	n = &net{Lab: labtest.NewWith(t, labtest.Options{Fresh: true})}
	for _, name := range []string{"node-a", "node-b", "node-c"} {
		n.nodes = append(n.nodes, n.AddNode(name))
	}
	n.CreateNamespaces("app")
	n.Apply(object("IPAddressPool", "lan", "addresses: [198.19.0.0/16]") + advertisement("all", ""))
	n.Apply("apiVersion: v1\nkind: Secret\nmetadata: {name: memberlist}\nstringData: {secretkey: only-for-the-benchmark}\n")
	var group errgroup.Group
	group.SetLimit(8)
	for i := 1; i <= services; i++ {
		addr := netip.AddrFrom4([4]byte{198, 19, byte(i >> 8), byte(i)})
		addrs = append(addrs, addr)
		group.Go(func() error { return n.createAt(fmt.Sprint("web-", i), addr) })
	}
	n.Must(group.Wait())
	return n, addrs
}

func (n *net) createAt(name string, addr netip.Addr) error {
	ctx, services := n.T.Context(), n.Kube.CoreV1().Services("app")
	s, err := services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}, AllocateLoadBalancerNodePorts: new(false)},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: addr.String()}}
	if _, err := services.UpdateStatus(ctx, s, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return n.SetFamilyEndpoints(ctx, "app/"+name, "IPv4", lab.Endpoint{Node: "node-a"})
}

func summarize(t *testing.T, what string, times []time.Duration) (median, worst time.Duration) {
	slices.Sort(times)
	median, worst = times[len(times)/2], times[len(times)-1]
	t.Logf("%s, %d times: best %d ms, median %d ms, worst %d ms", what, len(times), times[0].Milliseconds(), median.Milliseconds(), worst.Milliseconds())
	return median, worst
}

// awaitCount asks every 10 ms, which bounds the error.
func (n *net) awaitCount(p *peer, want int) {
	n.T.Helper()
	for deadline := time.Now().Add(labtest.Patience); ; time.Sleep(10 * time.Millisecond) {
		got, err := p.Count(n.T.Context())
		if n.Must(err); got == want {
			return
		}
		if time.Now().After(deadline) {
			n.T.Fatalf("%s holds %d routes, want %d", p.Name, got, want)
		}
	}
}

// Three speakers start at once, and the clock stops when BIRD holds every route from each.
func TestBenchStartToRoutes(t *testing.T) {
	targets := map[int]time.Duration{2000: 2 * time.Second, 10_000: 2500 * time.Millisecond}
	for _, services := range []int{2000, 10_000} {
		t.Run(fmt.Sprint(services), func(t *testing.T) {
			n, _ := benchNet(t, services)
			p := n.addPeers(plan{name: "top", kinds: onlyBIRD})[0]
			var times []time.Duration
			for range *starts {
				time.Sleep(3 * time.Second) // for BIRD and the API server to come to rest
				start := time.Now()
				n.startSpeakers()
				n.awaitCount(p, services*len(n.nodes))
				times = append(times, time.Since(start))
				usage := n.Usage(n.nodes[0].Speaker)
				t.Logf("%v; one speaker has used %v of CPU, and %d MiB at its peak", time.Since(start).Round(time.Millisecond), usage.CPU, usage.PeakRSS>>20)
				for _, node := range n.nodes {
					node.Speaker.Kill()
				}
				n.awaitCount(p, 0)
			}
			if median, _ := summarize(t, fmt.Sprintf("start to %d routes from each node", services), times); median > targets[services] {
				t.Error("the target is", targets[services])
			}
		})
	}
}

// routerHold is how long a router sits on a change before it chooses routes anew. FRR's
// work queue has no setting for that, and nothing that a peer sends shortens it.
var routerHold = map[router.Kind]time.Duration{router.FRR: 50 * time.Millisecond}

// A node loses power, and the clock stops when the router's kernel has dropped its next hop.
func TestBenchDeadNodeLeavesTheRouter(t *testing.T) {
	const pace = 50 * time.Millisecond
	for _, kind := range fullKinds {
		t.Run(string(kind), func(t *testing.T) {
			n, addrs := benchNet(t, 1)
			n.Apply(object("BFDProfile", "fast", "receiveInterval: 50, transmitInterval: 50, detectMultiplier: 3"))
			peers := n.addPeers(plan{name: "top", kinds: []router.Kind{kind}, router: config{BFD: &router.BFD{Interval: pace, Multiplier: 3}}, spec: spec{BFDProfile: "fast"}})
			n.startSpeakers()
			var times []time.Duration
			for i := range *powerLosses {
				n.await(peers, "three next hops, and BFD at its full pace", func(p *peer) error {
					if err := p.forwards(addrs, n.nodes...); err != nil {
						return err
					}
					return p.sessions(func(s router.Session) error {
						return labtest.Expect("BFD", s.BFD+" "+s.BFDTimeout.String(), "up 150ms")
					})
				})
				time.Sleep(300*time.Millisecond + rand.N(2*pace)) // spreads the faults over BFD's phases
				victim := n.nodes[i%len(n.nodes)]
				times = append(times, timeToLeave(n, peers[0], victim, addrs[0]))
				n.Must(victim.PowerOn())
			}
			if _, worst := summarize(t, "power loss to the route leaving "+string(kind), times); worst > 200*time.Millisecond+routerHold[kind] {
				t.Errorf("the target is 200 ms, and this router adds %v", routerHold[kind])
			}
		})
	}
}

// The same with default settings, and so without BFD. The faults fall anywhere between two KEEPALIVEs.
func TestBenchDeadNodeWithoutBFD(t *testing.T) {
	for _, kind := range fullKinds {
		t.Run(string(kind), func(t *testing.T) {
			n, addrs := benchNet(t, 1)
			peers := n.addPeers(plan{name: "top", kinds: []router.Kind{kind}, router: helping})
			n.startSpeakers()
			var times []time.Duration
			for i := range 6 {
				n.await(peers, "three next hops", func(p *peer) error { return p.forwards(addrs, n.nodes...) })
				time.Sleep(time.Duration(i) * 500 * time.Millisecond)
				victim := n.nodes[i%len(n.nodes)]
				times = append(times, timeToLeave(n, peers[0], victim, addrs[0]))
				n.Must(victim.PowerOn())
			}
			if _, worst := summarize(t, "power loss to the route leaving "+string(kind), times); worst > 10*time.Second {
				t.Error("the target is 10 s")
			}
		})
	}
}

func timeToLeave(n *net, p *peer, victim *lab.Node, addr netip.Addr) (took time.Duration) {
	watch, err := p.Watch(addr)
	n.Must(err)
	defer watch.Stop()
	start := time.Now()
	n.Must(victim.PowerOff())
	n.Eventually("a route through the two others", func() error {
		changes, err := watch.Changes()
		n.Must(err)
		for _, c := range changes {
			if !c.Deleted && len(c.NextHops) == 2 && !slices.Contains(c.NextHops, victim.Link().IPv4) {
				took = c.At.Sub(start)
				return nil
			}
		}
		return fmt.Errorf("the kernel saw %v", changes)
	})
	return took
}
