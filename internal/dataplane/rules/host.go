package rules

import (
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// This file has the rules that answer for an address, and that make it a Pod's source.

var natFamily = [2]uint32{iprange.IPv4: unix.NFPROTO_IPV4, iprange.IPv6: unix.NFPROTO_IPV6}

// quotedDestination is that of the packet which an ICMP error quotes. An IPv6 redirect has its own at another place.
var (
	quotedDestination     = [2]field{payload(expr.PayloadBaseTransportHeader, 8+16, 4), payload(expr.PayloadBaseTransportHeader, 8+24, 16)}
	redirectedDestination = [2]field{quotedDestination[iprange.IPv4], payload(expr.PayloadBaseTransportHeader, 24, 16)}
)

// isOwn matches if the kernel has the destination as its own, as under IPVS. The kernel then answers by itself.
var isOwn = field{4, func(reg uint32) terms {
	return terms{&expr.Fib{Register: reg, FlagDADDR: true, ResultADDRTYPE: true}}
}}.is(native(unix.RTN_LOCAL)...)

func hostChains(f iprange.Family) []chain {
	// The packet is for one of the addresses, and has come from the network. Or it is from this node or its Pods, and
	// no other host has the address.
	forUs := func(what terms, next string) []terms {
		return []terms{
			rule(in(steering.Hosted, destination[f]), what, in(steering.Links, link), running(relayLeaseSet), goTo(next)),
			rule(in(steering.Held, destination[f]), what, running(relayLeaseSet), goTo(next)),
		}
	}
	return []chain{
		// A chain of type nat sees only the first packet of a flow, and only if kube-proxy has not translated it.
		{"first_in", append(forUs(isICMP(f, echoRequest), "ping"), toNeighbor(f), rule(toOutside(f), jumpBy(steering.PodPath, source[f])))},
		{"first_out", []terms{rule(in(steering.Held, destination[f]), isICMP(f, echoRequest), running(relayLeaseSet), goTo("ping"))}},
		// A redirect would take the address of the packet's link, and that link may have none.
		{"ping", []terms{
			rule(isOwn, accept),
			rule(in(steering.Announced, destination[f]), valueIn(steering.PingTarget, protocol),
				terms{&expr.NAT{Type: expr.NATTypeDestNAT, Family: natFamily[f], RegAddrMin: firstRegister}}),
		}},
		{"unserved", append(forUs(nil, "refuse"), rule(in(steering.StrictLinks, link), goTo("turn_back")))},
		{"refuse", []terms{
			rule(isOwn, accept),
			// kube-proxy has no rule for it yet, or a CNI will hand it to a proxy.
			rule(in(steering.OpenPorts, destination[f], protocol, destinationPort), accept),
			rule(conntrack(expr.CtKeySTATE).has(invalid), drop),
			rule(isProtocol(steering.TCP), tcpFlags.masked(rst).is(0), reset),
			rule(isProtocol(steering.UDP), refusePort(f)),
			rule(isProtocol(steering.SCTP), refusePort(f)),
			drop,
		}},
		{"egress", []terms{toNeighbor(f), rule(
			conntrack(expr.CtKeySTATUS).bits(dnat).is(native(0)...), toOutside(f), running(relayLeaseSet),
			valueAt(firstRegister, steering.PodSource, source[f]),
			valueAt(spareRegister, steering.PodFirstPort, source[f]),
			valueAt(lastRegister, steering.PodLastPort, source[f]),
			terms{&expr.NAT{Type: expr.NATTypeSourceNAT, Family: natFamily[f], RegAddrMin: firstRegister, RegProtoMin: spareRegister, RegProtoMax: lastRegister, Specified: true}},
		)}},
	}
}

// toNeighbor leaves a Pod's packet alone if it is for another of the node's subnets. The Pod's gateway would not lead there.
func toNeighbor(f iprange.Family) terms {
	return rule(valueIn(steering.PodSource, source[f]), choose(steering.Subnets, destination[f]), in(steering.PodBypass, source[f], chosen), accept)
}

// toOutside matches a packet that is for no Pod, node or Service's address.
func toOutside(f iprange.Family) terms {
	return rule(notIn(steering.Inside, destination[f]), notIn(steering.InsideRanges, destination[f]), notIn(steering.Hosted, destination[f]))
}

// noReturn drops a packet that would go back to the network, because kube-proxy has no rule for it yet. If it went
// on, its entry would be confirmed without DNAT, and no retransmission would get any either.
func noReturn(f iprange.Family) terms {
	return rule(in(steering.Hosted, destination[f]), in(steering.Links, link), in(steering.Links, outLink), running(relayLeaseSet), drop)
}

// ownICMP is for the ICMP that this node sends about a packet for an address.
func ownICMP(f iprange.Family) []terms {
	return []terms{
		// The kernel sends a redirect before noReturn sees the packet.
		rule(isICMP(f, redirect), in(steering.Hosted, redirectedDestination[f]), running(relayLeaseSet), drop),
		// The refusal comes from the address itself. The node's own may be a private one.
		rule(isICMP(f, unreachable), icmpCode.is(portUnreachable[f]), in(steering.Hosted, quotedDestination[f]), running(relayLeaseSet), quotedAsSource(f)),
	}
}

// quotedAsSource makes the destination that an ICMP error quotes its source.
func quotedAsSource(f iprange.Family) terms {
	// A checksum's offset of 0 means none.
	write := func(reg uint32, base expr.PayloadBase, offset, checksum uint32) terms {
		w := &expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: reg, Base: base, Offset: offset, Len: source[f].size}
		if checksum != 0 {
			w.CsumType, w.CsumOffset = expr.CsumTypeInet, checksum
		}
		return terms{w}
	}
	if f == iprange.IPv4 {
		return rule(quotedDestination[f].load(firstRegister), write(firstRegister, expr.PayloadBaseNetworkHeader, 12, 10))
	}
	// ICMPv6's checksum covers the source, and the library cannot ask the kernel to update it for that. Writing the
	// new source over the old one inside the message changes the checksum in the same way.
	return rule(quotedDestination[f].load(firstRegister), source[f].load(spareRegister),
		write(spareRegister, expr.PayloadBaseTransportHeader, 8+24, 0),
		write(firstRegister, expr.PayloadBaseTransportHeader, 8+24, 2),
		write(firstRegister, expr.PayloadBaseNetworkHeader, 8, 0))
}
