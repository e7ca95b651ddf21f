package rules

import (
	"fmt"

	"github.com/google/nftables/expr"

	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// This file has the rules that mark packets for a gateway's routing table. A connection gets its path's mark when a
// packet comes in by the path's link, or when a Pod opens it. Packets that come in are marked too, for the check of their reverse path.

var (
	packetMark     = meta(expr.MetaKeyMARK, 4)
	connectionMark = conntrack(expr.CtKeyMARK)
	direction      = field{1, conntrack(expr.CtKeyDIRECTION).load}
)

// The directions of a connection.
const original, reply = 0, 1

func markPacket(mask, value uint32) terms {
	return append(packetMark.with(mask, value), &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: firstRegister})
}

func markConnection(mask, value uint32) terms {
	return append(connectionMark.with(mask, value), &expr.Ct{Key: expr.CtKeyMARK, SourceRegister: true, Register: firstRegister})
}

// routedByLink is zero unless the node's route to one of the packet's addresses goes by the link that it has come in by.
func routedByLink(lookup expr.Fib) field {
	return field{4, func(reg uint32) terms {
		lookup.Register, lookup.FlagIIF, lookup.ResultOIF = reg, true, true
		return terms{&lookup}
	}}
}

func pathChain(number steering.ID) string { return fmt.Sprint("path_", number) }

func pathChains(f iprange.Family, marks host.Marks) []chain {
	hasPath, translated := connectionMark.has(marks.Flag()), conntrack(expr.CtKeySTATUS).bits(snat|dnat)
	chains := []chain{
		{"route_in", []terms{jumpBy(steering.Arrivals, link, destination[f]), rule(hasPath, goTo("on_path"))}},
		// A reset for a packet that connection tracking found invalid belongs to no connection.
		{"route_out", append(ownICMP(f), rule(hasPath, goTo("on_path")), rule(conntrack(expr.CtKeySTATE).has(invalid), jumpBy(steering.Sources, source[f])))},
		// Only a Pod's own connections have SNAT and no DNAT. Those get no reply until they find their path, so its number is looked up each time.
		{"on_path", []terms{
			rule(translated.is(native(snat)...), direction.is(original), jumpBy(steering.PodPath, source[f])),
			rule(translated.compare(expr.CmpOpNeq, native(snat)...), direction.is(reply), goTo("leave")),
		}},
		{"leave", []terms{
			jumpBy(steering.Paths, connectionMark.bits(marks.Numbers())),
			rule(in(steering.PathLinks, link, packetMark.bits(marks.Numbers())), markPacket(marks.Flag(), marks.Flag())),
		}},
		// kube-proxy has chosen a Pod behind the link that the request has come in by, and the node's own route to the client is elsewhere.
		{"turn_back", []terms{rule(hasPath, packetMark.has(marks.Numbers()), direction.is(original), conntrack(expr.CtKeySTATUS).has(dnat),
			routedByLink(expr.Fib{FlagDADDR: true}).compare(expr.CmpOpNeq, native(0)...), routedByLink(expr.Fib{FlagSADDR: true}).is(native(0)...),
			markPacket(uint32(marks), marks.Flag()))}},
		// The route has been chosen. A tunnel to another node would route its own packet by the mark too.
		{"guard", []terms{rule(hasPath, packetMark.has(uint32(marks)), running(relayLeaseSet), markPacket(uint32(marks), 0)), noReturn(f)}},
	}
	for number := steering.ID(1); number <= marks.Paths(); number++ {
		chains = append(chains, chain{pathChain(number), []terms{
			rule(running(relayLeaseSet), markPacket(uint32(marks), marks.Of(number)), markConnection(uint32(marks), marks.Flag()|marks.Of(number))),
		}})
	}
	return chains
}
