package steering

import (
	"net/netip"
	"testing"
)

func TestServicesThatSteerAlikeShareOneTable(t *testing.T) {
	p := NewProgram("a")
	p.SetLinks([]Link{{Index: theLink, Peers: map[string][2]netip.Addr{"b": {}}}})
	set := func(i, a, b int) {
		group := Group{{Node: "a", Slots: a, Weight: a}, {Node: "b", Slots: b, Weight: b}}
		p.SetAddress(netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), []Listener{{Link: theLink, Port: thePort, Group: group}})
	}
	expect := func(what string, wantAdded, wantRemoved int) {
		t.Helper()
		added, removed := 0, 0
		for e := range p.Edits() {
			added, removed = added+len(e.Add), removed+len(e.Remove)
		}
		if added != wantAdded || removed != wantRemoved {
			t.Errorf("%s: %d added and %d removed, want %d and %d", what, added, removed, wantAdded, wantRemoved)
		}
	}
	const oneTable = Buckets + 2
	expect("the link, in two families", 6, 0)
	for i := 1; i <= 100; i++ {
		set(i, i, i)
	}
	expect("100 Services with as many Pods on each node", 2*100+oneTable, 0)
	set(1, 2, 2)
	expect("one doubles its Pods", 0, 0)
	set(1, 2, 1)
	expect("one loses a Pod", 1+oneTable, 1)
	set(1, 1, 1)
	expect("and another", 1, 1+oneTable)
}

func TestALinkWithoutAPeerStillGuardsItsAddresses(t *testing.T) {
	p := NewProgram("a")
	p.SetLinks(nil)
	p.SetAddress(theAddr, []Listener{{Link: theLink, Port: thePort, Group: Group{{Node: "a", Slots: 1, Weight: 1}}}})
	var added []Entry
	for e := range p.Edits() {
		added = append(added, e.Add...)
	}
	if len(added) != 1 || added[0].Map != Addresses {
		t.Errorf("it adds %d entries, and should add only the address", len(added))
	}
}

func TestAnAddressHasABoundedNumberOfTables(t *testing.T) {
	p := NewProgram("a")
	p.SetLinks([]Link{{Index: theLink, Peers: map[string][2]netip.Addr{"b": {}}}})
	var listeners []Listener
	for i := 1; i <= 1000; i++ {
		listeners = append(listeners, Listener{Link: theLink, Port: Port{TCP, uint16(i)}, Group: Group{{Node: "a", Slots: i, Weight: i}, {Node: "b", Slots: 1, Weight: 1}}})
	}
	if p.SetAddress(theAddr, listeners); len(p.tables) != maxTables {
		t.Errorf("it has %d", len(p.tables))
	}
}
