package rules

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

// This file has the words that the rules are written in.

// terms is a part of a rule. A match that fails ends the rule.
type terms []expr.Any

func rule(parts ...terms) terms { return slices.Concat(parts...) }

// field loads a value into the registers from reg on. It has size bytes.
type field struct {
	size uint32
	load func(reg uint32) terms
}

// The registers have four bytes each.
const (
	firstRegister = unix.NFT_REG32_00
	// spareRegister lies beyond any key or next hop.
	spareRegister = unix.NFT_REG32_08
	// lastRegister lies beyond an address in that one.
	lastRegister = unix.NFT_REG32_12
)

// load puts fields side by side, as the key of a map has them.
func load(reg uint32, fields ...field) (t terms, size uint32) {
	for _, f := range fields {
		t = append(t, f.load(reg+size/4)...)
		size += (f.size + 3) &^ 3
	}
	return t, size
}

func meta(key expr.MetaKey, size uint32) field {
	return field{size, func(reg uint32) terms { return terms{&expr.Meta{Key: key, Register: reg}} }}
}

func payload(base expr.PayloadBase, offset, size uint32) field {
	return field{size, func(reg uint32) terms {
		return terms{&expr.Payload{DestRegister: reg, Base: base, Offset: offset, Len: size}}
	}}
}

func conntrack(key expr.CtKey) field {
	return field{4, func(reg uint32) terms { return terms{&expr.Ct{Key: key, Register: reg}} }}
}

var (
	link       = meta(expr.MetaKeyIIF, 4)
	outLink    = meta(expr.MetaKeyOIF, 4)
	packetType = meta(expr.MetaKeyPKTTYPE, 1)
	protocol   = meta(expr.MetaKeyL4PROTO, 1)
	// chosen carries a table or a node from one rule to the next. It is the packet's priority, which no
	// rule of kube-proxy or a CNI reads. Jumps in place of it would make the kernel check every bucket at every change.
	chosen = meta(expr.MetaKeyPRIORITY, 4)

	sourcePort      = payload(expr.PayloadBaseTransportHeader, 0, 2)
	destinationPort = payload(expr.PayloadBaseTransportHeader, 2, 2)
	icmpType        = payload(expr.PayloadBaseTransportHeader, 0, 1)
	icmpCode        = payload(expr.PayloadBaseTransportHeader, 1, 1)
	tcpFlags        = payload(expr.PayloadBaseTransportHeader, 13, 1)
	sctpTag         = payload(expr.PayloadBaseTransportHeader, 4, 4)

	// These are by iprange.Family.
	source      = [2]field{payload(expr.PayloadBaseNetworkHeader, 12, 4), payload(expr.PayloadBaseNetworkHeader, 8, 16)}
	destination = [2]field{payload(expr.PayloadBaseNetworkHeader, 16, 4), payload(expr.PayloadBaseNetworkHeader, 24, 16)}
	ttl         = [2]field{payload(expr.PayloadBaseNetworkHeader, 8, 1), payload(expr.PayloadBaseNetworkHeader, 7, 1)}
)

// hashSeed must be the same on every node, and in every release.
const hashSeed = 0x62657274

// bucketOf hashes fields into a bucket.
func bucketOf(fields ...field) field { return hashOf(steering.Buckets, fields...) }

func hashOf(modulus uint32, fields ...field) field {
	return field{4, func(reg uint32) terms {
		t, size := load(reg+1, fields...)
		return append(t, &expr.Hash{SourceRegister: reg + 1, DestRegister: reg, Length: size, Modulus: modulus, Seed: hashSeed})
	}}
}

// masked returns the field with only some of its bits.
func (f field) masked(mask ...byte) field {
	return field{f.size, func(reg uint32) terms {
		return append(f.load(reg), &expr.Bitwise{SourceRegister: reg, DestRegister: reg, Len: f.size, Mask: mask, Xor: make([]byte, f.size)})
	}}
}

func (f field) compare(op expr.CmpOp, value ...byte) terms {
	return append(f.load(firstRegister), &expr.Cmp{Op: op, Register: firstRegister, Data: value})
}

func (f field) is(value ...byte) terms { return f.compare(expr.CmpOpEq, value...) }

// bits is masked for a field in the host's byte order.
func (f field) bits(mask uint32) field { return f.masked(native(mask)...) }

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

// has matches if a field in the host's byte order has a bit.
func (f field) has(bit uint32) terms { return f.bits(bit).compare(expr.CmpOpNeq, native(0)...) }

