package steering

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	"berthlb.io/berth/internal/iprange"
)

// maxTables bounds the work that the holders of one address can cause on every node. Its further ports count as having no Group.
const maxTables = 64

// Link is one of this node's links, with the other steering nodes on it.
type Link struct {
	Index LinkIndex
	// Peers has each node's next hops, by iprange.Family.
	Peers map[string][2]netip.Addr
}

// Listener is a port of an address on one link.
type Listener struct {
	Link     LinkIndex
	Port     Port
	Group    Group
	ByClient bool
}

// Replies says where the replies go that come in by one link, for an address that Pods send from.
type Replies struct {
	Link LinkIndex
	// Owners has the other nodes on the link that send from it, by the first port of their slices.
	Owners map[uint16]string
}

// table is the buckets of all listeners whose groups steer alike. Most Services of a cluster share a few.
type table struct {
	tableKey
	id    ID
	group Group
	users int
	// installed is true once an Edit has added it.
	installed bool
}

type tableKey struct {
	family       iprange.Family
	group, spare string
	byClient     bool
}

// Program is the entries that one node's kernel should have, and what has changed in them.
type Program struct {
	self   string
	lastID ID
	nodes  map[string]*node
	// spare names, for each link, another node on it.
	spare map[LinkIndex]string

	tables map[tableKey]*table
	// uses has the tables of each address's listeners.
	uses map[netip.Addr][]*table
	// ledger has the entries of each address. The zero address owns those of the links.
	ledger Ledger[netip.Addr]
}

type node struct {
	id     ID
	scores *scores
}

// NewProgram returns an empty Program for the named node.
func NewProgram(self string) *Program {
	return &Program{self: self, nodes: map[string]*node{}, tables: map[tableKey]*table{}, uses: map[netip.Addr][]*table{}}
}

func (p *Program) newID() ID {
	p.lastID++
	return p.lastID
}

func (p *Program) node(name string) *node {
	if p.nodes[name] == nil {
		p.nodes[name] = &node{p.newID(), scoresOf(name)}
	}
	return p.nodes[name]
}

// SetLinks replaces the links, each of which has a peer. Set every address again before the next Edit.
func (p *Program) SetLinks(links []Link) {
	var entries []Entry
	p.spare = map[LinkIndex]string{}
	for _, l := range links {
		names := slices.Sorted(maps.Keys(l.Peers))
		start, next := walk(names, p.self)
		p.spare[l.Index] = start
		for _, f := range []iprange.Family{iprange.IPv4, iprange.IPv6} {
			entries = p.appendWalk(entries, Key{Map: SweepStart, Family: f, Link: l.Index}, start)
			entries = p.appendWalk(entries, Key{Map: SweepNext, Family: f, Link: l.Index}, next)
			for _, name := range names {
				entries = append(entries, Entry{Key: Key{Map: NextHops, Family: f, Link: l.Index, ID: p.node(name).id}, ToAddr: l.Peers[name][f]})
			}
		}
	}
	p.ledger.Set(netip.Addr{}, entries)
}

func (p *Program) appendWalk(entries []Entry, key Key, to string) []Entry {
	if to == "" {
		return entries
	}
	return append(entries, Entry{Key: key, To: p.node(to).id})
}

