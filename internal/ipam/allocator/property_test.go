package allocator_test

import (
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/service"
)

// The world is small, so that things collide.
var (
	space = [2][]netip.Addr{
		addrs("10.0.0.0 10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4 10.0.0.5 10.0.0.6 10.0.0.7"),
		addrs("2001:db8:: 2001:db8::1 2001:db8::2 2001:db8::3"),
	}
	tenantNames  = []string{"red", "blue"}
	poolNames    = []string{"p", "q", "r"}
	serviceNames = []string{"red/a", "red/b", "red/c", "blue/a", "blue/b", "default/a", "default/b"}
)

// TestAgainstNaiveModel takes the same random steps in every run, unless
// -rapid.seed asks for others. `make soak` tries new ones.
func TestAgainstNaiveModel(t *testing.T) { checkAgainstNaiveModel(t, 1, 300) }

// checkAgainstNaiveModel checks the allocator's promises after each step of some
// number of stories. A failure prints the seed to repeat it with.
func checkAgainstNaiveModel(t *testing.T, seed uint64, stories uint64) {
	settings := map[string]uint64{"rapid.seed": seed, "rapid.checks": stories}
	flag.Visit(func(given *flag.Flag) { delete(settings, given.Name) })
	for name, value := range settings {
		if err := flag.Lookup(name).Value.Set(fmt.Sprint(value)); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{
			world: newWorld(t), uids: map[service.Key]types.UID{}, ports: map[holding]service.Ports{}, decided: map[service.Key][]netip.Addr{},
			lastValid: map[holding]time.Time{}, together: map[[2]holding]bool{}, worked: map[holding]bool{}, leftForPool: map[holding]bool{},
		}
		m.settled, m.trace = m.checkDecisions, t.Logf
		m.pool("p", "10.0.0.0/30, 2001:db8::/127")
		for range rapid.IntRange(20, 150).Draw(t, "steps") {
			m.step(t)
		}
		m.checkRest()
	})
}

type holding struct {
	uid  types.UID
	addr netip.Addr
}

