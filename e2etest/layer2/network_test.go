package layer2_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// networks gives each kind of network that differs from a plain bridge. Each function
// changes nodes whose speakers have not started.
var networks = map[string]func(*net){
	"a switch that answers": func(n *net) {
		for _, node := range n.nodes {
			n.Must(node.Link().AnswerFromTable(n.T.Context()))
		}
	},
	"bonds without IPv6": func(n *net) {
		for _, node := range n.nodes {
			n.Must(node.Sysctl("net/ipv6/conf/eth0/disable_ipv6=1"))
			_, err := node.Link().AnswerFromSecondMAC(n.T.Context())
			n.Must(err)
		}
	},
	"firewalls that drop ICMP echoes": func(n *net) {
		for _, node := range n.nodes {
			// The client still pings, to time the outage.
			n.Drop(node.Host, "icmp type echo-request ip saddr != "+n.client.Link().IPv4.String())
			n.Drop(node.Host, "icmpv6 type echo-request")
		}
	},
}

// silence is a node's death that leaves its switch port as it is.
func (n *net) silence(node string) (revive func()) {
	filter, err := n.nodes[node].Link().Silence(n.T.Context())
	n.Must(err)
	return func() { n.Must(filter.Remove(n.T.Context())) }
}

func TestAStallMovesNothingAndADeathDoes(t *testing.T) {
	t.Parallel()
	for name, change := range networks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNet(t)
			n.Apply(advertisement("all", ""))
			n.addNodes("a b c")
			change(n)
			n.startSpeakers()
			probes := n.tap(n.nodes["a"].Link())
			n.expose(service{name: "web", addrs: n.pairFor("a")[:1]})
			n.awaitStatuses("a")

			n.Must(n.nodes["a"].Speaker.Freeze())
			n.awaitMetric("b", 1, "berth_layer2_peers", "status=away")
			// A rebooting node would take a request from 0.0.0.0 for a conflict.
			for _, p := range probes.packets(steady, func(p neighbor.Packet) bool {
				return p.Kind == neighbor.Request && p.Target == n.nodes["a"].Link().IPv4
			}) {
				if p.Requester.IsUnspecified() {
					t.Errorf("a is probed by %+v", p)
				}
			}
			n.Must(n.nodes["a"].Speaker.Thaw())
			n.awaitPeers()
			if moves := n.moves("b", "c"); moves != 0 {
				t.Errorf("a stall caused %v changes", moves)
			}

			n.silence("a")
			n.Within(beforeGossip, "a takeover", func() error {
				if moves := n.moves("b", "c"); moves != 1 {
					return fmt.Errorf("there were %v changes", moves)
				}
				return nil
			})
		})
	}
}

func TestALossyNodeTakesNothing(t *testing.T) {
	t.Parallel()
	n := standard(t, "a b c")
	ofA, ofB := n.exposeOn("a"), n.exposeOn("b")
	n.exposeOn("c")
	taken := n.metric("a", "berth_layer2_addresses_taken_total")
	_, err := n.nodes["a"].Link().Degrade(t.Context(), 60)
	n.Must(err)
	n.awaitTrouble("a", "LossyLink", "eth0")
	n.awaitOwner(firstChoice(ofA[0], "b", "c"), ofA)
	n.stays(steady, "b", ofB)
	if more := n.metric("a", "berth_layer2_addresses_taken_total") - taken; more != 0 {
		t.Errorf("a took %v addresses", more)
	}
}

func TestADeafNodeTakesNothing(t *testing.T) {
	t.Parallel()
	n := standard(t, "a b c")
	addrs := n.exposeOn("b")
	_, err := n.nodes["a"].Link().DropArriving(t.Context(), "")
	n.Must(err)
	n.awaitMetric("a", 2, "berth_layer2_peers", "status=dead")
	n.stays(steady, "b", addrs)
	if moves := n.moves("a"); moves != 0 {
		t.Errorf("a made %v changes", moves)
	}
}

// announcements returns those that a tap has seen, or sees within a period, for the addresses.
func (t tap) announcements(period time.Duration, addrs ...netip.Addr) []neighbor.Packet {
	return t.packets(period, func(p neighbor.Packet) bool {
		return p.Kind == neighbor.Announcement && slices.Contains(addrs, p.Target)
	})
}

