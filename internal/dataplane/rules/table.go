// Package rules keeps Berth's nftables tables, one for each IP family. Their rules never change. They
// carry out the decisions of packages steering and host by looking packets up in maps.
package rules

import (
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"berthlb.io/berth/internal/dataplane/host"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
)

const (
	// Each of these sets is a timer: it has one element, which expires.
	// leaseSet lets the rules steer packets from outside, and relayLeaseSet those that other nodes have
	// steered. So no rule outlives its speaker for long. quietSet holds resets back.
	leaseSet, relayLeaseSet, quietSet = "lease", "relay_lease", "quiet"
	// The rules fill these two with the hashes of TCP connections that no node knows.
	straySet, sparedSet = "strays", "spared_strays"
	// sparedTime is ample for speakers to find each other. strayTime outlasts TCP's longest pause between two tries.
	sparedTime, strayTime = 2 * time.Second, 3 * time.Minute
	// strayHashes bounds the memory that clients can fill. A connection that has another's hash is only reset sooner.
	strayHashes = 1 << 15
	// elementsPerMessage keeps a list within the 64 KiB of a netlink attribute.
	elementsPerMessage = 1000
	// socketBuffer must hold a whole transaction. The kernel takes memory only for what is in it.
	socketBuffer = 256 << 20
	// answerTimeout bounds a request. The library would wait for ever if the kernel refuses a transaction as a whole.
	answerTimeout = 20 * time.Second
	looseSetting  = "/proc/sys/net/netfilter/nf_conntrack_tcp_loose"
)

// family is the table of one IP family.
type family struct {
	table                    *nftables.Table
	maps                     [steering.Maps]*nftables.Set
	lease, relayLease, quiet *nftables.Set
	strays, spared           *nftables.Set
	// chains is what Replace has installed.
	chains []chain
}

// Tables is the way to the kernel's tables. Each change is one transaction. After an error, only
// Replace and Delete are of use. One goroutine uses it.
type Tables struct {
	families [2]family
	marks    host.Marks
	// conn is nil until it is needed, and after an error.
	conn   *nftables.Conn
	socket *netlink.Conn
}

// Lease is how long the rules work without a renewal.
type Lease struct {
	// Steer is for packets from outside, and Relay for those that other nodes have steered.
	Steer, Relay time.Duration
}

// nameOf keeps apart the installations on one node, each of which has a loadBalancerClass of its own.
func nameOf(class string) string {
	if class == "" {
		return "berth"
	}
	return fmt.Sprintf("berth_%08x", crc32.ChecksumIEEE([]byte(class)))
}

// New returns the Tables of an installation. It does not touch the kernel.
func New(class string, marks host.Marks) *Tables {
	t := &Tables{marks: marks}
	for i, kind := range [2]nftables.TableFamily{iprange.IPv4: nftables.TableFamilyIPv4, iprange.IPv6: nftables.TableFamilyIPv6} {
		f := &t.families[i]
		f.table = &nftables.Table{Family: kind, Name: nameOf(class)}
		timer := func(name string) *nftables.Set {
			return &nftables.Set{Table: f.table, Name: name, KeyType: nftables.TypePktType, HasTimeout: true}
		}
		f.lease, f.relayLease, f.quiet = timer(leaseSet), timer(relayLeaseSet), timer(quietSet)
		hashes := func(name string, timeout time.Duration) *nftables.Set {
			return &nftables.Set{Table: f.table, Name: name, KeyType: nftables.TypeMark, Dynamic: true, HasTimeout: true, Timeout: timeout}
		}
		f.strays, f.spared = hashes(straySet, strayTime), hashes(sparedSet, sparedTime)
		for m := range steering.Maps {
			f.maps[m] = newMap(f.table, iprange.Family(i), m)
		}
	}
	return t
}

// do runs requests, and commits the changes that they have queued.
func (t *Tables) do(requests func() error) (err error) {
	if t.conn == nil {
		if t.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(t.prepare)); err != nil {
			return fmt.Errorf("opening nftables: %w", err)
		}
	}
	if err = errors.Join(t.socket.SetDeadline(time.Now().Add(answerTimeout)), requests()); err == nil {
		err = t.conn.Flush()
	}
	if err != nil {
		t.Close() // Answers may be left unread.
	}
	return err
}

