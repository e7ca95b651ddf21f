package conntrack

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// encode returns the attributes of an assured UDP entry, as the kernel sends them.
func encode(to netip.AddrPort) []byte {
	kind := nl.CTA_IP_V6_DST
	if to.Addr().Is4() {
		kind = nl.CTA_IP_V4_DST
	}
	tuple := nl.NewRtAttr(nl.CTA_TUPLE_ORIG|unix.NLA_F_NESTED, nil)
	tuple.AddRtAttr(nl.CTA_TUPLE_IP|unix.NLA_F_NESTED, nil).AddRtAttr(kind, to.Addr().AsSlice())
	tuple.AddRtAttr(nl.CTA_TUPLE_PROTO|unix.NLA_F_NESTED, nil).AddRtAttr(nl.CTA_PROTO_DST_PORT, binary.BigEndian.AppendUint16(nil, to.Port()))
	return append(tuple.Serialize(), nl.NewRtAttr(nl.CTA_STATUS, binary.BigEndian.AppendUint32(nil, assured)).Serialize()...)
}

// FuzzParse requires that a destination survives encoding, and that an attribute of a later kernel changes nothing.
func FuzzParse(f *testing.F) {
	f.Add(encode(netip.MustParseAddrPort("192.0.2.1:80")))
	f.Add(encode(netip.MustParseAddrPort("[2001:db8::1]:53")))
	f.Fuzz(func(t *testing.T, attributes []byte) {
		to := parse(attributes).destination
		if !to.IsValid() {
			return
		}
		const unknown = 1000
		later := nl.NewRtAttr(unknown, attributes[:min(len(attributes), 1000)]).Serialize()
		if got := parse(slices.Concat(later, encode(to))); got != (entry{to, true}) {
			t.Fatalf("%s came back as %+v", to, got)
		}
	})
}
