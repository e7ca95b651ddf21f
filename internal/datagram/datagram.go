// Package datagram builds UDP packets with their IP headers, for packet sockets.
package datagram

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
)

// The lengths of the headers, without options, and UDP's protocol number.
const (
	IPv4Len     = 20
	IPv6Len     = 40
	UDPLen      = 8
	ProtocolUDP = 17
)

// Header is what a sender chooses. Both addresses are of one IP family. An invalid one is sent as 0.0.0.0.
type Header struct {
	From, To          netip.AddrPort
	TrafficClass, TTL uint8
}

// Wrap returns the IP packet that carries a payload (RFC 768, RFC 791 and RFC 8200).
func (h Header) Wrap(payload []byte) []byte {
	put, unspecified := binary.BigEndian.PutUint16, netip.IPv4Unspecified()
	addrs := slices.Concat(cmp.Or(h.From.Addr(), unspecified).AsSlice(), cmp.Or(h.To.Addr(), unspecified).AsSlice())
	udp := slices.Concat(make([]byte, UDPLen), payload)
	put(udp, h.From.Port())
	put(udp[2:], h.To.Port())
	put(udp[4:], uint16(len(udp)))
	length := udp[4:6]
	sum := Checksum(slices.Concat(addrs, []byte{0, ProtocolUDP}, length, udp))
	if sum == 0 {
		sum = math.MaxUint16 // Zero would mean that there is none.
	}
	put(udp[6:], sum)

	if h.To.Addr().Is6() {
		return slices.Concat([]byte{6<<4 | h.TrafficClass>>4, h.TrafficClass << 4, 0, 0}, length, []byte{ProtocolUDP, h.TTL}, addrs, udp)
	}
	ip := slices.Concat([]byte{4<<4 | IPv4Len/4, h.TrafficClass, 0, 0, 0, 0, 0, 0, h.TTL, ProtocolUDP, 0, 0}, addrs)
	put(ip[2:], uint16(IPv4Len+len(udp)))
	put(ip[10:], Checksum(ip))
	return append(ip, udp...)
}

// Checksum is that of RFC 1071. It is zero for bytes that hold their own.
func Checksum(b []byte) uint16 {
	var sum uint32
	for i, octet := range b {
		sum += uint32(octet) << (8 * (1 - i%2))
	}
	for sum > math.MaxUint16 {
		sum = sum>>16 + sum&math.MaxUint16
	}
	return ^uint16(sum)
}