func (t *Tables) prepare(socket *netlink.Conn) error {
	t.socket = socket
	return errors.Join(socket.SetWriteBuffer(socketBuffer), socket.SetReadBuffer(socketBuffer), socket.SetOption(netlink.CapAcknowledge, true))
}

// Close leaves the tables in the kernel.
func (t *Tables) Close() {
	if t.conn != nil {
		_ = t.conn.CloseLasting()
		t.conn = nil
	}
}

// Live reports whether the kernel has tables that still relay packets, and the IPv4 next hops that they send to.
func (t *Tables) Live() (nextHops []netip.Addr, live bool) {
	f := t.families[iprange.IPv4]
	err := t.do(func() error {
		lease, err := t.conn.GetSetElements(f.relayLease)
		if live = len(lease) > 0; err != nil || !live {
			return err
		}
		elements, err := t.conn.GetSetElements(f.maps[steering.NextHops])
		for _, e := range elements {
			if addr, ok := netip.AddrFromSlice(e.Val); ok && addr != steering.Nowhere[iprange.IPv4].Addr() {
				nextHops = append(nextHops, addr)
			}
		}
		return err
	})
	return nextHops, live && err == nil
}

// Addresses returns a map of the kernel's whose keys are addresses. Its values are addresses too, or else invalid.
func (t *Tables) Addresses(m steering.Map) map[netip.Addr]netip.Addr {
	found := map[netip.Addr]netip.Addr{}
	for i, f := range t.families {
		// Without tables there are none.
		_ = t.do(func() error {
			elements, err := t.conn.GetSetElements(f.maps[m])
			for _, e := range elements {
				if key, ok := netip.AddrFromSlice(e.Key); ok && key != steering.Nowhere[i].Addr() {
					found[key], _ = netip.AddrFromSlice(e.Val)
				}
			}
			return err
		})
	}
	return found
}

