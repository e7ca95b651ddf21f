package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/daemon"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/layer2"
	"berthlb.io/berth/internal/layer2/failover"
	"berthlb.io/berth/internal/layer2/failover/protocol"
)

// layer2Component turns the cluster into address groups for the announcer, and the
// announcer's events into status objects, Events, metrics and logs.
type layer2Component struct {
	shared
	keys     *keys
	requests *kube.Mirror[requests]
	past     *pastHolders
	// watchers must be synced before layer 2 starts. BGP does not wait for them.
	watchers kube.Watchers
	// inheritRules is nil without the data plane. toldSteering is what the announcer has been told of that.
	inheritRules func() (live bool)
	toldSteering bool
	// moved is nil without the data plane. It is called when the node takes or releases an address.
	moved     func(netip.Addr)
	announced *announcedMetric
	// checkHealth is nil if the node has no health check.
	checkHealth func(context.Context) error
	// waiting is why the announcer has not started, and broken why /healthz fails.
	waiting error
	broken  daemon.Problem
	pulse   daemon.Pulse

	announcer *layer2.Announcer // nil until it starts
	// gossip, nodesVersion and groups are what the announcer has been told.
	gossip       netip.Addr
	nodesVersion string
	groups       map[kube.Key]*eligibility.AddressGroup
	held         map[netip.Addr]holding
	// withheld is the addresses that another host has.
	withheld map[netip.Addr]bool
}

// holding is the history of a held address. Either field may be nil.
type holding struct {
	// move brought the address here, and win is when a second holder last released it.
	move, win *v1alpha1.Move
}

func newLayer2(s shared) *layer2Component {
	l := &layer2Component{
		shared: s, keys: newKeys(s.Daemon, s.wake), requests: newRequestMirror(s.Daemon, s.options.node, s.wake), past: newPastHolders(s.Daemon),
		announced: newAnnouncedMetric(s.Registry, s.options.node, "layer2"), held: map[netip.Addr]holding{}, groups: map[kube.Key]*eligibility.AddressGroup{},
	}
	l.watchers = kube.Watchers{l.keys.secret, s.writers.layer2.mirror, l.requests, l.past.recorded, l.past.reported}
	s.Live.Add(l.pulse.Err)
	s.Live.Add(l.broken.Err)
	return l
}

func (l *layer2Component) Update(u update) error {
	synced, rekeyed := l.watchers.Synced(), l.keys.update()
	if l.announcer == nil {
		l.past.update()
		addr, err := l.gossipAddress()
		if l.waiting = errors.Join(err, l.keys.err); !synced {
			l.waiting = cmp.Or(l.watchers.Err(), errListing)
		}
		if l.waiting == nil && !u.stopping {
			return l.start(addr, u.healthy)
		}
		return nil
	}
	if rekeyed {
		l.announcer.SetKeys(l.keys.ring)
	}
	l.apply(u)
	l.passRequests(nil)
	var moved error
	if n := l.cluster.node(l.options.node); n != nil && len(n.Addresses) > 0 && !l.options.bindAddr.IsValid() && !slices.Contains(n.Addresses, l.gossip) {
		moved = fmt.Errorf("the gossip port is open on %s, which the Node no longer has", l.gossip)
	}
	l.broken.Set(moved)
	return l.collect()
}

func (l *layer2Component) Ready() error {
	if l.writers.layer2.started {
		return nil
	}
	return cmp.Or(l.waiting, errors.New("waiting for the other speakers"))
}

func (l *layer2Component) Leave(nodeStays bool) {
	if !nodeStays && l.announcer != nil {
		level.Info(l.Logger).Log("msg", "handing addresses over, since the node is cordoned or going")
		l.announcer.Leave()
		_ = l.collect() // It stops anyway.
		l.writers.reconcile(l.cluster.in)
	}
}

func (l *layer2Component) Close() {
	if l.announcer != nil {
		l.announcer.Close()
	}
}

// report returns the announcer's latest, or nil.
func (l *layer2Component) report() *failover.Report {
	if l.announcer == nil {
		return nil
	}
	return l.announcer.Report()
}

func (l *layer2Component) setSteering(steering bool) {
	if steering != l.toldSteering {
		l.toldSteering = steering
		l.announcer.SetSteering(steering)
	}
}

