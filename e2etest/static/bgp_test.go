package static_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/e2etest/lab/router"
)

func TestUnderBGPTheLastNodeKeepsItsRoute(t *testing.T) {
	t.Parallel()
	s := newSite(labtest.New(t), "a", "b")
	a, b, top, far := s.nodes["a"], s.nodes["b"], s.AddHost("router"), netip.MustParsePrefix("203.0.113.1/32")
	r, err := router.Start(t.Context(), router.BIRD, top, router.Config{AS: 64500, NeighborAS: 64512, Neighbors: []netip.Addr{a.Link().IPv4, b.Link().IPv4}})
	s.Must(err)
	for _, n := range s.nodes {
		s.Must(n.Route(top.Link(), far))
		s.serve(n)
		s.start(n, fmt.Sprintf("addresses: [%s]\n%sbgp: {peers: [{myASN: 64512, peerASN: 64500, peerAddress: %s}]}", far.Addr(), web, top.Link().IPv4))
	}
	// Each route is written as its node's name and the length of its AS path.
	routed := func(want ...string) {
		t.Helper()
		s.Eventually(fmt.Sprint("the routes ", want), func() error {
			all, err := r.Routes(t.Context())
			var got []string
			for _, route := range all {
				for name, n := range s.nodes {
					if route.Prefix == far && route.NextHop == n.Link().IPv4 {
						got = append(got, fmt.Sprint(name, len(strings.Fields(route.ASPath))))
					}
				}
			}
			if slices.Sort(got); err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("the router has %v", got)
			}
			return err
		})
	}
	routed("a1", "b1")
	a.server.Close()
	routed("b1")
	s.awaitKernels(far.Addr(), "b")
	// Of two nodes that fail in the same moment, either may end as the last resort.
	s.Eventually("a to find that b serves", func() error { return labtest.Mentions(a.speaker.Logs(), "leaving the addresses") })

	b.server.Close()
	s.Eventually("b to be the last resort", func() error { return labtest.Mentions(b.speaker.Logs(), "since no other") })
	routed("b4")
	s.awaitKernels(far.Addr(), "b")

	s.serve(a)
	routed("a1")
	s.awaitKernels(far.Addr(), "a")
}

// The router prefers the route of b, even as a backup. All hosts forward packets, as a cluster's nodes do.
func TestUnderBGPAPreferredNodeGivesWayToAHealthyOne(t *testing.T) {
	t.Parallel()
	s := newSite(labtest.New(t), "a", "b")
	a, b, top, far := s.nodes["a"], s.nodes["b"], s.AddHost("router"), netip.MustParsePrefix("203.0.113.1/32")
	_, err := router.Start(t.Context(), router.BIRD, top, router.Config{Text: fmt.Sprintf(`router id %s;
		protocol device {}
		protocol kernel { ipv4 { export all; }; }
		template bgp node { local as 64500; passive; direct; ipv4 { import all; export none; }; }
		protocol bgp from node { neighbor %s as 64512; }
		protocol bgp from node { neighbor %s as 64512; default bgp_local_pref 200; }
		`, top.Link().IPv4, a.Link().IPv4, b.Link().IPv4)})
	s.Must(err)
	for _, h := range []*lab.Host{top, a.Host, b.Host} {
		s.Must(h.Sysctl("net/ipv4/ip_forward=1", "net/ipv4/conf/all/send_redirects=0", "net/ipv4/conf/eth0/send_redirects=0"))
	}
	s.Must(s.client.Route(top.Link(), far))
	for _, n := range s.nodes {
		s.Must(n.Route(top.Link(), far))
		s.serve(n)
		s.start(n, fmt.Sprintf("addresses: [%s]\n%sbgp: {peers: [{myASN: 64512, peerASN: 64500, peerAddress: %s}]}", far.Addr(), web, top.Link().IPv4))
	}
	route := func() string { return s.Run(top, "ip", "route", "show", far.String()) }
	routedTo := func(n *node) error { return labtest.Mentions(route(), "via "+n.Link().IPv4.String()+" ") }
	servedByA := func() error {
		page, err := s.client.Get(t.Context(), "http://"+far.Addr().String())
		return errors.Join(err, labtest.Expect("the page", page, "a"))
	}
	s.awaitReady(a)
	s.Eventually("the route to b", func() error { return routedTo(b) })

	b.server.Close()
	s.Eventually("the route to a", func() error { return routedTo(a) })
	s.Consistently(2*steady, "a to serve", servedByA)

	a.server.Close()
	s.Eventually("a to be the last resort", func() error { return labtest.Mentions(a.speaker.Logs(), "since no other") })
	s.Eventually("its backup route", func() error { return routedTo(a) })
	// A route to a node without the address would make packets loop.
	s.Eventually("a to ask again, with neither a route nor the address", func() error {
		return errors.Join(labtest.Expect("the route", route(), ""), labtest.Expect("the number of kernels with the address", len(s.having(far.Addr())), 0))
	})
	s.Eventually("its backup route to return", func() error { return routedTo(a) })

	s.serve(b)
	s.Eventually("the route to b", func() error { return routedTo(b) })
	s.awaitKernels(far.Addr(), "b")
	s.Consistently(steady, "a to stay withdrawn", func() error { return labtest.Expect("who has the address", fmt.Sprint(s.having(far.Addr())), "[b]") })
	b.server.Close()
	s.Eventually("b to be the last resort", func() error { return labtest.Mentions(b.speaker.Logs(), "since no other") })
	s.serve(a)
	s.awaitReady(a)
	s.Eventually("the route to a", func() error { return routedTo(a) })
	s.Consistently(2*steady, "a to serve", servedByA)
	s.awaitKernels(far.Addr(), "a")
}
