// Package dataplane_test runs real speakers with --dataplane, and judges them by the connections of a client.
// Each node's kernel answers for the addresses itself. The package below this one has kube-proxy and Pods.
package dataplane_test

import (
	"flag"
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/e2etest/lab/router"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line overrides this.
	if err := flag.Set("test.parallel", "3"); err != nil {
		panic(err)
	}
	labtest.Main(m, router.Needs(lab.Needs{Programs: []string{"controller", "speaker"}}, router.BIRD))
}

var (
	object = labtest.Object
	// web is the addresses of the one Service.
	web = []netip.Addr{netip.MustParseAddr("198.19.0.1"), netip.MustParseAddr("2001:db8::1:1")}
)

const port = 80

var service = fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: web, namespace: app, annotations: {metallb.io/loadBalancerIPs: "%s,%s"}}
spec:
  type: LoadBalancer
  ipFamilyPolicy: RequireDualStack
  externalTrafficPolicy: Local
  ports: [{name: tcp, port: 80}, {name: udp, port: 80, protocol: UDP}]
`, web[0], web[1])

// net is a lab with a controller, three nodes and the Service, which has a Pod on each.
type net struct {
	*labtest.Lab
	a, b, c *lab.Node
	nodes   []*lab.Node
	client  *lab.Host
	// udpPorts counts the client's UDP flows.
	udpPorts int
}

func newNet(t *testing.T) *net { return newNetWith(t, labtest.Options{}) }

func newNetWith(t *testing.T, o labtest.Options) *net {
	t.Helper()
	n := &net{Lab: labtest.NewWith(t, o)}
	n.CreateNamespaces("app")
	n.StartController("controller")
	for _, name := range []string{"node-a", "node-b", "node-c"} {
		node := n.AddNode(name)
		n.Run(node.Host, "nft", lab.Tracking)
		n.serve(node)
		n.nodes = append(n.nodes, node)
	}
	n.a, n.b, n.c = n.nodes[0], n.nodes[1], n.nodes[2]
	n.Apply(object("IPAddressPool", "lan", `addresses: [198.19.0.0/16, "2001:db8::1:0/112"]`) + "---" + service)
	n.setPods(n.nodes...)
	return n
}

// onLayer2 returns a net whose client is on the nodes' link. Node a holds the addresses at first.
func onLayer2(t *testing.T, flags ...string) *net {
	t.Helper()
	t.Parallel()
	n := newNet(t)
	n.client = n.AddHost("client")
	n.Apply(object("L2Advertisement", "all", preferA))
	n.startSpeakers(flags...)
	n.awaitHolder(n.a)
	return n
}

const preferA = "preferredNodeSelectors: [{weight: 1, preference: {matchLabels: {kubernetes.io/hostname: node-a}}}]"

// behindARouter returns a net whose client comes through BIRD, which has a route from each node.
func (n *net) behindARouter() *router.Router {
	n.T.Helper()
	config := router.Config{AS: 64500, NeighborAS: 64512, GracefulRestart: true}
	var hosts []*lab.Host
	for _, node := range n.nodes {
		hosts, config.Neighbors = append(hosts, node.Host), append(config.Neighbors, node.Link().IPv4)
	}
	r, err := router.Start(n.T.Context(), router.BIRD, n.AddHost("router"), config)
	n.Must(err)
	n.client, err = r.AddClient(n.Lab.Lab, "client", hosts...)
	n.Must(err)
	n.Apply(object("BGPAdvertisement", "all", "") +
		object("BGPPeer", "router", fmt.Sprintf("myASN: 64512, peerASN: 64500, peerAddress: %s, dualStackAddressFamily: true, holdTime: 3s", r.Link().IPv4)))
	return r
}

func (n *net) awaitNextHops(r *router.Router, want int) {
	n.T.Helper()
	for _, addr := range web {
		n.Eventually(fmt.Sprint(want, " next hops to ", addr), func() error {
			hops, err := r.NextHops(addr)
			n.Must(err)
			return labtest.Expect("their number", len(hops), want)
		})
	}
}

func (n *net) startSpeakers(flags ...string) {
	n.T.Helper()
	for _, node := range n.nodes {
		n.StartSpeaker(node, flags...)
	}
	for _, node := range n.nodes {
		n.AwaitReady(node.Speaker)
	}
}

// restart replaces a node's speaker, as a rolling update does.
func (n *net) restart(node *lab.Node, flags ...string) {
	n.T.Helper()
	n.Stop(node.Speaker)
	n.AwaitReady(n.StartSpeaker(node, flags...))
}

// setPods gives the Service one ready endpoint for each time that a node is named.
func (n *net) setPods(nodes ...*lab.Node) {
	n.T.Helper()
	var endpoints []lab.Endpoint
	for _, node := range nodes {
		endpoints = append(endpoints, lab.Endpoint{Node: node.Name})
	}
	n.SetEndpoints("app/web", endpoints...)
}

func (n *net) awaitHolder(node *lab.Node) {
	n.T.Helper()
	n.Eventually(node.Name+" to hold the addresses", func() error {
		return labtest.Expect("the holder", n.AwaitOwner(n.client.Link(), web...), node.Name)
	})
}

func (n *net) editNode(node *lab.Node, edit func(*corev1.Node)) {
	n.T.Helper()
	n.Must(n.EditNode(n.T.Context(), node.Name, edit))
}

func (n *net) drain(node *lab.Node) {
	n.T.Helper()
	n.editNode(node, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.AnnotationDrain, "") })
}

func (n *net) awaitReport(node *lab.Node, what string, ok func(v1alpha1.DataplaneStatus) bool) {
	n.T.Helper()
	n.Eventually(node.Name+" to report "+what, func() error {
		statuses, err := labtest.List[v1alpha1.SpeakerStatus](n.Lab, "berthlb.io", "v1alpha1", "speakerstatuses")
		n.Must(err)
		for _, s := range statuses {
			if d := s.Status.Dataplane; s.Name == node.Name && d != nil {
				return labtest.Expect(fmt.Sprintf("%+v being right", *d), ok(*d), true)
			}
		}
		return fmt.Errorf("%s reports no data plane", node.Name)
	})
}

func (n *net) awaitMetric(node *lab.Node, least float64, name string, labels ...string) {
	n.T.Helper()
	n.Eventually(fmt.Sprintf("%s%v to reach %v on %s", name, labels, least, node.Name), func() error {
		got := n.Metrics(node.Speaker).Sum(name, labels...)
		return labtest.Expect(fmt.Sprint(got, " being enough"), got >= least, true)
	})
}
