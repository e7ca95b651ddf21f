package allocator

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/google/btree"

	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/service"
)

// MaxFreed is how many freed addresses are remembered. The one freed longest ago
// then counts as never used.
const MaxFreed = 4096

// Freed is an address that nobody holds, and the Service that held it last.
// Clients may still have it in a cache, so other Services get it last.
type Freed struct {
	Addr netip.Addr
	By   service.Key
}

// FormatFreed writes a line of "address namespace/name" for each. That is a storage format.
func FormatFreed(list []Freed) string {
	var text strings.Builder
	for _, f := range list {
		fmt.Fprintln(&text, f.Addr, f.By)
	}
	return text.String()
}

// ParseFreed is the inverse of FormatFreed. It skips the lines that it cannot read.
func ParseFreed(text string) (list []Freed) {
	for line := range strings.Lines(text) {
		written, holder, _ := strings.Cut(strings.TrimSpace(line), " ")
		namespace, name, _ := strings.Cut(holder, "/")
		if addr, err := iprange.ParseAnyAddr(written); err == nil {
			list = append(list, Freed{Addr: addr, By: service.Key{Namespace: namespace, Name: name}})
		}
	}
	return list
}

type freedList struct {
	last      uint64
	all       *btree.BTreeG[*slot]
	byService multimap[service.Key, *slot]
}

func compareFreed(a, b *slot) int { return cmp.Compare(a.freedAt, b.freedAt) }

func (l *freedList) next() uint64 {
	l.last++
	return l.last
}

func (l *freedList) index(s *slot, sign int) {
	l.byService.update(s.freedBy, s, sign)
	trees := []*btree.BTreeG[*slot]{l.all}
	if p, f := s.pool, s.family(); p != nil {
		if p.freed[f] == nil {
			p.freed[f] = newTree(compareFreed)
		}
		trees = append(trees, p.freed[f])
	}
	for _, tree := range trees {
		if sign > 0 {
			tree.ReplaceOrInsert(s)
		} else {
			tree.Delete(s)
		}
	}
}

// latest returns the address of one family that a Service of this name freed
// last and nobody has taken since, or nil.
func (l *freedList) latest(key service.Key, f iprange.Family) (latest *slot) {
	for s := range l.byService[key] {
		if s.family() == f && (latest == nil || s.freedAt > latest.freedAt) {
			latest = s
		}
	}
	return latest
}

func (a *Allocator) forgetOldest() {
	for a.ledger.freed.all.Len() > MaxFreed {
		s, _ := a.ledger.freed.all.Min()
		a.ledger.index(s, -1)
		delete(a.ledger.slots, s.addr)
		if s.pool != nil {
			s.pool.source.release(s.addr)
		}
	}
}

// Freed returns the freed addresses, longest freed first.
func (a *Allocator) Freed() (list []Freed) {
	for s := range a.ledger.freed.all.Ascend {
		list = append(list, Freed{s.addr, s.freedBy})
	}
	return list
}

// SetFreed takes what an earlier Allocator's Freed returned. Call it before the first Settle.
func (a *Allocator) SetFreed(list []Freed) {
	for _, f := range list {
		a.ledger.update(f.Addr, func(s *slot) { s.freedBy, s.freedAt = f.By, a.ledger.freed.next() })
	}
	a.forgetOldest()
}
