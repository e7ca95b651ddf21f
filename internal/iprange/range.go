// Package iprange parses and indexes ranges of IP addresses. A range is two
// addresses, whatever its size.
package iprange

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"strings"
)

// Family is an address family. Its values index arrays of length 2.
type Family uint8

// The two families.
const (
	IPv4 Family = iota
	IPv6
)

// FamilyOf returns the family of a.
func FamilyOf(a netip.Addr) Family {
	if a.Is4() {
		return IPv4
	}
	return IPv6
}

func (f Family) String() string {
	if f == IPv4 {
		return "IPv4"
	}
	return "IPv6"
}

// Range is the addresses from First to Last, inclusive, of one family.
type Range struct {
	First, Last netip.Addr
}

// Single returns the range that holds only a.
func Single(a netip.Addr) Range { return Range{a, a} }

// FromPrefix returns the addresses of p.
func FromPrefix(p netip.Prefix) Range {
	first := p.Masked().Addr()
	b := first.As16()
	for host, i := first.BitLen()-p.Bits(), 15; host > 0; host, i = host-8, i-1 {
		b[i] |= 0xff >> max(8-host, 0)
	}
	last := netip.AddrFrom16(b)
	if first.Is4() {
		last = last.Unmap()
	}
	return Range{first, last}
}

// Family returns the family of r.
func (r Range) Family() Family { return FamilyOf(r.First) }

// Contains reports whether a lies in r. Addresses sort by family first, so one
// of the other family never does.
func (r Range) Contains(a netip.Addr) bool {
	return r.First.Compare(a) <= 0 && a.Compare(r.Last) <= 0
}

// Covers reports whether all of o lies in r.
func (r Range) Covers(o Range) bool { return r.Contains(o.First) && r.Contains(o.Last) }

// Intersect returns what r and o have in common, if anything.
func (r Range) Intersect(o Range) (Range, bool) {
	if r.First.Less(o.First) {
		r.First = o.First
	}
	if o.Last.Less(r.Last) {
		r.Last = o.Last
	}
	return r, !r.Last.Less(r.First)
}

// Without returns what is left of r when o is taken out: up to two ranges.
func (r Range) Without(o Range) []Range {
	cut, ok := r.Intersect(o)
	if !ok {
		return []Range{r}
	}
	var rest []Range
	if cut.First != r.First {
		rest = append(rest, Range{r.First, cut.First.Prev()})
	}
	if cut.Last != r.Last {
		rest = append(rest, Range{cut.Last.Next(), r.Last})
	}
	return rest
}

// Compare orders ranges by their first address.
func (r Range) Compare(o Range) int { return r.First.Compare(o.First) }

// Countless stands for every count of 2^62 or more.
const Countless = math.MaxInt64

// Size returns the number of addresses in r, or Countless.
func (r Range) Size() int64 {
	firstHi, firstLo := halves(r.First)
	lastHi, lastLo := halves(r.Last)
	lo, borrow := bits.Sub64(lastLo, firstLo, 0)
	if lastHi-firstHi-borrow != 0 || lo >= 1<<62-1 {
		return Countless
	}
	return int64(lo) + 1
}

func halves(a netip.Addr) (hi, lo uint64) {
	b := a.As16()
	return binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])
}

// Add returns the sum of two counts, or Countless.
func Add(a, b int64) int64 {
	if a >= 1<<62-b {
		return Countless
	}
	return a + b
}

// Prefix returns the CIDR that is exactly r, if there is one.
func (r Range) Prefix() (netip.Prefix, bool) {
	p := r.Enclosing()
	return p, FromPrefix(p) == r
}

// Prefixes returns the fewest CIDRs that are exactly r, lowest first.
func (r Range) Prefixes() []netip.Prefix {
	p, exact := r.Prefix()
	if exact {
		return []netip.Prefix{p}
	}
	middle := FromPrefix(netip.PrefixFrom(r.First, p.Bits()+1)).Last
	return append(Range{r.First, middle}.Prefixes(), Range{middle.Next(), r.Last}.Prefixes()...)
}

// Enclosing returns the smallest CIDR that has all of r.
func (r Range) Enclosing() netip.Prefix {
	firstHi, firstLo := halves(r.First)
	lastHi, lastLo := halves(r.Last)
	host := bits.Len64(firstLo ^ lastLo)
	if firstHi != lastHi {
		host = 64 + bits.Len64(firstHi^lastHi)
	}
	return netip.PrefixFrom(r.First, r.First.BitLen()-host).Masked()
}

// String returns r as a CIDR if it is one, and otherwise as first-last.
func (r Range) String() string {
	if p, ok := r.Prefix(); ok {
		return p.String()
	}
	return r.First.String() + "-" + r.Last.String()
}

// MarshalText implements encoding.TextMarshaler.
func (r Range) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Range) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// Join lists addresses or ranges with sep between them.
func Join[T fmt.Stringer](items []T, sep string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, sep)
}