func (l *layer2Component) gossipAddress() (netip.Addr, error) {
	switch n := l.cluster.node(l.options.node); {
	case n == nil:
		return netip.Addr{}, fmt.Errorf("there is no Node %s; check --node-name", l.options.node)
	case l.options.bindAddr.IsValid():
		return l.options.bindAddr.Unmap(), nil
	case len(n.Addresses) == 0:
		return netip.Addr{}, fmt.Errorf("the status of Node %s has no address yet", n.Name)
	default:
		return n.Addresses[0], nil
	}
}

// start opens the announcer, tells it all that is known, and starts it.
func (l *layer2Component) start(gossip netip.Addr, healthy bool) (err error) {
	c := l.options.layer2(gossip)
	c.Keys, c.Wake, c.Pulse, c.Logger, c.Registry = l.keys.ring, l.wake.Raise, &l.pulse, l.Logger, l.Registry
	c.CheckHealth = l.checkHealth
	if l.announcer, err = layer2.Open(c); err != nil {
		return err
	}
	l.gossip = gossip
	// The first record must not deny rules that the last speaker has left, or the others would miss this node's connections.
	l.setSteering(l.inheritRules != nil && l.inheritRules())
	l.announcer.PreferLinks(l.cluster.model)
	everything := update{services: map[kube.Key]bool{}, healthy: healthy}
	for key, n := range l.cluster.nodes.All() {
		everything.nodes = append(everything.nodes, kube.Change[node]{Key: key, New: n})
	}
	for key := range l.cluster.services.All() {
		everything.services[key] = true
	}
	l.apply(everything)
	holders, heldSince := l.past.resolve(&l.cluster.sharing, l.options.node)
	l.past.close()
	l.passRequests(heldSince)
	for addr, holder := range holders {
		l.announcer.Remember(addr, holder)
	}
	l.announcer.Start()
	return nil
}

func (l *layer2Component) apply(u update) {
	l.announcer.SetHealthy(u.healthy)
	l.setNodes(u.nodes)
	dirty := maps.Clone(u.services)
	for _, addr := range u.vacated {
		for _, key := range l.cluster.sharing.Services(addr) {
			dirty[key] = true
		}
	}
	if u.before != nil {
		l.announcer.PreferLinks(l.cluster.model)
		before, after := eligibility.AdvertisementsOf(u.before), eligibility.AdvertisementsOf(l.cluster.model)
		for key, s := range l.cluster.services.All() {
			if slices.ContainsFunc(s.addrs, func(addr netip.Addr) bool { return !slices.Equal(before(addr), after(addr)) }) {
				dirty[key] = true
			}
		}
	}
	l.setGroups(dirty, u.vacated)
}

// setNodes passes on a new resource version even if no Node has changed, since it shows that the API answers.
func (l *layer2Component) setNodes(changes []kube.Change[node]) {
	if len(changes) == 0 && l.nodesVersion == l.cluster.nodes.Version() {
		return
	}
	l.nodesVersion = l.cluster.nodes.Version()
	var deleted []string
	var changed []layer2.Node
	for _, c := range changes {
		if c.New == nil {
			deleted = append(deleted, c.Key.Name)
			continue
		}
		// The gossip socket has one family, and reaches only addresses of that one.
		n := layer2.Node(*c.New)
		n.Addresses = slices.DeleteFunc(slices.Clone(n.Addresses), func(a netip.Addr) bool { return a.Is4() != l.gossip.Is4() })
		changed = append(changed, n)
		if c.Key.Name == l.options.node && c.Old != nil && !maps.Equal(c.Old.Labels, c.New.Labels) {
			for addr := range l.held {
				l.publishSharers(addr) // other advertisements, and so other links, may apply
			}
		}
	}
	l.announcer.SetNodes(versionNumber(l.nodesVersion), deleted, changed)
}

