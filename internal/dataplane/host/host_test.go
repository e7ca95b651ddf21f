package host

import (
	"fmt"
	"net/netip"
	"testing"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
)

func TestGatewayLinks(t *testing.T) {
	prefixes := func(texts ...string) (all []netip.Prefix) {
		for _, text := range texts {
			all = append(all, netip.MustParsePrefix(text))
		}
		return all
	}
	links := []eligibility.Link{
		{Name: "eth0", Prefixes: prefixes("10.0.0.5/24", "2001:db8::5/64", "fe80::5/64")},
		{Name: "eth1", Prefixes: prefixes("fe80::6/64")},
		{Name: "eth2", Segment: prefixes("198.51.100.0/24")},
	}
	for _, row := range []struct {
		gateway, first string
		interfaces     [][]string
		want           string
	}{
		{"10.0.0.1", "203.0.113.8", [][]string{nil}, "[0] true"},
		{"10.0.0.1", "203.0.113.8", nil, "[0] true"},
		{"198.51.100.1", "198.51.100.8", [][]string{nil}, "[2] true"},
		{"203.0.113.1", "203.0.113.8", [][]string{{"eth1"}}, "[1] true"},
		{"203.0.113.1", "203.0.113.8", [][]string{{"eth0"}, {"eth2"}}, "[2 0] true"},
		{"203.0.113.1", "203.0.113.8", [][]string{{"eth1"}, nil}, "[1 2 0] false"},
		{"203.0.113.1", "203.0.113.8", [][]string{{"ens9"}}, "[1 2 0] false"},
		{"fe80::1", "2001:db8::100", [][]string{nil}, "[0] true"},
		{"fe80::1", "2001:db8:2::100", [][]string{nil}, "[1 2 0] false"},
	} {
		pool := &config.Pool{Ranges: []iprange.Range{iprange.Single(addr(row.first))}}
		for _, names := range row.interfaces {
			pool.L2 = append(pool.L2, &config.L2Advertisement{Interfaces: names})
		}
		if got := fmt.Sprint(GatewayLinks(pool, addr(row.gateway), links)); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

func TestMarks(t *testing.T) {
	for text, want := range map[string]string{"0x7c": "0x40 0x4 15", "0x3": "0x2 0x1 1", "0xff000000": "0x80000000 0x1000000 127"} {
		var m Marks
		if err := m.UnmarshalText([]byte(text)); err != nil || fmt.Sprintf("%#x %#x %d", m.Flag(), m.Of(1), m.Paths()) != want {
			t.Errorf("%s: flag %#x, first mark %#x, %d paths, error %v", text, m.Flag(), m.Of(1), m.Paths(), err)
		}
	}
	for _, text := range []string{"", "0", "0x4", "0x5", "0x1ff", "0x300000000", "-3", "seven"} {
		if new(Marks).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestPodRangesNeverOverlap(t *testing.T) {
	var p Program
	var ranges []netip.Prefix
	for _, text := range []string{"10.1.2.0/24", "10.1.0.0/16", "10.2.0.7/24", "10.2.0.0/24", "0.0.0.0/0", "128.0.0.0/1", "fd00::/64"} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	p.SetPodRanges(ranges)
	var got []netip.Prefix
	for _, e := range p.Edit().Add {
		got = append(got, netip.PrefixFrom(e.Addr, int(e.Bits)))
	}
	if want := "[10.1.0.0/16 10.2.0.0/24 fd00::/64]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// FuzzMarks requires that each path of an accepted mask has a mark of its own, inside the mask and apart from the flag.
func FuzzMarks(f *testing.F) {
	f.Add("0x7c")
	f.Add("0xff000000")
	f.Fuzz(func(t *testing.T, text string) {
		var m, again Marks
		if m.UnmarshalText([]byte(text)) != nil {
			return
		}
		if written, _ := m.MarshalText(); again.UnmarshalText(written) != nil || again != m || m.Paths() < 1 || m.Paths() > MaxPaths {
			t.Fatalf("%#x came back as %#x, with %d paths", m, again, m.Paths())
		}
		for number := range m.Paths() {
			if mark := m.Of(number + 1); mark <= m.Of(number) || mark&^m.Numbers() != 0 {
				t.Fatalf("path %d of %#x has the mark %#x", number+1, m, mark)
			}
		}
	})
}