// Delete removes the tables, if there are any.
func (t *Tables) Delete() error {
	return t.do(func() error {
		for _, f := range t.families {
			if _, err := t.conn.ListTableOfFamily(f.table.Name, f.table.Family); err == nil {
				t.conn.DelTable(f.table)
			} else if !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
		return nil
	})
}

// Replace puts new tables in the place of any that there are.
func (t *Tables) Replace(edits iter.Seq[steering.Edit], lease Lease) error {
	// The setting exists once connection tracking is loaded, and is on by default.
	setting, _ := os.ReadFile(looseSetting)
	loose := strings.TrimSpace(string(setting)) != "0"
	return t.do(func() (err error) {
		for i := range t.families {
			f := &t.families[i]
			f.chains = slices.Concat(steeringChains(iprange.Family(i), loose), hostChains(iprange.Family(i)), pathChains(iprange.Family(i), t.marks))
			err = errors.Join(err, t.create(f, iprange.Family(i)), t.setLease(f, lease))
		}
		return errors.Join(err, t.queue(edits))
	})
}

func (t *Tables) create(f *family, of iprange.Family) (err error) {
	// Adding it first lets the deletion succeed if there was none.
	t.conn.DelTable(t.conn.AddTable(f.table))
	t.conn.AddTable(f.table)
	for _, set := range []*nftables.Set{f.lease, f.relayLease, f.quiet, f.strays, f.spared} {
		err = errors.Join(err, t.conn.AddSet(set, nil))
	}
	for m, set := range f.maps {
		err = errors.Join(err, t.conn.AddSet(set, appendEntry(nil, canary(of, steering.Map(m)), t.marks)))
	}
	for _, c := range f.chains {
		created := &nftables.Chain{Table: f.table, Name: c.name}
		if h, hooked := hooks[c.name]; hooked {
			created.Type, created.Hooknum, created.Priority = h.kind, h.at, &h.priority
		}
		t.conn.AddChain(created)
	}
	for _, c := range f.chains {
		for _, r := range c.rules {
			t.conn.AddRule(&nftables.Rule{Table: f.table, Chain: &nftables.Chain{Name: c.name}, Exprs: r})
		}
	}
	return err
}

// Apply changes the maps.
func (t *Tables) Apply(edits iter.Seq[steering.Edit]) error {
	return t.do(func() error { return t.queue(edits) })
}

func (t *Tables) queue(edits iter.Seq[steering.Edit]) (err error) {
	for e := range edits {
		var removed, added [2][steering.Maps][]nftables.SetElement
		for _, k := range e.Remove {
			removed[k.Family][k.Map] = appendKey(removed[k.Family][k.Map], k, t.marks)
		}
		for _, entry := range e.Add {
			added[entry.Family][entry.Map] = appendEntry(added[entry.Family][entry.Map], entry, t.marks)
		}
		for i, f := range t.families {
			for m, set := range f.maps {
				for elements := range slices.Chunk(removed[i][m], elementsPerMessage) {
					err = errors.Join(err, t.conn.SetDeleteElements(set, elements))
				}
				for elements := range slices.Chunk(added[i][m], elementsPerMessage/2) {
					err = errors.Join(err, t.conn.SetAddElements(set, elements))
				}
			}
		}
	}
	return err
}

// Renew makes the lease end after a time. It also works on another version's tables, which may lack some maps.
func (t *Tables) Renew(lease Lease) error {
	return t.do(func() error { return errors.Join(t.setLease(&t.families[0], lease), t.setLease(&t.families[1], lease)) })
}

// Quiet makes the rules drop the packets that no node knows, for a time, and send no reset.
// They also forget which connections have strayed before.
func (t *Tables) Quiet(d time.Duration) error {
	return t.do(func() (err error) {
		for _, f := range t.families {
			t.conn.FlushSet(f.strays)
			err = errors.Join(err, t.setTimer(f.quiet, d))
		}
		return err
	})
}

func (t *Tables) setLease(f *family, lease Lease) error {
	return errors.Join(t.setTimer(f.lease, lease.Steer), t.setTimer(f.relayLease, lease.Relay))
}

func (t *Tables) setTimer(set *nftables.Set, d time.Duration) error {
	// Only frames for this node are steered. A bridge also shows the rules those that it passes on.
	key := []byte{unix.PACKET_HOST}
	element := []nftables.SetElement{{Key: key, Timeout: d}}
	// Before Linux 6.12, adding an element again does not change its time.
	return errors.Join(
		t.conn.SetAddElements(set, element), t.conn.SetDeleteElements(set, []nftables.SetElement{{Key: key}}), t.conn.SetAddElements(set, element))
}

// CheckEntry is a quick test that the tables have not been flushed as a whole.
func (t *Tables) CheckEntry() error {
	return t.do(func() (err error) {
		for _, f := range t.families {
			_, missing := t.read(f, f.chains[0])
			err = errors.Join(err, missing)
		}
		return err
	})
}

// Check fails if any rule is missing, or a map has been flushed. It returns how many packets have taken each step since Replace.
func (t *Tables) Check() (packets map[Step]uint64, err error) {
	packets = map[Step]uint64{}
	return packets, t.do(func() error {
		for _, f := range t.families {
			for _, c := range f.chains {
				counted, err := t.read(f, c)
				if err != nil {
					return err
				}
				if counted > 0 {
					packets[Step(c.name)] += counted
				}
			}
		}
		return t.touchCanaries()
	})
}

// touchCanaries queues changes that fail if a canary is missing.
func (t *Tables) touchCanaries() (err error) {
	for i, f := range t.families {
		for m, set := range f.maps {
			e := canary(iprange.Family(i), steering.Map(m))
			err = errors.Join(err, t.conn.SetDeleteElements(set, appendKey(nil, e.Key, t.marks)), t.conn.SetAddElements(set, appendEntry(nil, e, t.marks)))
		}
	}
	return err
}

func (t *Tables) read(f family, c chain) (packets uint64, err error) {
	found, err := t.conn.GetRules(f.table, &nftables.Chain{Name: c.name})
	if err == nil && len(found) != len(c.rules) {
		err = fmt.Errorf("chain %s has %d rules, and should have %d", c.name, len(found), len(c.rules))
	}
	for _, r := range found {
		for _, e := range r.Exprs {
			if counter, ok := e.(*expr.Counter); ok {
				packets += counter.Packets
			}
		}
	}
	return packets, err
}
