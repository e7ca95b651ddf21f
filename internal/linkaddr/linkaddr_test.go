package linkaddr

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func message(own, peer string, bits uint8) []byte {
	header := nl.NewIfAddrmsg(unix.AF_UNSPEC)
	header.Prefixlen, header.Index = bits, 2
	return bytes.Join([][]byte{
		header.Serialize(),
		nl.NewRtAttr(unix.IFA_ADDRESS, netip.MustParseAddr(peer).AsSlice()).Serialize(),
		nl.NewRtAttr(unix.IFA_LOCAL, netip.MustParseAddr(own).AsSlice()).Serialize(),
	}, nil)
}

func TestThePrefixOfAPeerIsNotTheLinks(t *testing.T) {
	for peer, want := range map[string]string{"192.0.2.1": "192.0.2.1/24", "198.51.100.1": "192.0.2.1/32"} {
		if a, ok := parse(message("192.0.2.1", peer, 24)); !ok || a.IPNet.String() != want || a.LinkIndex != 2 {
			t.Errorf("with the peer %s: got %v, want %s", peer, a.IPNet, want)
		}
	}
}

// FuzzParse requires each address that is accepted to be one of the message's, in a valid prefix.
func FuzzParse(f *testing.F) {
	f.Add(message("192.0.2.1", "192.0.2.1", 24))
	f.Add(message("2001:db8::1", "2001:db8::2", 64))
	f.Add([]byte{})
	f.Add(append(message("192.0.2.1", "192.0.2.1", 24), 5, 0, 9, 0, 0)) // The last attribute lacks its padding.
	f.Fuzz(func(t *testing.T, m []byte) {
		a, ok := parse(m)
		if !ok {
			return
		}
		if _, bits := a.Mask.Size(); !Plain(a).IsValid() || bits != 8*len(a.IP) || !bytes.Contains(m, a.IP) {
			t.Fatalf("it accepts %v", a)
		}
	})
}
