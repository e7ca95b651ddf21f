package wire

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"golang.org/x/net/bpf"

	"berthlb.io/berth/internal/layer2/neighbor"
)

var (
	client, node, router = neighbor.MAC{2, 1, 1, 1, 1, 1}, neighbor.MAC{2, 0, 0, 0, 0, 2}, neighbor.MAC{2, 0, 0, 0, 0, 1}
	server, leased       = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.50")

	ack = Message{Type: Ack, XID: 7, Client: client, Source: router, Destination: neighbor.Broadcast, Granted: leased, Server: server, Lease: time.Hour}

	samples = []Message{
		{Type: Discover, XID: 1, Client: client, Source: node, Destination: neighbor.Broadcast, Requested: leased, HostName: "web", Elapsed: 3 * time.Second},
		{Type: Request, XID: 2, Client: client, Source: node, Destination: neighbor.Broadcast, Requested: leased, Server: server},
		{Type: Release, XID: 3, Client: client, Source: node, Destination: router, Current: leased, Server: server},
		{Type: Nak, XID: 4, Client: client, Source: router, Destination: neighbor.Broadcast, Server: server, Text: "wrong address"},
		{Type: Ack, XID: 5, Client: client, Source: router, Destination: node, Granted: leased, Server: server, Lease: Forever, Renew: time.Minute, Rebind: time.Hour},
		ack,
	}
)

func decoded(t *testing.T, m Message) *dhcpv4.DHCPv4 {
	t.Helper()
	payload, _, _ := unframe(m.Frame())
	p, err := dhcpv4.FromBytes(payload)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestRoundTrip(t *testing.T) {
	for _, want := range samples {
		if got, err := Parse(want.Frame()); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestRenewalGoesToTheServerAndDoesNotNameIt(t *testing.T) {
	m := Message{Type: Request, Client: client, Source: node, Destination: router, Current: leased, Server: server}
	if p := decoded(t, m); p.ServerIdentifier() != nil || p.IsBroadcast() {
		t.Errorf("it is %s", p.Summary())
	}
	const ipSource = 12
	if got, want := m.Frame()[neighbor.HeaderLen+ipSource:][:8], slices.Concat(leased.AsSlice(), server.AsSlice()); !slices.Equal(got, want) {
		t.Errorf("its addresses are %v", got)
	}
	if !decoded(t, samples[0]).IsBroadcast() {
		t.Error("a discovery asks for no broadcast reply")
	}
}

func TestFaults(t *testing.T) {
	grant := func(addr string) func(*dhcpv4.DHCPv4) {
		return func(p *dhcpv4.DHCPv4) { p.YourIPAddr = netip.MustParseAddr(addr).AsSlice() }
	}
	option := func(code dhcpv4.OptionCode, value ...byte) func(*dhcpv4.DHCPv4) {
		return func(p *dhcpv4.DHCPv4) { p.Options[code.Code()] = value }
	}
	for name, c := range map[string]struct {
		edit func(*dhcpv4.DHCPv4)
		want error
	}{
		"no address":           {grant("0.0.0.0"), ErrAddress},
		"loopback":             {grant("127.0.0.1"), ErrAddress},
		"multicast":            {grant("224.0.0.1"), ErrAddress},
		"reserved":             {grant("240.0.0.1"), ErrAddress},
		"the server's":         {grant("192.0.2.1"), ErrAddress},
		"the subnet's first":   {grant("192.0.2.0"), ErrAddress},
		"the subnet's last":    {grant("192.0.2.255"), ErrAddress},
		"the router's":         {option(dhcpv4.OptionRouter, 192, 0, 2, 50), ErrAddress},
		"a subnet of one":      {option(dhcpv4.OptionSubnetMask, 255, 255, 255, 255), nil},
		"no server":            {option(dhcpv4.OptionServerIdentifier), ErrServer},
		"a short lease":        {option(dhcpv4.OptionIPAddressLeaseTime, 0, 0, 0, 9), ErrLeaseTime},
		"a short option":       {option(dhcpv4.OptionIPAddressLeaseTime, 1, 1), ErrLeaseTime},
		"an unknown type":      {option(dhcpv4.OptionDHCPMessageType, 99), ErrMalformed},
		"a request as a reply": {option(dhcpv4.OptionDHCPMessageType, byte(Request)), ErrMalformed},
	} {
		p := decoded(t, ack)
		option(dhcpv4.OptionSubnetMask, 255, 255, 255, 0)(p)
		c.edit(p)
		m, err := Parse(frame(router, neighbor.Broadcast, netip.AddrPortFrom(server, serverPort), netip.AddrPortFrom(everyone, clientPort), p.ToBytes()))
		if !errors.Is(err, c.want) || m.Client != client {
			t.Errorf("%s: got %v for %s, want %v", name, err, m.Client, c.want)
		}
	}
}

func TestTextIsBoundedAndPrintable(t *testing.T) {
	m := samples[3]
	m.Text = "no\n\x1b\xff\x00" + strings.Repeat("x", 500)
	if got, err := Parse(m.Frame()); err != nil || len(got.Text) > maxText || !strings.HasPrefix(got.Text, "nox") {
		t.Errorf("got %q, %v", got.Text, err)
	}
}

func TestFilter(t *testing.T) {
	vm, err := bpf.NewVM(Filter())
	if err != nil {
		t.Fatal(err)
	}
	passes := func(frame []byte) bool { n, _ := vm.Run(frame); return n > 0 }
	for _, m := range samples {
		if !passes(m.Frame()) {
			t.Errorf("it drops %s", m.Type)
		}
	}
	for _, offset := range []int{ipProtocol, ipFragment + 1, ipLen + udpDestination} {
		other := ack.Frame()
		if other[neighbor.HeaderLen+offset]++; passes(other) {
			t.Errorf("it ignores byte %d", offset)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, m := range samples {
		f.Add(m.Frame())
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := Parse(b)
		if _, fault := errors.AsType[MessageError](err); err != nil && !fault {
			t.Fatalf("%v is no MessageError", err)
		}
		if err == nil && (len(m.Text) > maxText || m.Type == Ack && (!m.Granted.IsGlobalUnicast() || !m.Server.Is4() || m.Lease < MinLease)) {
			t.Fatalf("it accepts %+v", m)
		}
	})
}
