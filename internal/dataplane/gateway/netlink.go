package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/layer2/neighbor"
)

const (
	// RouteProtocol marks Berth's routes and rules. No routing daemon is known to use this number.
	RouteProtocol = 177
	// TableCount is how many routing tables are Berth's, from Settings.FirstTable on.
	TableCount = host.MaxPaths + 1
)

// The rules come after the table of local addresses, which Cilium moves to 100, and before those of VRFs and VPNs.
const podPriority, clientPriority, skipPriority, lookupPriority, endPriority = 174, 175, 176, 177, 178

// The metric of a table's default route tells the next speaker what else to take away with it.
const (
	ownsSetting = 1 << iota
	ownsNeighbor
	// baseMetric is what IPv6 takes for none.
	baseMetric = 1024
)

var netlinkFamily = [2]int{iprange.IPv4: netlink.FAMILY_V4, iprange.IPv6: netlink.FAMILY_V6}

// route goes straight to the link unless it has via.
type route struct {
	table  uint32
	link   steering.LinkIndex
	to     netip.Prefix
	via    netip.Addr
	metric int
}

func (r route) String() string { return fmt.Sprintf("the route to %s in table %d", r.to, r.table) }

func prefixOf(n *net.IPNet) netip.Prefix {
	addr, _ := netip.AddrFromSlice(n.IP)
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), bits)
}

func routeOf(r netlink.Route) route {
	via, _ := netip.AddrFromSlice(r.Gw)
	return route{uint32(r.Table), steering.LinkIndex(r.LinkIndex), prefixOf(r.Dst), via.Unmap(), r.Priority - baseMetric}
}

func (r route) netlink() *netlink.Route {
	n := &netlink.Route{
		Table: int(r.table), LinkIndex: int(r.link), Protocol: RouteProtocol, Priority: baseMetric + r.metric, Scope: netlink.SCOPE_LINK,
		Dst: &net.IPNet{IP: r.to.Addr().AsSlice(), Mask: net.CIDRMask(r.to.Bits(), r.to.Addr().BitLen())},
	}
	if r.via.IsValid() {
		n.Gw, n.Scope, n.Flags = r.via.AsSlice(), netlink.SCOPE_UNIVERSE, unix.RTNH_F_ONLINK
	}
	return n
}

func (r route) add() error    { return netlink.RouteAdd(r.netlink()) }
func (r route) remove() error { return netlink.RouteDel(r.netlink()) }

// onLinkRoute returns the prefix of the node's own route to a gateway, if that goes straight to its link.
func onLinkRoute(at place) []netip.Prefix {
	routes, _ := netlink.RouteGetWithOptions(at.addr.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true}) // fails if there is no route
	if len(routes) == 1 && routes[0].LinkIndex == int(at.link) && routes[0].Gw == nil && routes[0].Via == nil && routes[0].Dst != nil {
		return []netip.Prefix{prefixOf(routes[0].Dst)}
	}
	return nil
}

// rule is a rule of policy routing. Its priority says what it does. Each but the first has one of Berth's tables, by which it is recognised.
type rule struct {
	family            iprange.Family
	priority          int
	table, mark, mask uint32
	from              string
}

func (r rule) String() string { return fmt.Sprintf("the rule %d for table %d", r.priority, r.table) }

// listRules returns none after an error. Adding a rule then reports it.
func listRules(f iprange.Family) []netlink.Rule {
	rules, _ := netlink.RuleList(netlinkFamily[f])
	return rules
}

func ruleOf(f iprange.Family, n netlink.Rule) rule {
	r := rule{family: f, priority: n.Priority, table: uint32(n.Table), mark: n.Mark, from: n.IifName}
	if n.Mask != nil && n.Priority != endPriority {
		r.mask = *n.Mask
	}
	return r
}

func (r rule) netlink() *netlink.Rule {
	n := netlink.NewRule()
	n.Family, n.Priority, n.Table, n.Protocol, n.IifName = netlinkFamily[r.family], r.priority, int(r.table), RouteProtocol, r.from
	switch r.priority {
	case endPriority:
		n.Type, n.Mark = unix.FR_ACT_NOP, r.mark
		return n
	case podPriority:
		n.SuppressPrefixlen = 0
	case skipPriority:
		n.Goto = endPriority
	}
	n.Mark, n.Mask = r.mark, &r.mask
	return n
}

func (r rule) add() error    { return netlink.RuleAdd(r.netlink()) }
func (r rule) remove() error { return netlink.RuleDel(r.netlink()) }

// neighborEntry is a gateway's MAC. Until that is known, the kernel keeps what the last speaker gave it.
type neighborEntry struct {
	place
	mac neighbor.MAC
}

func (e neighborEntry) String() string { return "the neighbour entry of " + e.addr.String() }

func (e neighborEntry) add() error {
	if !e.mac.IsUnicast() {
		return nil
	}
	return netlink.NeighSet(&netlink.Neigh{LinkIndex: int(e.link), IP: e.addr.AsSlice(), HardwareAddr: e.mac[:], State: netlink.NUD_PERMANENT})
}

func (e neighborEntry) remove() error {
	return netlink.NeighDel(&netlink.Neigh{LinkIndex: int(e.link), IP: e.addr.AsSlice()})
}

// unresolved returns the IPv4 hosts of a link that the kernel is asking for.
func unresolved(link steering.LinkIndex) (hosts []netip.Addr) {
	entries, _ := netlink.NeighList(int(link), netlink.FAMILY_V4) // The next call may do better.
	for _, e := range entries {
		if addr, ok := netip.AddrFromSlice(e.IP); ok && e.State&(netlink.NUD_INCOMPLETE|netlink.NUD_PROBE) != 0 {
			hosts = append(hosts, addr.Unmap())
		}
	}
	return hosts
}

// linkSetting returns an IPv4 setting of a link, or "" if the link has gone.
func linkSetting(link, name string) string {
	value, _ := os.ReadFile("/proc/sys/net/ipv4/conf/" + link + "/" + name)
	return strings.TrimSpace(string(value))
}

// filtersStrictly reports whether rp_filter is 1 on a link. The kernel takes the higher of its own value and that for all.
func filtersStrictly(link string) bool {
	return max(linkSetting(link, "rp_filter"), linkSetting("all", "rp_filter")) == "1"
}

// validMark is the setting src_valid_mark of a link. With it, the check of a packet's reverse path heeds the packet's mark.
type validMark struct{ link steering.LinkIndex }

func (validMark) String() string { return "the setting src_valid_mark" }

func (v validMark) off() bool {
	link, err := netlink.LinkByIndex(int(v.link))
	return err == nil && linkSetting(link.Attrs().Name, "src_valid_mark") == "0"
}

func (v validMark) add() error {
	if !v.off() {
		return nil
	}
	return v.set(1)
}

func (v validMark) remove() error { return v.set(0) }

// set goes by netlink, because a container cannot write to /proc/sys.
func (v validMark) set(value uint32) error {
	const inetConf, srcValidMark = 1, 24 // IFLA_INET_CONF in linux/if_link.h, and IPV4_DEVCONF_SRC_VMARK in linux/ip.h
	request, link := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK), nl.NewIfInfomsg(unix.AF_UNSPEC)
	link.Index = int32(v.link)
	request.AddData(link)
	spec := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	spec.AddRtAttr(unix.AF_INET, nil).AddRtAttr(inetConf, nil).AddRtAttr(srcValidMark, nl.Uint32Attr(value))
	request.AddData(spec)
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}
