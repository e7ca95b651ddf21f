//go:build soak

package soak

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/internal/cli/snapshot/snapshottest"
)

// population is about how many Services there are at any time.
const population = 120

type pool struct {
	name, ranges string
	layer2, bgp  bool
	// capacity is set on the pool that is too small for its Services.
	capacity int
}

var (
	lan    = &pool{name: "lan", ranges: `198.19.1.0/24, "2001:db8::1:0/120"`, layer2: true}
	routed = &pool{name: "routed", ranges: `198.19.2.0/24, "2001:db8::2:0/120"`, bgp: true}
	small  = &pool{name: "small", ranges: "198.19.3.0/28", layer2: true, bgp: true, capacity: 16}
	// teams is delegated to two namespaces, each of which has carved a pool "own" from it.
	teams  = &pool{name: "teams", ranges: "198.19.4.0/23", layer2: true}
	leased = &pool{name: "leased", ranges: "dhcp", layer2: true, bgp: true}
)

var object = labtest.Object

func (p *pool) object(more string) string {
	if p.name == teams.name {
		more = "serviceAllocation: {namespaces: [shop, " + hostile + "]}"
	}
	return object("IPAddressPool", p.name, "addresses: ["+p.ranges+"], "+more)
}

var (
	onLayer2 = object("L2Advertisement", "lan", "ipAddressPools: [lan, small, teams, leased]")
	ownPool  = object("IPAddressPool", "shop/own", "addresses: [/25]")
)

func (w *world) byBGP() string {
	return object("BGPAdvertisement", "routed", fmt.Sprintf("ipAddressPools: [routed, small, leased], communities: [%q]", w.community))
}

func (w *world) configuration() string {
	return lan.object("") + routed.object("") + small.object("") + teams.object("") + leased.object("") + ownPool + onLayer2 + w.byBGP() +
		object("PoolPolicy", "teams", "ipAddressPools: [teams], delegate: true, dedicated: true") + object("BFDProfile", "default", "") +
		// Only the hold timer notices a node that dies before its new speaker's BFD is up.
		object("BGPPeer", "router", fmt.Sprintf("myASN: 64512, peerASN: 64500, peerAddress: %s, dualStackAddressFamily: true, bfdProfile: default, holdTime: 18s", w.router.Link().IPv4))
}

// service is a Service as it has been written.
type service struct {
	pool     *pool
	families int
	local    bool
	// shared Services always have an endpoint, so that each of them needs the address answered for.
	shared bool
	hosts  []*lab.Node
	// edits counts the changes of its endpoints, and its deletion.
	edits int
	// addrs is what it had at the last check.
	addrs []netip.Addr
}

// churn creates, deletes and edits some Services.
func (w *world) churn() {
	for range 2 + w.IntN(12) {
		name := pick(w, slices.Sorted(maps.Keys(w.services))...)
		switch {
		case w.IntN(3) == 0:
			w.place(name)
		case w.IntN(2*population) > len(w.services) && len(w.services) < population*5/4:
			w.create()
		default:
			w.remove(name)
		}
	}
}

// sample returns the names of some Services.
func (w *world) sample(n int) []string {
	names := slices.Sorted(maps.Keys(w.services))
	w.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:n]
}

func (w *world) create() {
	w.createIn(pick(w, lan, lan, lan, lan, lan, routed, routed, routed, routed, small, small, teams, teams, leased))
}

func (w *world) createIn(p *pool) string {
	w.created++
	s, port := &service{pool: p, families: 1}, echoPort
	name, annotations, spec := fmt.Sprint("app/web-", w.created), "metallb.io/address-pool: "+s.pool.name, []string{"allocateLoadBalancerNodePorts: false"}
	switch kind := w.IntN(6); {
	case s.pool == teams:
		name, annotations = fmt.Sprint("shop/web-", w.created), ""
	case kind == 0:
		s.local, spec = true, append(spec, "externalTrafficPolicy: Local")
	case kind == 1 && s.pool == lan:
		s.shared, annotations = true, annotations+fmt.Sprint(", metallb.io/allow-shared-ip: key-", w.IntN(3))
		port += w.created % 60000
	case kind < 4 && s.pool != small && s.pool != leased:
		s.families, spec = 2, append(spec, "ipFamilyPolicy: RequireDualStack")
	}
	w.services[name] = s
	w.note("create %s in %s, local: %v", name, s.pool.name, s.local)
	w.Apply(snapshottest.Service(name, port, annotations, spec...))
	w.place(name)
	return name
}

// place gives a Service new endpoints, now and then none.
func (w *world) place(name string) {
	hosts := slices.DeleteFunc(slices.Clone(w.nodes), func(*lab.Node) bool { return w.IntN(2) == 0 })
	if w.services[name].shared {
		hosts = w.nodes[:1]
	}
	var endpoints []lab.Endpoint
	for _, n := range hosts {
		endpoints = append(endpoints, lab.Endpoint{Node: n.Name})
	}
	w.setHosts(name, hosts)
	w.note("endpoints of %s %v: %v", name, w.services[name].addrs, endpoints)
	w.SetEndpoints(name, endpoints...)
}

// setHosts notes where a Service's Pods are. Under the policy Cluster, a connection ends
// in its node's own kernel, and so loses its Pod only when the Service has none.
func (w *world) setHosts(name string, hosts []*lab.Node) {
	s := w.services[name]
	s.hosts = hosts
	s.edits++
	if s.local || len(hosts) == 0 {
		w.mayMove(s)
		w.excuse(func(c *connection) bool { return c.service == name && !slices.Contains(hosts, c.node) })
	}
}

func (w *world) mayMove(s *service) {
	for _, addr := range s.addrs {
		delete(w.holders, addr)
	}
}

// release notes that a Service gives up its addresses.
func (w *world) release(name string) {
	w.setHosts(name, nil)
	if w.services[name].pool == leased {
		w.leaseEnded[name] = w.rounds
	}
	w.freed = append(w.freed[max(len(w.freed)-population, 0):], w.services[name].addrs...)
}

func (w *world) remove(key string) {
	namespace, name, _ := strings.Cut(key, "/")
	w.note("delete %s %v", key, w.services[key].addrs)
	w.release(key)
	delete(w.services, key)
	w.Must(w.Kube.CoreV1().Services(namespace).Delete(w.T.Context(), name, metav1.DeleteOptions{}))
	for _, family := range []string{"-ipv4", "-ipv6"} {
		w.Must(w.Kube.DiscoveryV1().EndpointSlices(namespace).Delete(w.T.Context(), name+family, metav1.DeleteOptions{}))
	}
}