// SetAddress replaces an address's listeners. Of two for one port, the first counts. On a port
// without a Group, new flows stay where they come in, and a sweep finds the open connections.
// So it is on a link without a peer.
func (p *Program) SetAddress(addr netip.Addr, listeners []Listener, replies ...Replies) {
	for _, t := range p.uses[addr] {
		t.users--
	}
	var entries []Entry
	var uses []*table
	f, seen := iprange.FamilyOf(addr), map[Key]bool{}
	steerOn := func(link LinkIndex) {
		if key := (Key{Map: Addresses, Family: f, Link: link, Addr: addr}); !seen[key] {
			entries, seen[key] = append(entries, Entry{Key: key}), true
		}
	}
	for _, r := range replies {
		steerOn(r.Link)
		entries = append(entries, Entry{Key: Key{Map: Senders, Family: f, Link: r.Link, Addr: addr}})
		for _, first := range slices.Sorted(maps.Keys(r.Owners)) {
			entries = p.appendWalk(entries, Key{Map: Slices, Family: f, Link: r.Link, Addr: addr, Port: Port{Number: first}}, r.Owners[first])
		}
	}
	for _, l := range listeners {
		steerOn(l.Link)
		port := Key{Map: Ports, Family: f, Link: l.Link, Addr: addr, Port: l.Port}
		if len(l.Group) == 0 || p.spare[l.Link] == "" || seen[port] {
			continue
		}
		key := p.keyOf(f, l)
		i := slices.IndexFunc(uses, func(t *table) bool { return t.tableKey == key })
		if i < 0 && len(uses) == maxTables {
			continue
		} else if i < 0 {
			i, uses = len(uses), append(uses, p.use(key, l.Group))
		}
		entries, seen[port] = append(entries, Entry{Key: port, To: uses[i].id}), true
	}
	if p.uses[addr] = uses; len(uses) == 0 {
		delete(p.uses, addr)
	}
	p.ledger.Set(addr, entries)
}

func (p *Program) keyOf(f iprange.Family, l Listener) tableKey {
	key := tableKey{family: f, group: l.Group.key(), byClient: l.ByClient}
	if !slices.ContainsFunc(l.Group, func(m Member) bool { return m.Slots > 0 && m.Node != p.self }) {
		key.spare = p.spare[l.Link]
	}
	return key
}

func (p *Program) use(key tableKey, group Group) *table {
	t := p.tables[key]
	if t == nil {
		t = &table{tableKey: key, id: p.newID(), group: group}
		p.tables[key] = t
	}
	t.users++
	return t
}

// entriesOf works a table's entries out each time, since they would take more memory than all else.
func (p *Program) entriesOf(t *table) []Entry {
	entries := make([]Entry, 0, Buckets+3)
	for b, a := range t.group.actions(p.self, t.spare, func(name string) *scores { return p.node(name).scores }) {
		entries = append(entries, Entry{Key: Key{Map: a.in, Family: t.family, ID: t.id, Bucket: uint16(b)}, To: p.node(a.node).id})
	}
	if t.byClient {
		entries = append(entries, Entry{Key: Key{Map: ByClient, Family: t.family, ID: t.id}})
	}
	names := make([]string, len(t.group))
	for i, m := range t.group {
		names[i] = m.Node
	}
	start, next := walk(names, p.self)
	entries = p.appendWalk(entries, Key{Map: SearchStart, Family: t.family, ID: t.id}, start)
	return p.appendWalk(entries, Key{Map: SearchNext, Family: t.family, ID: t.id}, next)
}

// Edits returns what has changed since the last call, in parts of a bounded size. Together they are one
// change. The caller must take them all before it uses the Program again.
func (p *Program) Edits() iter.Seq[Edit] {
	owned := p.ledger.Edit()
	var added, removed []*table
	for key, t := range p.tables {
		switch {
		case t.users > 0 && !t.installed:
			added, t.installed = append(added, t), true
		case t.users == 0 && t.installed:
			removed = append(removed, t)
		}
		if t.users == 0 {
			delete(p.tables, key)
		}
	}
	return func(yield func(Edit) bool) {
		more := len(owned.Add)+len(owned.Remove) == 0 || yield(owned)
		for _, t := range added {
			more = more && yield(Edit{Add: p.entriesOf(t)})
		}
		for _, t := range removed {
			var e Edit
			e.diff(p.entriesOf(t), nil)
			more = more && yield(e)
		}
	}
}

// Forget makes the next Edits add everything, for a kernel that has nothing.
func (p *Program) Forget() {
	p.ledger.Forget()
	for _, t := range p.tables {
		t.installed = false
	}
}