// setGroups works out the address groups of the dirty Services and of their sharers.
func (l *layer2Component) setGroups(dirty map[kube.Key]bool, vacated []netip.Addr) {
	if len(dirty) == 0 {
		return
	}
	var groups []*eligibility.AddressGroup
	concerned, done := slices.Clone(vacated), map[kube.Key]bool{}
	for key := range dirty {
		if len(l.cluster.sharing.Addresses(key)) == 0 {
			delete(l.groups, key)
			done[key] = true
		}
		if done[key] {
			continue
		}
		var services []eligibility.Service
		for _, sharer := range l.cluster.sharing.Group(key) {
			services = append(services, l.cluster.service(sharer))
		}
		g := eligibility.NewAddressGroup(services, eligibility.AdvertisementsOf(l.cluster.model))
		for _, s := range services {
			l.groups[s.Name], done[s.Name], concerned = g, true, append(concerned, s.Addresses...)
		}
		groups = append(groups, g)
	}
	l.announcer.SetGroups(groups, concerned)
	for key := range done {
		l.publish(key)
	}
}

// collect takes in the announcer's events.
func (l *layer2Component) collect() error {
	events, now := l.announcer.Collect(), time.Now()
	for _, c := range events.Changes {
		if delete(l.held, c.Address); c.Held && c.From != "" {
			l.held[c.Address] = holding{move: &v1alpha1.Move{Time: now, From: c.From, To: l.options.node, Cause: c.Cause}}
		} else if c.Held {
			l.held[c.Address] = holding{}
		}
		layer2.LogChange(log.With(l.Logger, "services", names(l.cluster.sharing.Services(c.Address))), c)
	}
	for _, c := range events.Changes {
		if l.publishSharers(c.Address); l.moved != nil {
			l.moved(c.Address)
		}
	}
	for _, w := range events.Wins {
		// When the last holder releases an address just after a move, that is no conflict.
		if h, held := l.held[w.Address]; held && (h.move == nil || h.move.From != w.Rival || now.Sub(h.move.Time) > releaseTime) {
			l.held[w.Address] = holding{h.move, &v1alpha1.Move{Time: now, From: w.Rival, To: l.options.node, Cause: v1alpha1.MovePartitionHealed}}
			l.publishSharers(w.Address)
		}
	}
	if r := events.Report; r != nil && r.Running {
		l.writers.layer2.started = true
		l.writers.report.setLayer2(r)
		l.setWithheld(r.Troubles)
	}
	for _, t := range events.NewTroubles {
		for _, key := range l.cluster.sharing.Services(t.Address) {
			l.writers.outbox.Warning(kube.ServiceSubject(key, l.cluster.services.Get(key).uid), t.Reason, t.Message)
		}
	}
	return events.Err
}

func (l *layer2Component) setWithheld(troubles protocol.Troubles) {
	before := l.withheld
	l.withheld = map[netip.Addr]bool{}
	for _, t := range troubles {
		if t.Withheld {
			l.withheld[t.Address] = true
		}
	}
	for _, addr := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(l.withheld)) {
		if before[addr] != l.withheld[addr] {
			l.publishSharers(addr)
		}
	}
}

func names(keys []kube.Key) string {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = key.String()
	}
	return strings.Join(texts, ",")
}

func (l *layer2Component) publishSharers(addr netip.Addr) {
	for _, key := range l.cluster.sharing.Services(addr) {
		l.publish(key)
	}
}

// publish brings a Service's status object and metric up to date.
func (l *layer2Component) publish(key kube.Key) {
	var addrs []netip.Addr
	g, vouches := l.groups[key], true
	for _, addr := range l.cluster.sharing.Addresses(key) {
		switch _, held := l.held[addr]; {
		case g == nil || !g.Serves(key, addr):
		case held:
			addrs = append(addrs, addr)
		case l.withheld[addr] || l.writers.layer2.desired[key] == nil:
			vouches = false // An object that exists stays while a further address is checked.
		}
	}
	l.announced.set(key, addrs)
	// A starting speaker takes a status object to show that no other host has the Service's addresses.
	if len(addrs) == 0 || !vouches {
		l.writers.layer2.set(key, nil)
		return
	}
	self := &eligibility.Node{}
	if n := l.cluster.node(l.options.node); n != nil {
		self = &n.Node
	}
	s := l.cluster.services.Get(key)
	a := &announcement{uid: s.uid, details: g.Interfaces(key, self), win: l.held[g.Addresses[0]].win, awaited: s.unchecked.IsValid()}
	for _, addr := range addrs {
		a.move = cmp.Or(a.move, l.held[addr].move)
	}
	l.writers.layer2.set(key, a)
}
