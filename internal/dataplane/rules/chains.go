package rules

import (
	"encoding/binary"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// A packet's TTL carries its step. Steering never raises it, so a routing loop still ends. A packet
// that comes with any other TTL below these, as a traceroute's does, is not steered.
const ttlFirst, ttlSecond, ttlSearch, ttlSweep = 32, 30, 28, 26

// Step names a count of packets. It is also the name of the chain that counts them.
type Step string

// The steps of package steering, and the end of the last one.
const (
	First  Step = "first"
	Second Step = "second"
	Search Step = "search"
	Sweep  Step = "sweep"
	Reset  Step = "reset"
)

// hook is where the kernel calls a chain.
type hook struct {
	kind     nftables.ChainType
	at       *nftables.ChainHook
	priority nftables.ChainPriority
}

// Connection tracking has the priority -200, mangling -150, kube-proxy's DNAT -100, and masquerading 100.
var hooks = map[string]hook{
	"route_in":  {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, -180},
	"steer":     {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, -175},
	"first_in":  {nftables.ChainTypeNAT, nftables.ChainHookPrerouting, -90},
	"unserved":  {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, -80},
	"guard":     {nftables.ChainTypeFilter, nftables.ChainHookForward, -160},
	"route_out": {nftables.ChainTypeRoute, nftables.ChainHookOutput, -140},
	"first_out": {nftables.ChainTypeNAT, nftables.ChainHookOutput, -90},
	"egress":    {nftables.ChainTypeNAT, nftables.ChainHookPostrouting, 90},
}

// Bits of a TCP header's flags, and of the state and the status in connection tracking.
const (
	fin, syn, rst, ack = 0x01, 0x02, 0x04, 0x10
	invalid, untracked = 1 << 0, 1 << 6
	confirmed          = 1 << 3
	snat, dnat         = 1 << 4, 1 << 5
)

type chain struct {
	name  string
	rules []terms
}

// steeringChains returns the steering rules of one family. Loose says that connection tracking picks up a TCP connection in
// mid-stream, as it does by default.
func steeringChains(f iprange.Family, loose bool) []chain {
	step := func(s Step, value byte) chain {
		return chain{string(s), []terms{rule(valueIn(steering.NextHops, link, chosen), setTTL(f, value+1), count, sendCopy, drop)}}
	}
	buckets := func(name string, bucket field) chain {
		return chain{name, []terms{
			rule(choose(steering.Ask, chosen, bucket), goTo("ask")),
			rule(choose(steering.Open, chosen, bucket), goTo("open")),
			rule(choose(steering.Pass, chosen, bucket), goTo(string(Second))),
		}}
	}
	return []chain{
		{"steer", entryRules(f)},
		{"unread", unreadRules(f)},
		{"unknown", append(ownInvalid(loose), unknownRules(f)...)},
		// The port has been removed, or no node takes its new connections. Open ones go on, as they do without steering.
		{"other_port", append(ownInvalid(loose), jump("keep_new"), goTo("sweep_only"))},
		{"reply", replyRules(f, loose)},
		buckets("by_flow", bucketOf(source[f], destination[f], sourcePort)),
		buckets("by_client", bucketOf(source[f], destination[f])),
		// A packet that has come as to the first node does so only once, even if this node thinks another is first.
		{"ask", []terms{rule(ttl[f].is(ttlFirst), goTo(string(Second))), goTo(string(First))}},
		{"open", []terms{jump("keep_new"), goTo(string(Second))}},
		{"keep_new", []terms{
			rule(isProtocol(steering.TCP), tcpFlags.masked(syn|ack|rst).is(syn), accept),
			rule(isProtocol(steering.UDP), accept),
			rule(isProtocol(steering.SCTP), sctpTag.is(0, 0, 0, 0), accept), // Only an INIT has no tag (RFC 9260, section 8.5.1).
		}},
		{"start_search", []terms{rule(choose(steering.SearchStart, chosen), goTo(string(Search))), goTo("start_sweep")}},
		{"in_search", []terms{rule(choose(steering.SearchNext, chosen), goTo(string(Search))), goTo("start_sweep")}},
		{"start_sweep", []terms{rule(choose(steering.SweepStart, link), goTo(string(Sweep))), goTo(string(Reset))}},
		{"in_sweep", []terms{rule(choose(steering.SweepNext, link), goTo(string(Sweep))), goTo(string(Reset))}},
		{"sweep_only", []terms{
			rule(ttl[f].is(ttlSweep), goTo("in_sweep")),
			rule(ttl[f].compare(expr.CmpOpGt, ttlSweep), goTo("start_sweep")),
			drop,
		}},
		step(First, ttlFirst), step(Second, ttlSecond), step(Search, ttlSearch), step(Sweep, ttlSweep),
		{string(Reset), resetRules(f, loose)},
	}
}

func entryRules(f iprange.Family) []terms {
	rules := []terms{
		// An entry is confirmed once this node has kept a packet of the flow.
		rule(conntrack(expr.CtKeySTATUS).has(confirmed), accept),
		rule(notIn(steering.Addresses, link, destination[f]), jump("unread")),
		rule(expired(relayLeaseSet), accept),
		rule(ttl[f].compare(expr.CmpOpGt, ttlFirst), expired(leaseSet), accept),
		// No node could tell its own flows among those that another program keeps out of connection tracking.
		rule(conntrack(expr.CtKeySTATE).has(untracked), accept),
		rule(choose(steering.Ports, link, destination[f], protocol, destinationPort), goTo("unknown")),
		rule(in(steering.Senders, link, destination[f]), notIn(steering.OpenPorts, destination[f], protocol, destinationPort), goTo("reply")),
		rule(isProtocol(steering.TCP), goTo("other_port")),
	}
	// An ICMP error has no port of its own. Connection tracking knows it on the node of the connection that it quotes.
	if f == iprange.IPv6 {
		const lastError = 127 // RFC 4443, section 2.1
		return append(rules, rule(isProtocol(unix.IPPROTO_ICMPV6), icmpType.compare(expr.CmpOpLte, lastError), goTo("sweep_only")))
	}
	const timeExceeded = 11
	return append(rules,
		rule(isICMP(f, unreachable), goTo("sweep_only")),
		rule(isProtocol(unix.IPPROTO_ICMP), icmpType.is(timeExceeded), goTo("sweep_only")))
}

// unreadRules lets steering go on only for a packet that another node has steered here, for a Service
// that this node has not read yet. Keeping that packet would reset another node's connection.
func unreadRules(f iprange.Family) []terms {
	isNot := func(step byte) terms { return ttl[f].compare(expr.CmpOpNeq, step) }
	return []terms{
		rule(isNot(ttlFirst), isNot(ttlSecond), isNot(ttlSearch), isNot(ttlSweep), accept),
		rule(notIn(steering.Links, link), accept),
		rule(notIn(steering.Pooled, destination[f]), accept),
		rule(in(steering.Own, destination[f]), accept),
	}
}

// replyRules is for what may be a reply to a Pod on another node. Its port shows the node. If the slices have
// changed since the connection began, or if it has no port, a sweep finds the node.
func replyRules(f iprange.Family, loose bool) []terms {
	slice := destinationPort.masked(binary.BigEndian.AppendUint16(nil, 1<<16-steering.SliceSize)...)
	return append(ownInvalid(loose),
		rule(isICMP(f, echoRequest), accept),
		rule(isProtocol(steering.TCP), tcpFlags.masked(syn|ack|rst).is(syn), accept),
		rule(ttl[f].compare(expr.CmpOpGt, ttlFirst), protocol.compare(expr.CmpOpNeq, byte(steering.ICMP[f])),
			choose(steering.Slices, link, destination[f], slice), goTo(string(First))),
		goTo("sweep_only"))
}

// ownInvalid keeps this node's own packets that lie outside their window, so that they cause no reset.
// With loose, another node's data would look new here, and not invalid. Its SYN-ACK, FIN or RST would look invalid.
func ownInvalid(loose bool) []terms {
	if !loose {
		return nil
	}
	return []terms{rule(conntrack(expr.CtKeySTATE).has(invalid), isProtocol(steering.TCP), tcpFlags.masked(syn|fin|rst).is(0), accept)}
}

// unknownRules is for a packet to a steered port, whose flow this node does not know.
func unknownRules(f iprange.Family) []terms {
	late := ttl[f].compare(expr.CmpOpLt, ttlFirst)
	return []terms{
		rule(late, jump("keep_new")),
		rule(ttl[f].is(ttlSecond), goTo("start_search")),
		rule(ttl[f].is(ttlSearch), goTo("in_search")),
		rule(ttl[f].is(ttlSweep), goTo("in_sweep")),
		// A node without rules has sent it back. Keeping it would reset another node's connection.
		rule(late, drop),
		rule(in(steering.ByClient, chosen), goTo("by_client")),
		goTo("by_flow"),
	}
}

// resetRules is for a packet that no node knows. Without loose, it may be a live connection's stray packet.
//
// One such packet proves nothing: after a partition, it may come before this node has found the others
// again. So a connection is reset only if its client still sends when that time has passed.
func resetRules(f iprange.Family, loose bool) []terms {
	flow := hashOf(strayHashes, source[f], destination[f], sourcePort)
	rules := []terms{
		rule(isProtocol(steering.TCP), unnoted(straySet, flow), note(sparedSet, flow), note(straySet, flow), drop),
		rule(isProtocol(steering.TCP), noted(sparedSet, flow), drop),
		rule(running(quietSet), drop),
		rule(isProtocol(steering.UDP), refusePort(f)),
	}
	if loose {
		rules = append(rules, rule(isProtocol(steering.TCP), tcpFlags.masked(rst).is(0), count, reset))
	}
	return append(rules, drop)
}
