// Package status tells whether each Service's addresses are announced and its egress is served, and if not why. It
// works from what the API shows of nodes, endpoints and speakers, by the rules of the speakers' election.
// It does no I/O.
package status

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
)

// marks is a set of Services that keeps the order in which they were added. Their statuses are
// then written in that order. Judging them so also spares the processor's cache, as a map's order would not.
type marks struct {
	order []service.Key
	has   map[service.Key]bool
}

func (m *marks) add(key service.Key) {
	if m.has == nil {
		m.has = map[service.Key]bool{}
	}
	if !m.has[key] {
		m.order, m.has[key] = append(m.order, key), true
	}
}

// Tracker is told what exists, and keeps note of the Services whose Verdict may
// have changed. It is not safe for concurrent use.
type Tracker struct {
	// AllocateOnly says that no speaker is meant to run.
	AllocateOnly bool

	model      *config.Model
	services   map[service.Key]*service.Service
	sharing    eligibility.Sharing
	endpoints  inventory.Endpoints
	announcers map[service.Key][]*Announcer
	nodes      []*eligibility.Node
	reports    map[string]v1alpha1.SpeakerReport // by node
	// byPool lists addresses under the pool that announces them, which is nil for
	// an address that none does.
	byPool map[*config.Pool]map[netip.Addr]struct{}
	// stale is the Services whose own Verdict may have changed, and regrouped those whose sharers' may too.
	stale, regrouped marks
	// groups has what the Verdicts of sharers have in common. Any change empties it.
	groups map[service.Key]*group

	// withholdings follows from the reports and the liveness. withheld has those that no announcer contradicts.
	withholdings    map[netip.Addr][]withholding
	withheld        map[netip.Addr]withholding
	withheldChanged bool

	liveness   map[string]liveness // by node
	nextExpiry time.Time
	// routing caches RoutingNodes.
	routing []*eligibility.Node
	// sessions caches Sessions.
	sessions map[string]Sessions
	// misnamed is what the model's Misnamed returns.
	misnamed map[string]config.Ref
	// gateways caches faultsOf.
	gateways map[config.Gateway]*gatewayFaults
	// dependsOn names the nodes that announce each Service whose last Verdict was Announced, and those
	// that its egress rests on. A change to any other node cannot alter either Verdict. It is nil for the other Services.
	dependsOn map[service.Key][]string
}

// NewTracker returns a Tracker that knows of nothing.
func NewTracker() *Tracker {
	return &Tracker{
		model:      &config.Model{},
		services:   map[service.Key]*service.Service{},
		announcers: map[service.Key][]*Announcer{},
		byPool:     map[*config.Pool]map[netip.Addr]struct{}{},
		withheld:   map[netip.Addr]withholding{},
		liveness:   map[string]liveness{},
		dependsOn:  map[service.Key][]string{},
	}
}

// Stale returns the Services whose Verdict may have changed since the last call.
func (t *Tracker) Stale() []service.Key {
	for _, key := range t.regrouped.order {
		if !t.regrouped.has[key] {
			continue // It is in the group of an earlier one.
		}
		for _, member := range t.sharing.Group(key) {
			delete(t.regrouped.has, member)
			t.stale.add(member)
		}
	}
	stale := slices.DeleteFunc(t.stale.order, func(key service.Key) bool { return t.services[key] == nil })
	t.stale, t.regrouped = marks{}, marks{}
	return stale
}

// touch marks a Service, and those that must be announced from the same node.
func (t *Tracker) touch(key service.Key) {
	t.groups = nil
	if t.services[key] != nil {
		t.regrouped.add(key)
	}
}

func (t *Tracker) touchAddr(addr netip.Addr) {
	if holders := t.sharing.Services(addr); len(holders) > 0 {
		t.touch(holders[0])
	}
}

// SetService reports a Service and the addresses that it is being given. A nil
// Service is one that is gone.
func (t *Tracker) SetService(key service.Key, svc *service.Service, addrs []netip.Addr) {
	old, before := t.services[key], t.sharing.Addresses(key)
	if old != nil && svc != nil && old.Local == svc.Local && old.Unsteered == svc.Unsteered && old.Egress == svc.Egress &&
		maps.Equal(old.Labels, svc.Labels) && slices.Equal(before, addrs) {
		t.services[key] = svc
		return
	}
	t.groups = nil
	t.sharing.Set(key, addrs)
	t.weighWithheld(before...)
	t.weighWithheld(addrs...)
	for _, addr := range before {
		t.touchAddr(addr)
		if len(t.sharing.Services(addr)) == 0 {
			delete(t.byPool[t.model.Announcing(addr)], addr)
		}
	}
	for _, addr := range addrs {
		t.indexByPool(addr)
	}
	if svc == nil {
		delete(t.services, key)
		delete(t.dependsOn, key)
		return
	}
	t.services[key], t.dependsOn[key] = svc, nil
	t.touch(key)
}

