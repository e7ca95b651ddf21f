package iprange_test

import (
	"math/big"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"berthlb.io/berth/internal/iprange"
)

var writtenForms = map[string]string{
	"192.0.2.0/28":                            "192.0.2.0/28",
	"192.0.2.9/28":                            "192.0.2.0/28",
	" 192.0.2.0 / 28\r":                       "192.0.2.0/28",
	"192.0.2.7":                               "192.0.2.7/32",
	"\ufeff192.0.2.7\u200b":                   "192.0.2.7/32",
	"192.0.2.1-192.0.2.9":                     "192.0.2.1-192.0.2.9",
	"192.0.2.1 - 192.0.2.9":                   "192.0.2.1-192.0.2.9",
	"192.0.2.1\u2013192.0.2.9":                "192.0.2.1-192.0.2.9",
	"192.0.2.1\u00a0\u2212192.0.2.9":          "192.0.2.1-192.0.2.9",
	"192.0.2.8-192.0.2.15":                    "192.0.2.8/29",
	"2001:DB8::A/127":                         "2001:db8::a/127",
	"2001:0db8:0000:0000:0000:0000:0000:0001": "2001:db8::1/128",
	"2001:db8::1-2001:db8::1:0":               "2001:db8::1-2001:db8::1:0",
	"0.0.0.0/0":                               "0.0.0.0/0",
	"::/0":                                    "::/0",
}

func TestWrittenForms(t *testing.T) {
	for text, want := range writtenForms {
		if r, err := iprange.Parse(text); err != nil || r.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, r, err, want)
		}
	}
}

var refusals = map[string]string{
	"010.0.0.1":               "leading zero in 010 is ambiguous",
	"10.0.0.01/24":            "leading zero",
	"198.19.0.300/24":         "300 is too large",
	"192.0.2.9-192.0.2.1":     "reversed; write 192.0.2.1-192.0.2.9",
	"192.0.2.1-2001:db8::1":   "mixes families",
	"192.0.2.1-9":             "end of the range: not an IP address",
	"192.0.2.0/24-192.0.3.0":  "start of the range: a single address",
	"192.0.2.1-":              "an address is missing",
	"fe80::1%eth-0":           "zone",
	"fe80::%eth0/64":          "zone",
	"224.0.0.0/24":            "multicast",
	"ff02::1":                 "multicast",
	"127.0.0.1-127.0.0.9":     "loopback",
	"::1":                     "loopback",
	"0.0.0.0":                 "unspecified",
	"255.255.255.255":         "broadcast",
	"::ffff:192.0.2.1":        "IPv4-mapped",
	"192.0.2.0/33":            "from 0 to 32",
	"192.0.2.0/255.255.255.0": "from 0 to 32",
	"2001:db8::/129":          "from 0 to 128",
	"lb.example.com":          "not an IP address",
	"":                        "missing",
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, want := range refusals {
		if r, err := iprange.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, %v; want an error with %q", text, r, err, want)
		}
	}
}

func mustParse(t *testing.T, text string) iprange.Range {
	t.Helper()
	r, err := iprange.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{
		"192.0.2.1": 1, "0.0.0.0/0": 1 << 32, "2001:db8::/67": 1 << 61, "2001:db8::/66": iprange.Countless, "::/0": iprange.Countless,
		"2001:db8::ffff:ffff:ffff:ffff-2001:db8:0:1::1": 3,
	} {
		if got := mustParse(t, text).Size(); got != want {
			t.Errorf("%s has %d addresses, want %d", text, got, want)
		}
	}
	if got := iprange.Add(1<<61, 1<<61); got != iprange.Countless {
		t.Errorf("a sum of 2^62 is %d", got)
	}
}

func TestWideRangesSkipWhatNoServiceCanHave(t *testing.T) {
	const want = "1.0.0.0-126.255.255.255 128.0.0.0-223.255.255.255 240.0.0.0-255.255.255.254"
	if got := iprange.Join(mustParse(t, "0.0.0.0/0").Usable(), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMapAgainstAnArray(t *testing.T) {
	const size = 24
	addr := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}) }
	rapid.Check(t, func(t *rapid.T) {
		var m iprange.Map[int]
		var want [size]int
		for value := 1; value <= 6; value++ {
			first := rapid.IntRange(0, size-1).Draw(t, "first")
			last := rapid.IntRange(first, size-1).Draw(t, "last")
			m.Put(iprange.Range{First: addr(first), Last: addr(last)}, value)
			for i := first; i <= last; i++ {
				if want[i] == 0 {
					want[i] = value
				}
			}
		}
		gaps := m.Gaps(iprange.Range{First: addr(0), Last: addr(size - 1)})
		for i := range size {
			inGap := false
			for _, gap := range gaps {
				inGap = inGap || gap.Contains(addr(i))
			}
			if got, _ := m.Get(addr(i)); got != want[i] || inGap != (want[i] == 0) {
				t.Fatalf("%s has %d, want %d; the gaps are %v", addr(i), got, want[i], gaps)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, table := range []map[string]string{writtenForms, refusals} {
		for text := range table {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := iprange.Parse(text)
		if err != nil {
			if len(err.Error()) > 200 || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Fatalf("the error repeats the input: %q", err)
			}
			return
		}
		if r.First.Is4() != r.Last.Is4() || r.Last.Less(r.First) || r.First.Zone()+r.Last.Zone() != "" || len(r.Usable()) == 0 {
			t.Fatalf("%q gave %#v", text, r)
		}
		if again, err := iprange.Parse(r.String()); again != r {
			t.Fatalf("%q gave %s, and that %s, %v", text, r, again, err)
		}
		size := new(big.Int).Sub(new(big.Int).SetBytes(r.Last.AsSlice()), new(big.Int).SetBytes(r.First.AsSlice()))
		size.Add(size, big.NewInt(1))
		if size.BitLen() > 62 {
			size.SetInt64(iprange.Countless)
		}
		if r.Size() != size.Int64() {
			t.Fatalf("%s has %d addresses, want %d", r, r.Size(), size)
		}
	})
}

func FuzzParseSuffixes(f *testing.F) {
	for _, text := range []string{"auto::10-auto::20", "AUTO::/120", "auto::1", "auto::1-2001:db8::1", "auto::1%\x1b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := iprange.ParseSuffixes(text)
		if err != nil {
			return
		}
		for _, end := range []netip.Addr{r.First, r.Last} {
			if again, err := iprange.ParseAddrOrSuffix(iprange.Written(end)); !iprange.IsSuffix(end) || again != end {
				t.Errorf("%q ends at %s, which is read back as %s: %v", text, iprange.Written(end), again, err)
			}
		}
	})
}

func TestPrefixes(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.0/24":            "192.0.2.0/24",
		"9.255.255.253-10.0.0.2":  "9.255.255.253/32 9.255.255.254/31 10.0.0.0/31 10.0.0.2/32",
		"2001:db8::1-2001:db8::7": "2001:db8::1/128 2001:db8::2/127 2001:db8::4/126",
	} {
		if r, err := iprange.Parse(text); err != nil || iprange.Join(r.Prefixes(), " ") != want {
			t.Errorf("%s gives %v, %v; want %s", text, r.Prefixes(), err, want)
		}
	}
}
