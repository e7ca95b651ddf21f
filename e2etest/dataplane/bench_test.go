//go:build bench

package dataplane_test

import (
	"fmt"
	"io"
	"math"
	gonet "net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// bothWays runs a benchmark without the flag, and then with it.
func bothWays(t *testing.T, run func(t *testing.T, flags ...string)) {
	t.Run("without", func(t *testing.T) { run(t) })
	t.Run("with", func(t *testing.T) { run(t, steer) })
}

func benchNet(t *testing.T, flags ...string) *net {
	n := newNetWith(t, labtest.Options{Fresh: true})
	n.client = n.AddHost("client")
	n.Apply(object("L2Advertisement", "all", preferA))
	n.startSpeakers(flags...)
	n.awaitHolder(n.a)
	if len(flags) > 0 {
		n.awaitTakers(n.nodes...)
	}
	return n
}

// survival counts how many of 120 TCP connections outlive an event.
func (n *net) survival(what string, flags []string, event func(), dead ...*lab.Node) {
	open := n.open(60, "tcp")
	event()
	time.Sleep(time.Second)
	broken, err := open.close(dead...)
	lost := 0
	for _, node := range dead {
		lost += open.on(node)
	}
	n.T.Logf("%s: %d of %d survive; %d ended on a dead node", what, len(open.all)-broken-lost, len(open.all), lost)
	if len(flags) > 0 && err != nil {
		n.T.Errorf("the target is all but a dead node's: %v", err)
	}
}

func TestBenchSurvival(t *testing.T) {
	bothWays(t, func(t *testing.T, flags ...string) {
		n := benchNet(t, flags...)
		n.survival("a drain of the holder", flags, func() {
			n.drain(n.a)
			n.Eventually("the move", func() error {
				return labtest.Expect("node-a holding them", n.AwaitOwner(n.client.Link(), web...) == n.a.Name, false)
			})
		})
		n.editNode(n.a, func(node *corev1.Node) { delete(node.Annotations, v1alpha1.AnnotationDrain) })
		time.Sleep(time.Second)
		n.survival("a move to a preferred node", flags, func() { n.awaitHolder(n.a) })
		n.survival("the holder's death", flags, func() { n.Must(n.a.PowerOff()) }, n.a)
	})
	t.Run("ECMP", func(t *testing.T) {
		bothWays(t, func(t *testing.T, flags ...string) {
			n := newNetWith(t, labtest.Options{Fresh: true})
			r := n.behindARouter()
			n.startSpeakers(flags...)
			n.awaitNextHops(r, 3)
			n.awaitTakers(n.nodes...)
			n.survival("the loss of a next hop", flags, func() {
				n.drain(n.b)
				n.awaitNextHops(r, 2)
			})
		})
	})
}

func TestBenchShares(t *testing.T) {
	const connections = 6000
	bothWays(t, func(t *testing.T, flags ...string) {
		n := benchNet(t, flags...)
		for _, pods := range [][3]int{{1, 1, 1}, {3, 2, 1}} {
			n.setPods(slices.Concat(slices.Repeat(n.nodes[:1], pods[0]), slices.Repeat(n.nodes[1:2], pods[1]), slices.Repeat(n.nodes[2:], pods[2]))...)
			time.Sleep(time.Second)
			counts, err := n.takers("tcp", web[0], connections)
			n.Must(err)
			worst := 0.0
			for i, node := range n.nodes {
				worst = max(worst, math.Abs(float64(counts[node.Name]*(pods[0]+pods[1]+pods[2]))/float64(connections*pods[i])-1))
			}
			if t.Logf("Pods %v: %v; a Pod is at worst %.0f%% off an even share", pods, counts, 100*worst); len(flags) > 0 && worst > 0.15 {
				t.Error("the target is 15%")
			}
		}
	})
}

// exposeMore adds Services under the policy Local, with one to three Pods on each node in 27 combinations.
func (n *net) exposeMore(count int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error {
			name := fmt.Sprint("more-", i)
			var endpoints []lab.Endpoint
			for j, pods := range []int{1 + i%3, 1 + i/3%3, 1 + i/9%3} {
				endpoints = append(endpoints, slices.Repeat([]lab.Endpoint{{Node: n.nodes[j].Name}}, pods)...)
			}
			if err := n.SetFamilyEndpoints(n.T.Context(), "app/"+name, "IPv4", endpoints...); err != nil {
				return err
			}
			_, err := n.Kube.CoreV1().Services("app").Create(n.T.Context(), &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Spec: corev1.ServiceSpec{
					Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: port}}, AllocateLoadBalancerNodePorts: new(false),
					ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
				},
			}, metav1.CreateOptions{})
			return err
		})
	}
	n.Must(group.Wait())
	n.Within(5*time.Minute, "every Service to be announced", func() error {
		time.Sleep(2 * time.Second)
		statuses, err := labtest.List[struct{}](n.Lab, "metallb.io", "v1beta1", "servicel2statuses")
		n.Must(err)
		return labtest.Expect("their number", len(statuses), count+1)
	})
	time.Sleep(20 * time.Second) // for the controller's last writes
}

const bulkPort = 5201

