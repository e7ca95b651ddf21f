package dataplane_test

import (
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// When a partition heals, packets reach a node before its speaker has found the others again.
func TestANodeThatWasCutOffResetsNobodysConnections(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"alone": 1, "with another": 2} {
		t.Run(name, func(t *testing.T) {
			n := onLayer2(t, steer)
			n.setPods(n.a)
			n.awaitTakers(n.a)
			tcp := n.open(5, "tcp")
			island := []*lab.Node{n.c, n.b}[:size]
			// The second time, the nodes have seen these connections before.
			for range 2 {
				n.strayTo(island)
			}
			tcp.survived()
		})
	}
}

// strayTo cuts nodes off for longer than a flap. It then has a few of the client's packets reach
// node c, while their speakers are held back.
func (n *net) strayTo(island []*lab.Node) {
	n.T.Helper()
	awaitTimer := func(running bool) {
		for _, node := range island {
			n.Eventually("the timer of "+node.Name, func() error {
				return labtest.Expect("its running", strings.Contains(n.Run(node.Host, "nft", "list set ip berth quiet"), "expires"), running)
			})
		}
	}
	var hosts []*lab.Host
	for _, node := range island {
		hosts = append(hosts, node.Host)
	}
	n.Must(n.LAN.Partition(hosts...))
	awaitTimer(true)
	awaitTimer(false)
	for _, node := range island {
		n.Must(node.Speaker.Freeze())
	}
	n.Must(n.LAN.Heal())

	// One command makes the detour and ends it, so that a slow test does not prolong it.
	var detour, back string
	for _, addr := range web {
		entry := "ip neighbour replace " + addr.String() + " dev eth0 nud permanent lladdr "
		detour, back = detour+entry+n.c.Link().MAC.String()+"; ", back+"; "+entry+n.a.Link().MAC.String()
	}
	n.Run(n.client, "sh", "-ec", detour+"sleep 0.3"+back)

	for _, node := range island {
		n.Must(node.Speaker.Thaw())
	}
	for _, node := range n.nodes {
		n.awaitMetric(node, 2, "berth_layer2_peers", "status=present")
	}
	for _, node := range island {
		n.Eventually(node.Name+" to steer to node-a again", func() error {
			return labtest.Mentions(n.Run(node.Host, "nft", "list map ip berth next_hops"), n.a.Link().IPv4.String())
		})
	}
	awaitTimer(false)
}

// Only a packet's TTL shows that it was steered, and a client may send the same TTL.
func TestANodesOwnAddressInAPoolIsNotSteered(t *testing.T) {
	n := onLayer2(t, steer)
	own := n.c.Link().IPv4
	n.Apply(object("IPAddressPool", "around", "autoAssign: false, addresses: ["+own.String()+"/32]"))
	n.Eventually("node-c to know the pool", func() error {
		return labtest.Mentions(n.Run(n.c.Host, "nft", "list set ip berth pooled"), own.String())
	})
	n.Must(n.client.Sysctl("net/ipv4/ip_default_ttl=32"))
	f, err := n.dial("tcp", own, []byte{0}, labtest.Patience)
	n.Must(err)
	n.Must(n.c.Do(func() error { return netlink.ConntrackTableFlush(netlink.ConntrackTable) }))
	_, err = f.ask([]byte{0}, labtest.Patience)
	n.Must(err)
}

// The other nodes steer to a node whether or not it has read the Service.
func TestANodeThatHasNotReadAServiceResetsNoneOfItsConnections(t *testing.T) {
	n := onLayer2(t, steer)
	awaitRules := func(want bool) {
		n.Eventually("node-c's rules for the address", func() error {
			return labtest.Expect("their presence", strings.Contains(n.Run(n.c.Host, "nft", "list set ip berth addresses"), web[0].String()), want)
		})
	}
	awaitRules(true)
	n.Delete(service)
	awaitRules(false)
	n.Drop(n.c.Host, "tcp sport 6443")

	n.Apply(service)
	n.setPods(n.a, n.b)
	n.awaitHolder(n.a)
	n.awaitTakers(n.a, n.b)
	tcp := n.open(30, "tcp")
	// Node c now comes first in a third of the buckets.
	n.setPods(n.nodes...)
	n.awaitTakers(n.nodes...)
	tcp.survived()
	awaitRules(false)
}