// with loads such a field into the first register, with the bits of a mask replaced.
func (f field) with(mask, value uint32) terms {
	return append(f.load(firstRegister), &expr.Bitwise{SourceRegister: firstRegister, DestRegister: firstRegister, Len: 4, Mask: native(^mask), Xor: native(value)})
}

func isProtocol(p steering.Protocol) terms { return protocol.is(byte(p)) }

// These are ICMP's numbers, by iprange.Family (RFC 792; RFC 4443; RFC 4861, section 4.5).
var (
	echoRequest     = [2]byte{8, 128}
	unreachable     = [2]byte{3, 1}
	portUnreachable = [2]byte{3, 4} // a code
	redirect        = [2]byte{5, 137}
)

func isICMP(f iprange.Family, kind [2]byte) terms {
	return rule(isProtocol(steering.ICMP[f]), icmpType.is(kind[f]))
}

// refusePort answers that nothing listens on a port.
func refusePort(f iprange.Family) terms {
	return terms{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: portUnreachable[f]}}
}

func lookUp(reg uint32, lookup *expr.Lookup, key ...field) terms {
	t, _ := load(reg, key...)
	lookup.SourceRegister = reg
	return append(t, lookup)
}

func in(m steering.Map, key ...field) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: layouts[m].name}, key...)
}

func notIn(m steering.Map, key ...field) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: layouts[m].name, Invert: true}, key...)
}

// running matches while a timer runs, and expired otherwise.
func running(timer string) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: timer}, packetType)
}

func expired(timer string) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: timer, Invert: true}, packetType)
}

// noted matches if a set that the rules fill has the key, and unnoted otherwise.
func noted(set string, key field) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: set}, key)
}

func unnoted(set string, key field) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: set, Invert: true}, key)
}

// note adds the key to such a set, for that set's time.
func note(set string, key field) terms {
	return append(key.load(firstRegister), &expr.Dynset{SrcRegKey: firstRegister, SetName: set, Operation: unix.NFT_DYNSET_OP_ADD})
}

// valueAt matches if a map has the key, and leaves the value in a register.
func valueAt(reg uint32, m steering.Map, key ...field) terms {
	return lookUp(reg, &expr.Lookup{SetName: layouts[m].name, DestRegister: reg, IsDestRegSet: true}, key...)
}

// valueIn is valueAt for the first register.
func valueIn(m steering.Map, key ...field) terms { return valueAt(firstRegister, m, key...) }

// jumpBy jumps to the chain that a map has for the key, if it has one.
func jumpBy(m steering.Map, key ...field) terms {
	return lookUp(firstRegister, &expr.Lookup{SetName: layouts[m].name, DestRegister: unix.NFT_REG_VERDICT, IsDestRegSet: true}, key...)
}

// choose is valueIn, and puts the value into chosen.
func choose(m steering.Map, key ...field) terms {
	return append(valueIn(m, key...), &expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: firstRegister})
}

func setTTL(f iprange.Family, value byte) terms {
	if f == iprange.IPv6 {
		return terms{
			&expr.Immediate{Register: spareRegister, Data: []byte{value}},
			&expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: spareRegister, Base: expr.PayloadBaseNetworkHeader, Offset: 7, Len: 1},
		}
	}
	// The checksum goes by pairs of bytes, so the protocol is written back with it.
	return terms{
		&expr.Payload{DestRegister: spareRegister, Base: expr.PayloadBaseNetworkHeader, Offset: 8, Len: 2},
		&expr.Bitwise{SourceRegister: spareRegister, DestRegister: spareRegister, Len: 2, Mask: []byte{0, 0xff}, Xor: []byte{value, 0}},
		&expr.Payload{
			OperationType: expr.PayloadWrite, SourceRegister: spareRegister, Base: expr.PayloadBaseNetworkHeader, Offset: 8, Len: 2,
			CsumType: expr.CsumTypeInet, CsumOffset: 10,
		},
	}
}

// sendCopy sends a copy by the packet's own link, to the next hop in the first register. That takes one off the copy's TTL.
var sendCopy = append(link.load(spareRegister), &expr.Dup{RegAddr: firstRegister, RegDev: spareRegister, IsRegDevSet: true})

var (
	accept = terms{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop   = terms{&expr.Verdict{Kind: expr.VerdictDrop}}
	reset  = terms{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}
	count  = terms{&expr.Counter{}}
)

func goTo(chain string) terms { return terms{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }
func jump(chain string) terms { return terms{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }
