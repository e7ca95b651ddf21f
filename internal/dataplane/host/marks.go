package host

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"

	"berthlb.io/berth/internal/dataplane/steering"
)

// Marks is the bits of packet and connection marks that are Berth's. They are side by side. The
// highest is a flag, and the others hold the number of a Path.
type Marks uint32

// DefaultMarks leaves out the bits that others document: 0x80 (Amazon's CNI), 0x1f00 (Cilium), 0x2000 (portmap),
// 0xc000 (kube-proxy) and 0xffff0000 (Calico, Cilium, Tailscale). It also leaves out 0x3, the first choice of most administrators.
const DefaultMarks Marks = 0x7c

// MaxPaths bounds Marks.Paths.
const MaxPaths = 1<<(maxMarkBits-1) - 1

// Each path has a chain, so a mask is kept short.
const minMarkBits, maxMarkBits = 2, 8

// Flag is set on a connection that has a Path. On a packet, it says that the packet came in by the link that it must leave by.
// A reply then has its Path's number too, and a request has none.
func (m Marks) Flag() uint32 { return 1 << (bits.Len32(uint32(m)) - 1) }

// Numbers is the bits below the Flag.
func (m Marks) Numbers() uint32 { return uint32(m) &^ m.Flag() }

// Of returns the mark of a Path.
func (m Marks) Of(number steering.ID) uint32 {
	return uint32(number) << bits.TrailingZeros32(uint32(m))
}

// Paths returns the highest number of a Path.
func (m Marks) Paths() steering.ID { return 1<<bits.OnesCount32(m.Numbers()) - 1 }

// MarshalText implements encoding.TextMarshaler.
func (m Marks) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%#x", uint32(m)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Marks) UnmarshalText(text []byte) error {
	mask, err := strconv.ParseUint(string(text), 0, 32)
	switch count := bits.OnesCount64(mask); {
	case err != nil:
		return errors.New("not a number of 32 bits, such as 0x7c")
	case count < minMarkBits || count > maxMarkBits || bits.Len64(mask)-bits.TrailingZeros64(mask) != count:
		return fmt.Errorf("the mask needs %d to %d bits side by side, such as 0x7c", minMarkBits, maxMarkBits)
	}
	*m = Marks(mask)
	return nil
}