// serveBulk has a node send for ever after the byte 'D', and read for ever after any other. It first gives its name.
func (n *net) serveBulk(node *lab.Node) {
	listener, err := node.Listen("tcp", fmt.Sprint(":", bulkPort))
	n.Must(err)
	n.T.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, node.Name)
				direction := []byte{0}
				if _, err := conn.Read(direction); err == nil {
					transfer(conn, direction[0] == 'D')
				}
			}()
		}
	}()
}

// transfer sends or receives until the connection fails, and returns how many bytes that was.
func transfer(conn gonet.Conn, send bool) (total int) {
	move, buf := conn.Read, make([]byte, 1<<20)
	if send {
		move = conn.Write
	}
	for {
		n, err := move(buf)
		if total += n; err != nil {
			return total
		}
	}
}

// throughput measures one connection to a node, in Gbit/s.
func (n *net) throughput(node *lab.Node, direction byte) float64 {
	const period = 500 * time.Millisecond
	for name := make([]byte, nameLength); ; {
		conn, err := n.client.Dial(n.T.Context(), "tcp", netip.AddrPortFrom(web[0], bulkPort).String())
		n.Must(err)
		_, err = io.ReadFull(conn, name)
		if n.Must(err); string(name) != node.Name {
			conn.Close()
			continue
		}
		_, err = conn.Write([]byte{direction})
		n.Must(err)
		n.Must(conn.SetDeadline(time.Now().Add(period)))
		total := transfer(conn, direction != 'D')
		conn.Close()
		return float64(total) * 8 / period.Seconds() / 1e9
	}
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// compareThroughput takes turns between the holder and another node, so that both see the same load.
func (n *net) compareThroughput(addresses int, steering bool) {
	for direction, target := range map[byte]float64{'D': 0.9, 'U': 0.7} {
		var direct, steered, ratios []float64
		for i := range 15 {
			if direct = append(direct, n.throughput(n.a, direction)); steering {
				steered = append(steered, n.throughput(n.b, direction))
				ratios = append(ratios, steered[i]/direct[i])
			}
		}
		way := map[byte]string{'D': "towards the client", 'U': "from the client"}[direction]
		if n.T.Logf("%d addresses, %s: direct %.1f Gbit/s", addresses, way, median(direct)); !steering {
			continue
		}
		// The machine's speed drifts, so each steered run is compared with the direct one before it.
		ratio := median(ratios)
		if n.T.Logf("%d addresses, %s: steered %.1f Gbit/s, or %.0f%%", addresses, way, median(steered), 100*ratio); ratio < target {
			n.T.Errorf("the target is %.0f%%", 100*target)
		}
	}
}

// timeEndpointChange changes the Service's Pods, and returns when a new connection shows that.
// The time runs from the API server's answer.
func (n *net) timeEndpointChange(round int) time.Duration {
	target := n.nodes[1+round%2]
	endpoints := append([]lab.Endpoint{{Node: n.a.Name}}, slices.Repeat([]lab.Endpoint{{Node: target.Name}}, 4+round)...)
	n.Must(n.SetFamilyEndpoints(n.T.Context(), "app/web", "IPv4", endpoints...))
	for start := time.Now(); ; {
		if counts, err := n.takers("udp", web[0], 1); err == nil && counts[target.Name] == 1 {
			return time.Since(start)
		} else if time.Since(start) > labtest.Patience {
			n.T.Fatal("the change does not show")
		}
		time.Sleep(500 * time.Microsecond)
	}
}

func TestBenchThroughputAndScale(t *testing.T) {
	const addresses = 2000
	bothWays(t, func(t *testing.T, flags ...string) {
		n, steering := benchNet(t, flags...), len(flags) > 0
		n.Must(n.EditService(t.Context(), "app/web", func(s *corev1.Service) {
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: "bulk", Port: bulkPort})
		}))
		for _, node := range n.nodes {
			n.serveBulk(node)
		}
		time.Sleep(time.Second)
		n.compareThroughput(1, steering)
		n.exposeMore(addresses - len(web))
		n.compareThroughput(addresses, steering)

		n.Stop(n.c.Speaker)
		n.Run(n.c.Host, "nft", "flush ruleset;"+lab.Tracking)
		start := time.Now()
		n.Must(n.c.Speaker.Start())
		n.AwaitReady(n.c.Speaker)
		ready := time.Since(start)
		time.Sleep(5 * time.Second)
		before := n.Usage(n.c.Speaker)
		time.Sleep(20 * time.Second)
		usage, peak := n.Usage(n.c.Speaker), max(n.Usage(n.a.Speaker).PeakRSS, n.Usage(n.c.Speaker).PeakRSS)
		t.Logf("a speaker is ready %v after its start; %.1f millicores at rest; %d MiB at the peak", ready.Round(time.Millisecond), (usage.CPU-before.CPU).Seconds()*1000/20, peak>>20)
		if !steering {
			return
		}
		if ready > 2*time.Second || peak > 70<<20 {
			t.Error("the targets are 2 s for all rules, and 70 MiB")
		}
		n.setPods(n.a)
		var changes []time.Duration
		for round := range 15 {
			time.Sleep(time.Second)
			changes = append(changes, n.timeEndpointChange(round))
		}
		if t.Logf("one endpoint's change: median %v, worst %v", median(changes), slices.Max(changes)); median(changes) > 50*time.Millisecond {
			t.Error("the target is 50 ms")
		}
	})
}
