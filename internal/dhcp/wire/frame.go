package wire

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/net/bpf"

	"berthlb.io/berth/internal/datagram"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// EtherType is that of IPv4.
const EtherType = 0x0800

const (
	serverPort, clientPort = 67, 68

	// The length of an IPv4 header without options, and offsets in it (RFC 791).
	ipLen, ipTotal, ipFragment, ipProtocol = datagram.IPv4Len, 2, 6, 9
	// fragmented covers the flag "more fragments" and the offset.
	fragmented = 0x3fff
	// The length of a UDP header, and offsets in it (RFC 768).
	udpLen, udpDestination, udpTotal = datagram.UDPLen, 2, 4

	defaultTTL = 64
)

var everyone = netip.AddrFrom4([4]byte{255, 255, 255, 255})

// Filter returns a socket filter for IPv4 frames that passes whole datagrams to the ports of DHCP.
func Filter() []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: neighbor.HeaderLen + ipProtocol, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: datagram.ProtocolUDP, SkipTrue: 7},
		bpf.LoadAbsolute{Off: neighbor.HeaderLen + ipFragment, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: fragmented, SkipTrue: 5},
		bpf.LoadMemShift{Off: neighbor.HeaderLen},
		bpf.LoadIndirect{Off: neighbor.HeaderLen + udpDestination, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: serverPort, SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: clientPort, SkipTrue: 1},
		bpf.RetConstant{Val: math.MaxUint16},
		bpf.RetConstant{},
	}
}

// frame wraps a payload in UDP, IPv4 and Ethernet. An invalid address is sent as 0.0.0.0.
func frame(source, destination neighbor.MAC, from, to netip.AddrPort, payload []byte) []byte {
	packet := datagram.Header{From: from, To: to, TTL: defaultTTL}.Wrap(payload)
	return slices.Concat(destination[:], source[:], binary.BigEndian.AppendUint16(nil, EtherType), packet)
}

// unframe returns a frame's UDP payload and destination port. It does not check the UDP checksum,
// which a sender on the same machine, such as a virtual router, leaves to hardware that the frame never meets.
func unframe(b []byte) (payload []byte, port uint16, ok bool) {
	get := binary.BigEndian.Uint16
	if len(b) < neighbor.HeaderLen+ipLen || get(b[neighbor.HeaderLen-2:]) != EtherType {
		return nil, 0, false
	}
	ip := b[neighbor.HeaderLen:]
	header, total := int(ip[0]&0xf)*4, int(get(ip[ipTotal:]))
	if ip[0]>>4 != 4 || header < ipLen || total < header+udpLen || total > len(ip) ||
		ip[ipProtocol] != datagram.ProtocolUDP || get(ip[ipFragment:])&fragmented != 0 || datagram.Checksum(ip[:header]) != 0 {
		return nil, 0, false
	}
	udp := ip[header:total]
	length := int(get(udp[udpTotal:]))
	if length < udpLen || length > len(udp) {
		return nil, 0, false
	}
	return udp[udpLen:length], get(udp[udpDestination:]), true
}