type machine struct {
	*world
	decided     map[service.Key][]netip.Addr
	uids        map[service.Key]types.UID
	ports       map[holding]service.Ports // at the last decision
	lastValid   map[holding]time.Time
	together    map[[2]holding]bool
	worked      map[holding]bool // since the Service got the address
	leftForPool map[holding]bool // the Service requested a pool when it last lost the address
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func (m *machine) step(t *rapid.T) {
	switch pick(t, "step", "service", "service", "service", "service", "remove", "pool", "pool", "tenant", "policy", "labels", "node", "link", "withhold", "withhold", "confirm", "claim", "time", "write", "write", "crash", "rest", "rest") {
	case "service":
		m.put(pick(t, "service", serviceNames...), drawService(t))
	case "remove":
		m.remove(pick(t, "service", serviceNames...))
	case "pool":
		m.define(config.KindPool, pick(t, "pool", poolNames...), drawPool(t))
	case "tenant":
		entry := pick(t, "entry", "", "/31", "/32", "/30", "/31, /127", drawRange(t, iprange.IPv4))
		if entry != "" {
			entry = fmt.Sprintf("addresses: [%q]", entry)
		}
		m.define(config.KindPool, pick(t, "tenant", tenantNames...)+"/"+pick(t, "name", "p", "own"), entry)
	case "policy":
		m.policy(pick(t, "policy", "x", "y"), drawPolicy(t))
	case "labels":
		name := pick(t, "namespace", tenantNames...)
		m.namespaces[name] = labels.Set{"team": pick(t, "team", "a", "b")}
		m.trace("label %s: %v", name, m.namespaces[name])
		m.alloc.SetNamespace(name, m.namespaces[name])
		m.resolve()
	case "node":
		now := []netip.Addr{pick(t, "address", space[iprange.IPv4]...)}
		m.alloc.SetNodeAddrs(m.nodeAddrs, now)
		m.trace("node %v", now)
		m.nodeAddrs = now
	case "link":
		now := []netip.Addr{pick(t, "address", space[iprange.IPv4]...)}
		m.alloc.SetLinkAddrs(m.linkAddrs, now)
		m.trace("link %v", now)
		m.linkAddrs = now
	case "withhold":
		m.withhold(pick(t, "addresses", "", "", "10.0.0.0", "10.0.0.1", "10.0.0.0 10.0.0.2", "2001:db8::"))
	case "confirm":
		if name := pick(t, "service", serviceNames...); m.services[key(name)] != nil {
			m.confirm(name)
			for _, addr := range m.decided[key(name)] {
				m.worked[holding{m.services[key(name)].UID, addr}] = true
			}
		}
	case "claim":
		m.claim(pick(t, "service", "red/a", "blue/a", "default/other"), pick(t, "address", "", "", "10.0.0.0", "10.0.0.1", "10.0.0.2 2001:db8::"))
	case "time":
		m.now = m.now.Add(pick(t, "time", time.Second, 2*excludedGrace, 2*deletedGrace))
		m.trace("time %v", m.now)
	case "write":
		// Writes land late, and in any order.
		if k := key(pick(t, "service", serviceNames...)); m.services[k] != nil {
			m.write(k)
			m.checkStatuses()
		}
	case "crash":
		// A restart knows who was first on a port from the records, so a crash between
		// two edits of ports that were both too quick to record is left out.
		samePorts := func(a, b service.Assignment) bool {
			return slices.Equal(a.Ports, b.Ports) && a.PortsAdded == b.PortsAdded
		}
		for _, k := range m.keys() {
			for _, stored := range m.services[k].Record.Assignments {
				if decided, ok := m.alloc.Outcome(k).Record.Of(stored.Addr); ok && !samePorts(stored, decided) {
					m.write(k)
				}
			}
		}
		// What was decided and not written is forgotten.
		for k, svc := range m.services {
			held := m.decided[k]
			m.decided[k] = svc.Addrs
			for _, addr := range svc.Addrs {
				// An intruder that was turned out is one still, whatever its record says.
				if !slices.Contains(held, addr) {
					delete(m.ports, holding{svc.UID, addr})
				}
				stored, _ := svc.Record.Of(addr)
				m.worked[holding{svc.UID, addr}] = !stored.Tentative
				if !stored.Orphaned.IsZero() {
					m.lastValid[holding{svc.UID, addr}] = stored.Orphaned
				}
			}
		}
		m.restart()
	case "rest":
		m.checkRest()
	}
	m.settle()
}

func drawRange(t *rapid.T, f iprange.Family) string {
	first := rapid.IntRange(0, len(space[f])-1).Draw(t, "first")
	return fmt.Sprintf("%s-%s", space[f][first], space[f][rapid.IntRange(first, len(space[f])-1).Draw(t, "last")])
}

func drawPool(t *rapid.T) string {
	v4, v6 := drawRange(t, iprange.IPv4), drawRange(t, iprange.IPv6)
	entry := pick(t, "entry", v4, v4, v6, v4+","+v6, v4+","+v6, "10.0.0.300", "")
	if entry == "" {
		return ""
	}
	return fmt.Sprintf("addresses: [%q], %s", entry, pick(t, "rules", "", "", "", "autoAssign: false", "avoidBuggyIPs: true",
		"serviceAllocation: {namespaces: [red]}", "serviceAllocation: {namespaces: [red, blue], priority: 1}",
		"serviceAllocation: {namespaceSelectors: [{matchLabels: {team: a}}]}", "serviceAllocation: {serviceSelectors: [{matchLabels: {tier: gold}}]}"))
}

func drawPolicy(t *rapid.T) string {
	k := key(pick(t, "service", serviceNames...))
	rule := pick(t, "rule", "", "dedicated: true", "delegate: true", "delegate: true", "delegate: true, maxAddressesPerNamespace: 2",
		"maxAddressesPerNamespace: 1", "maxAddressesPerNamespace: 2", "shareAcrossNamespaces: false", "dedicated: true, maxAddressesPerNamespace: -1",
		fmt.Sprintf("reservations: [{address: %s, namespace: %s, name: %s}]", pick(t, "address", space[iprange.IPv4]...), k.Namespace, k.Name))
	if rule == "" {
		return ""
	}
	return fmt.Sprintf("ipAddressPools: [%s], %s", pick(t, "pools", "p", "q", "p, q", "p, q, r"), rule)
}

func drawService(t *rapid.T) option {
	return func(s *service.Service) {
		switch pick(t, "field", "none", "families", "pool", "addresses", "sharing", "sharing", "labels", "hint") {
		case "families":
			pick[option](t, "families", singleStack, requireBoth, preferBoth)(s)
			s.Request.Addrs = nil
		case "pool":
			s.Request.Pool = pick(t, "pool", "", "", "p", "q", "own", "red/own")
		case "addresses":
			s.Request.Addrs = nil
			for _, f := range s.Families[:pick(t, "count", 0, len(s.Families))] {
				s.Request.Addrs = append(s.Request.Addrs, pick(t, "address", space[f]...))
			}
		case "sharing":
			sharing(pick(t, "key", "k", "k", "k", "l", ""), rapid.SliceOfN(rapid.Int32Range(1, 4), 1, 2).Draw(t, "ports")...)(s)
			s.Sharing.Backend = pick(t, "backend", "", "", "", "Local app=a", "Local app=a", "Local app=b")
		case "labels":
			s.Labels = labels.Set{"tier": pick(t, "tier", "gold", "tin")}
		case "hint":
			s.Hint.Addrs = []netip.Addr{pick(t, "address", space[iprange.IPv4]...)}
		}
	}
}

func (m *machine) outcomes() map[service.Key]allocator.Outcome {
	outcomes := map[service.Key]allocator.Outcome{}
	for k := range m.services {
		outcomes[k] = *m.alloc.Outcome(k)
	}
	return outcomes
}

func (m *machine) naive() naive {
	n := naive{m.world, map[service.Key][]netip.Addr{}}
	for k, o := range m.outcomes() {
		n.held[k] = o.Addrs
	}
	return n
}

// checkDecisions compares the decisions of a Settle with those before it.
func (m *machine) checkDecisions() {
	n := m.naive()
	for _, k := range m.keys() {
		svc, before, after := m.services[k], m.decided[k], n.held[k]
		if m.uids[k] != svc.UID {
			before = nil
		}
		for _, addr := range after {
			// This covers duplicates, port clashes and other namespaces' addresses.
			if !slices.Contains(before, addr) {
				allowed := n.mayHave(svc, addr) || m.beforeLeaving(n, addr).mayHave(svc, addr)
				if (!allowed || !n.isOffered(svc, addr)) && !m.mayGoBack(n, svc, addr, before) {
					m.Fatalf("%s was given %s, which it may not have", k, addr)
				}
				m.checkJoining(n, svc, addr)
				m.worked[holding{svc.UID, addr}] = recordedAsWorking(svc, addr)
			}
		}
		for _, addr := range before {
			if !slices.Contains(after, addr) && !slices.Contains(m.alloc.Outcome(k).Foreign, addr) && !m.mayLose(n, svc, addr) {
				m.Fatalf("%s lost %s, and has %v", k, addr, after)
			}
			if !slices.Contains(after, addr) {
				m.leftForPool[holding{svc.UID, addr}] = svc.Request.Pool != ""
			}
		}
		for _, addr := range after {
			if h := (holding{svc.UID, addr}); !strings.HasPrefix(string(m.alloc.Outcome(k).Reason), "Orphaned") || m.lastValid[h].IsZero() {
				m.lastValid[h] = m.now
			}
			for other, held := range n.held {
				if slices.Contains(held, addr) {
					m.together[[2]holding{{svc.UID, addr}, {m.services[other].UID, addr}}] = true
					if intrusion(svc, m.services[other]) {
						m.Fatalf("%s and %s have one port of %s", k, other, addr)
					}
				} else if left := m.services[other]; slices.Contains(m.decided[other], addr) && canShare(svc, left) {
					// It may have joined a valid sharer that then left, in the same Settle.
					mine, theirs := holding{svc.UID, addr}, holding{left.UID, addr}
					m.together[[2]holding{mine, theirs}], m.together[[2]holding{theirs, mine}] = true, true
				}
			}
		}
		m.uids[k] = svc.UID
	}
	clear(m.ports)
	for k, held := range n.held {
		for _, addr := range held {
			m.ports[holding{m.services[k].UID, addr}] = m.services[k].Sharing.Ports
		}
	}
	m.checkQuotas(n)
	m.checkDelegation(n)
	m.checkEdits()
	m.decided = n.held
}

// beforeLeaving returns n with addr still held by those that have lost it in this Settle. A Service may
// have joined them first, and a holder's own spec.externalIPs keeps no sharer out.
func (m *machine) beforeLeaving(n naive, addr netip.Addr) naive {
	held := maps.Clone(n.held)
	for k, svc := range m.services {
		if m.uids[k] == svc.UID && slices.Contains(m.decided[k], addr) {
			held[k] = []netip.Addr{addr}
		}
	}
	return naive{m.world, held}
}

// mayGoBack reports whether a Service left addr for a requested pool, must pass over what it got there, and
// could have addr without that request.
func (m *machine) mayGoBack(n naive, svc *service.Service, addr netip.Addr, before []netip.Addr) bool {
	unrequested := *svc
	unrequested.Request.Pool = ""
	return m.leftForPool[holding{svc.UID, addr}] && n.mayHave(&unrequested, addr) &&
		slices.ContainsFunc(before, func(got netip.Addr) bool {
			return (got.Is4() == addr.Is4() || len(before) == 1) && m.mustPassOver(n, svc, got)
		})
}

// checkJoining applies mayJoin where the order of a Settle's decisions plays no part: against
// the holders that were there before it and are still.
func (m *machine) checkJoining(n naive, svc *service.Service, addr netip.Addr) {
	stayed := naive{m.world, map[service.Key][]netip.Addr{}}
	for other := range m.services {
		had, has := slices.Contains(m.decided[other], addr), slices.Contains(n.held[other], addr)
		switch samePods := m.services[other].Sharing.Backend == svc.Sharing.Backend; {
		case had && has && m.uids[other] == m.services[other].UID, samePods && (had || has):
			stayed.held[other] = []netip.Addr{addr}
		}
	}
	if !stayed.mayJoin(svc, addr) {
		m.Fatalf("%s has joined %s, and narrows the nodes of its holders", svc.Key, addr)
	}
}

// intrusion reports whether Services of two namespaces have a port in common.
func intrusion(a, b *service.Service) bool {
	return a.Key.Namespace != b.Key.Namespace && slices.ContainsFunc(a.Sharing.Ports, func(p service.Port) bool { return slices.Contains(b.Sharing.Ports, p) })
}

// mayLose reports whether a Service asked for the loss of an address, moved onto
// another namespace's port there, or no pool has admitted it for long enough. It may also
// lose another host's address that it does not name, and that has never worked.
func (m *machine) mayLose(n naive, svc *service.Service, addr netip.Addr) bool {
	if m.mustPassOver(n, svc, addr) {
		return true
	}
	// It has moved onto a port if it did not have that one at the last decision.
	for other, held := range m.decided {
		theirs := m.services[other]
		if theirs == nil || other.Namespace == svc.Key.Namespace || !slices.Contains(held, addr) {
			continue
		}
		if slices.ContainsFunc(svc.Sharing.Ports, func(p service.Port) bool {
			return theirs.Sharing.Ports.Has(p) && !m.ports[holding{svc.UID, addr}].Has(p)
		}) {
			return true
		}
	}
	p := n.poolOf(addr)
	moved := len(n.held[svc.Key]) > 0 &&
		(len(svc.Request.Addrs) > 0 && !slices.Contains(svc.Request.Addrs, addr) || svc.Request.Pool != "" && n.requested(svc) != p)
	owner, _ := n.reserved(addr)
	orphaned := p == nil || owner != svc.Key && (!n.admits(p, svc) || n.delegated(p))
	return moved || !slices.Contains(svc.Families, iprange.FamilyOf(addr)) ||
		orphaned && m.now.Sub(m.lastValid[holding{svc.UID, addr}]) >= excludedGrace
}

func (m *machine) mustPassOver(n naive, svc *service.Service, addr netip.Addr) bool {
	for other, held := range n.held {
		if slices.Contains(held, addr) && slices.Contains(m.decided[other], addr) && m.worked[holding{m.services[other].UID, addr}] {
			return false
		}
	}
	return n.isWithheld(addr) && !n.names(svc, addr) && !m.worked[holding{svc.UID, addr}]
}

// checkQuotas checks the Service whose addresses changed, if it is the only one:
// the order of several is not known.
func (m *machine) checkQuotas(n naive) {
	changed := slices.DeleteFunc(m.keys(), func(k service.Key) bool { return slices.Equal(m.decided[k], n.held[k]) })
	if len(changed) == 1 && !n.withinQuotas(m.services[changed[0]], m.decided[changed[0]], n.held[changed[0]]) {
		m.Fatalf("%s was given %v, over a quota", changed[0], n.held[changed[0]])
	}
}

// checkEdits checks that each object is in force as it is written, or has a problem.
func (m *machine) checkEdits() {
	for ref, doc := range m.documents {
		inForce := m.model.InForce(ref)
		setAside := slices.ContainsFunc(m.model.Problems, func(p config.Problem) bool { return p.Ref == ref && p.Reason != config.Warning })
		if current := inForce != nil && reflect.DeepEqual(inForce.Definition, doc.Versions[0].Definition); !current && !setAside {
			m.Fatalf("the last edit of %s has had no effect, and nothing says why", ref)
		}
	}
}

func (m *machine) checkDelegation(n naive) {
	for _, addr := range slices.Concat(space[:]...) {
		var central, tenants []*config.Pool
		for _, p := range m.model.Pools {
			if !slices.ContainsFunc(p.Ranges, func(r iprange.Range) bool { return r.Contains(addr) }) {
				continue
			}
			if p.Parent == nil {
				central = append(central, p)
			} else {
				tenants = append(tenants, p)
			}
		}
		if len(central) > 1 || len(tenants) > len(central) {
			m.Fatalf("%s is in %d pools and %d tenants' pools", addr, len(central), len(tenants))
		}
		for _, p := range tenants {
			if _, admitted := n.namespaceTest(central[0], p.Ref.Tenant); p.Parent != central[0] || !admitted || !n.delegated(central[0]) {
				m.Fatalf("%s has %s, which is not delegated to it", p.Name, addr)
			}
		}
	}
}

// checkStatuses checks that an address stands in two statuses only if the two
// Services have been given it together.
func (m *machine) checkStatuses() {
	for _, a := range m.services {
		for _, b := range m.services {
			for _, addr := range a.Addrs {
				if a != b && slices.Contains(b.Addrs, addr) && !m.together[[2]holding{{a.UID, addr}, {b.UID, addr}}] {
					m.Fatalf("%s is in the status of %s and of %s", addr, a.Key, b.Key)
				}
			}
		}
	}
}

// checkRest lets everything be written. Then nothing may wait for an address that
// it could have, and a restart may change nothing.
func (m *machine) checkRest() {
	m.converge()
	m.checkStatuses()
	n := m.naive()
	for _, k := range m.keys() {
		if more := n.couldGet(m.services[k]); more != nil {
			o := m.alloc.Outcome(k)
			m.Fatalf("%s has %v (%s: %s), and could have %v", k, o.Addrs, o.Reason, o.Message, more)
		}
		for _, addr := range n.held[k] {
			if m.mustPassOver(n, m.services[k], addr) {
				m.Fatalf("%s keeps %s, which another host has", k, addr)
			}
		}
	}

	before, ranges := m.outcomes(), m.ranges()
	m.restart()
	sameAddr := cmp.Comparer(func(a, b netip.Addr) bool { return a == b })
	// Of two things that a Service lacks, either may be named.
	sameVerdict := cmp.Comparer(func(a, b allocator.Reason) bool { return a == b || !a.OK() && !b.OK() })
	if diff := cmp.Diff(before, m.outcomes(), sameAddr, sameVerdict, cmpopts.IgnoreFields(allocator.Outcome{}, "Message"),
		cmpopts.EquateEmpty(), cmpopts.SortSlices(netip.Addr.Less)); diff != "" {
		m.Fatalf("a restart changed outcomes:\n%s", diff)
	}
	if !maps.Equal(ranges, m.ranges()) {
		m.Fatalf("a restart changed the pools from %v to %v", ranges, m.ranges())
	}
}

func (m *machine) ranges() map[string]string {
	ranges := map[string]string{}
	for _, p := range m.model.Pools {
		ranges[p.Name] = iprange.Join(p.Ranges, ",")
	}
	return ranges
}

// couldGet tries every combination of addresses for the families that a Service
// lacks, and returns one that it may have.
func (n naive) couldGet(svc *service.Service) []netip.Addr {
	held := n.held[svc.Key]
	// One that is also waiting to move gets everything at once, or nothing.
	if slices.ContainsFunc(held, func(a netip.Addr) bool {
		return len(svc.Request.Addrs) > 0 && !slices.Contains(svc.Request.Addrs, a) || svc.Request.Pool != "" && n.poolOf(a) != n.requested(svc)
	}) {
		return nil
	}
	combinations := [][]netip.Addr{held}
	for _, f := range svc.Families {
		if slices.ContainsFunc(held, func(a netip.Addr) bool { return iprange.FamilyOf(a) == f }) {
			continue
		}
		var longer [][]netip.Addr
		if svc.AnyFamily && len(svc.Request.Addrs) == 0 {
			longer = combinations
		}
		for _, addr := range space[f] {
			for _, c := range combinations {
				if n.mayHave(svc, addr) && n.isOffered(svc, addr) && n.mayJoin(svc, addr) {
					longer = append(longer, append(slices.Clone(c), addr))
				}
			}
		}
		combinations = longer
	}
	for _, c := range combinations {
		if len(c) > len(held) && n.withinQuotas(svc, held, c) {
			return c
		}
	}
	return nil
}