func TestAnotherHostsAddressIsWithheld(t *testing.T) {
	t.Parallel()
	n := standard(t, "a b")
	printer, theirs := n.AddHost("printer"), n.pairFor("a")
	for _, addr := range theirs {
		n.Run(printer, "ip", "address", "add", netip.PrefixFrom(addr, addr.BitLen()).String(), "dev", "eth0")
	}
	n.answerForEverything(n.AddHost("gateway").Link())
	tap := n.tap(n.client.Link())
	n.expose(service{name: "web", addrs: theirs}, service{name: "other", addrs: n.pairFor("b")})
	for _, addr := range theirs {
		n.awaitTrouble("a", "ForeignHost", fmt.Sprintf("%s already answers for %s ", printer.Link().MAC, addr))
	}
	n.awaitStatuses("b")
	if got := tap.announcements(steady, theirs...); len(got) > 0 {
		t.Errorf("the printer's addresses are announced: %+v", got)
	}

	n.Must(printer.PowerOff())
	n.Eventually("both Services to have a holder", func() error {
		statuses, err := n.statuses()
		return errors.Join(err, labtest.Expect("the number of ServiceL2Status objects", len(statuses), 2))
	})
	for name := range n.nodes {
		n.awaitReport(name, "no trouble", func(r v1alpha1.SpeakerReport) bool { return r.TroubleCount == 0 })
	}
}

// answerForEverything makes a host answer ARP and NDP for all the pool's addresses, until the test ends.
func (n *net) answerForEverything(link *lab.Link) {
	conn, err := link.Listen()
	n.Must(err)
	context.AfterFunc(n.T.Context(), func() { conn.Close() })
	mac := neighbor.MAC(link.MAC)
	go func() {
		for buf := make([]byte, 2048); ; {
			size, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			p, err := neighbor.Parse(buf[:size])
			if err == nil && p.Kind == neighbor.Request && !p.Destination.IsUnicast() && n.LAN.HostOf(p.MAC[:]) != "gateway" && !isHost(n.LAN, p.Target) {
				_, _ = conn.WriteTo(p.Reply(mac, mac).Append(nil), from)
			}
		}
	}()
}

func isHost(s *lab.Segment, addr netip.Addr) bool {
	return addr.IsLinkLocalUnicast() || slices.ContainsFunc(append(s.Links(), s.APILink()), func(k *lab.Link) bool { return slices.Contains(k.Addrs(), addr) })
}

func TestOnlyTheNodeThatHasAnAddressServesIt(t *testing.T) {
	t.Parallel()
	n := standard(t, "a b c")
	addrs := n.pairFor("a")
	n.Run(n.nodes["c"].Host, "ip", "address", "add", netip.PrefixFrom(addrs[0], lab.LANv4.Bits()).String(), "dev", "eth0")
	n.awaitReport("c", "its second address", func(r v1alpha1.SpeakerReport) bool {
		return len(r.Links) > 0 && slices.Contains(r.Links[0].Addresses, addrs[0].String())
	})
	n.expose(service{name: "web", addrs: addrs})
	n.awaitOwner("c", addrs)
	n.Must(n.nodes["c"].PowerOff())
	n.awaitMetric("a", 1, "berth_layer2_peers", "status=dead")
	n.stays(steady, "", addrs)
}

func TestANodeWithoutAnAddressOnTheSegmentTakesOver(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Apply(advertisement("all", ""))
	n.addNodes("a b elsewhere", n.AddSegment("management", "192.0.2.0/24"))
	n.AddLink(n.nodes["a"].Host, n.LAN)
	n.AddLink(n.nodes["b"].Host, n.LAN, lab.NoIPv4, lab.NoIPv6)
	n.startSpeakers()
	addrs := n.pairFor("elsewhere")
	n.expose(service{name: "web", addrs: addrs})
	n.awaitOwner("a", addrs)
	n.Must(n.nodes["a"].PowerOff())
	n.Within(beforeGossip, "b to take over", n.owned(n.client.Link(), "b", addrs))
	n.awaitStatuses("b")
}

func TestAnnouncementsAreRefreshed(t *testing.T) {
	t.Parallel()
	n := standard(t, "a", "--gratuitous-arp-interval=1")
	tap := n.tap(n.client.Link())
	addrs, count := n.exposeOn("a"), 0
	// A claim makes five.
	n.Eventually("more announcements than a claim makes", func() error {
		if count += len(tap.announcements(window, addrs[1])); count < 8 {
			return fmt.Errorf("there were %d", count)
		}
		return nil
	})
}