func (t *Tracker) indexByPool(addr netip.Addr) {
	p := t.model.Announcing(addr)
	if t.byPool[p] == nil {
		t.byPool[p] = map[netip.Addr]struct{}{}
	}
	t.byPool[p][addr] = struct{}{}
}

// SetModel reports the configuration in force.
func (t *Tracker) SetModel(model *config.Model) {
	old, samePeers := t.byPool, reflect.DeepEqual(t.model.Peers, model.Peers)
	wasMisnamed := t.misnamed
	t.groups, t.misnamed = nil, model.Misnamed()
	t.model, t.byPool = model, make(map[*config.Pool]map[netip.Addr]struct{}, len(old))
	var unsettled []netip.Addr
	for before, addrs := range old {
		if now := successor(model, before); now != nil && (samePeers || len(now.BGP) == 0) && t.misnamed[now.Name] == wasMisnamed[now.Name] {
			t.byPool[now] = addrs
			continue
		}
		unsettled = slices.AppendSeq(unsettled, maps.Keys(addrs))
	}
	for _, addr := range unsettled {
		t.indexByPool(addr)
		t.touchAddr(addr)
	}
}

// successor returns the pool that announces all that p did, in the same way.
func successor(model *config.Model, p *config.Pool) *config.Pool {
	if p == nil || p.HasOrphans {
		return nil
	}
	now := model.Pool(p.Name)
	if now == nil || now.Ref != p.Ref || !slices.Equal(now.Ranges, p.Ranges) || !slices.Equal(now.L2, p.L2) ||
		!reflect.DeepEqual(now.BGP, p.BGP) || now.AnnouncedExternally != p.AnnouncedExternally ||
		now.Gateways != p.Gateways || now.AllowEgress != p.AllowEgress {
		return nil
	}
	return now
}

// SetSlice reports that an EndpointSlice has changed. Either side may be nil.
func (t *Tracker) SetSlice(before, now *inventory.Slice) {
	for _, key := range t.endpoints.Replace(before, now) {
		t.touch(key)
	}
}

// SetAnnouncer reports that an Announcer has changed. Either side may be nil.
func (t *Tracker) SetAnnouncer(before, now *Announcer) {
	if before != nil {
		key := before.Service
		t.announcers[key] = slices.DeleteFunc(t.announcers[key], func(a *Announcer) bool { return a == before })
		t.stale.add(key)
		if len(t.announcers[key]) == 0 {
			delete(t.announcers, key)
		}
		t.weighWithheld(t.sharing.Addresses(key)...)
	}
	if now != nil {
		t.announcers[now.Service] = append(t.announcers[now.Service], now)
		t.stale.add(now.Service)
		t.weighWithheld(t.sharing.Addresses(now.Service)...)
	}
}

// SetNodes reports all nodes in the order of their names, with what their speakers report.
func (t *Tracker) SetNodes(nodes []*eligibility.Node, reports map[string]v1alpha1.SpeakerReport) {
	same := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		same[n.Name] = reflect.DeepEqual(n, t.node(n.Name)) && reflect.DeepEqual(reports[n.Name], t.reports[n.Name])
	}
	same[anyGateway] = t.sameGateways(nodes, reports)
	t.nodes, t.reports, t.groups, t.routing, t.gateways, t.sessions = nodes, reports, nil, nil, nil, nil
	t.expectHeartbeats()
	t.gatherWithheld()
	t.touchNodes(func(node string) bool { return !same[node] })
}

// touchNodes marks the Services whose Verdict may rest on a node that has changed.
func (t *Tracker) touchNodes(changed func(node string) bool) {
	for key, dependsOn := range t.dependsOn {
		if len(dependsOn) == 0 || slices.ContainsFunc(dependsOn, changed) {
			t.stale.add(key)
		}
	}
}

func (t *Tracker) node(name string) *eligibility.Node {
	i, found := slices.BinarySearchFunc(t.nodes, name, func(n *eligibility.Node, name string) int { return cmp.Compare(n.Name, name) })
	if !found {
		return nil
	}
	return t.nodes[i]
}

// Announcers returns what SetAnnouncer has reported for a Service.
func (t *Tracker) Announcers(key service.Key) []*Announcer { return t.announcers[key] }
