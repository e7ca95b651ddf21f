package speaker

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/bgp/peering"
	"berthlb.io/berth/internal/bgp/routes"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/inventory"
)

// flapDelay is how long a session is down before the Services' status objects
// say so. Each flap would otherwise cost several writes for every Service.
const flapDelay = 5 * time.Second

// bgpComponent turns the cluster into routes and sessions, and their state into status
// objects and metrics. It waits for neither gossip nor any peer.
type bgpComponent struct {
	shared
	peers     *peering.Set
	passwords passwords
	others    *otherSpeakers
	announced *announcedMetric
	table     routes.Table

	// mayStart reports whether the first routes may be sent.
	mayStart func() bool
	// reach is nil without the data plane.
	reach *reach
	// self is nil until the first turn. It outlasts its Node.
	self *eligibility.Node
	// startedAt is zero until the first routes are known. They wait for the last speaker's report until reportDeadline.
	startedAt, reportDeadline time.Time
	// contested is the Services whose routes depend on other nodes.
	contested map[kube.Key]bool
	// drainEnd is when the next marked route may go, or zero. The drainTimer wakes the loop then.
	drainEnd   time.Time
	drainTimer *time.Timer
	// peered is this node's own sessions, which show who its routers are.
	peered []eligibility.Peering
	// sending is the families that each peer gets, or got within flapDelay. The timer ends that delay.
	sending map[string][2]bool
	timer   *time.Timer
}

func newBGP(s shared) *bgpComponent {
	passwords := newPasswords(s.Daemon, s.wake)
	return &bgpComponent{
		shared: s, passwords: passwords, others: &otherSpeakers{shared: s}, announced: newAnnouncedMetric(s.Registry, s.options.node, "bgp"),
		peers: peering.New(peering.Config{
			Node: s.options.node, Secret: passwords.in, HoldTimeRefused: s.writers.report.holdTimeRefused,
			Changed: s.wake.Raise, Logger: s.Logger, Registry: s.Registry,
		}),
		mayStart:  func() bool { return true },
		contested: map[kube.Key]bool{}, timer: time.AfterFunc(flapDelay, s.wake.Raise), drainTimer: time.AfterFunc(flapDelay, s.wake.Raise),
	}
}

func (b *bgpComponent) Update(u update) error {
	b.apply(u)
	b.collect(false)
	return nil
}

// currentSelf returns this node with its conditions, or nil if it has never been seen.
func (b *bgpComponent) currentSelf(healthy bool) *eligibility.Node {
	var self eligibility.Node
	switch n := b.cluster.node(b.options.node); {
	case n != nil:
		self = n.Node
	case b.self != nil:
		self = *b.self
		self.Conditions |= eligibility.Deleted
	default:
		return nil
	}
	if !healthy {
		self.Conditions |= eligibility.Unhealthy
	}
	self.Peered = b.peered
	return &self
}

// apply brings routes and sessions up to date. The first call must have the whole
// cluster in view: End-of-RIB tells a router to drop whatever has not been sent.
func (b *bgpComponent) apply(u update) {
	before, model := b.self, b.cluster.model
	b.self = b.currentSelf(u.healthy)
	if b.self == nil {
		return
	}
	reconfigured := before == nil || u.before != nil || !maps.Equal(before.Labels, b.self.Labels)
	othersChanged := b.followOthers(before, u)

	dirty := maps.Clone(u.services)
	if reconfigured || before.Conditions != b.self.Conditions {
		for key := range b.table.Services() {
			dirty[key] = true
		}
		for key := range b.cluster.services.All() {
			dirty[key] = true
		}
	} else if othersChanged {
		maps.Copy(dirty, b.contested)
	}
	if reconfigured {
		b.table.SetPolicies(model, b.self.Labels)
	}
	if len(model.Peers) > 0 || u.before != nil && len(u.before.Peers) > 0 {
		b.addSharers(dirty, u)
		b.followReach(dirty, u)
		b.choose(dirty)
	}
	if b.startedAt.IsZero() {
		if len(b.contested) > 0 && !b.others.ready() || len(model.Peers) > 0 && (!b.lastReportKnown() || !b.mayStart()) {
			return
		}
		b.startedAt, reconfigured = time.Now(), true
	}

	changed := b.table.Changed()
	if secrets := b.passwords.Changes(); reconfigured || len(secrets) > 0 {
		b.peers.Sync(model, b.self.Labels, &b.table)
	}
	b.peers.Update(&b.table, changed)
}

// lastReportKnown reports whether the last speaker's report has been read, or there is no more time to wait for it.
func (b *bgpComponent) lastReportKnown() bool {
	if b.reportDeadline.IsZero() {
		b.reportDeadline = time.Now().Add(othersTimeout)
	}
	if b.writers.report.mirror.Synced() || !time.Now().Before(b.reportDeadline) {
		b.writers.report.mirror.Changes()
		return true
	}
	b.timer.Reset(syncPoll)
	return false
}

// followOthers reports whether the routes that depend on other nodes must be chosen again.
func (b *bgpComponent) followOthers(before *eligibility.Node, u update) (changed bool) {
	const byAdministrator = eligibility.Drained | eligibility.Excluded
	for _, c := range u.nodes {
		switch {
		case c.Old == nil || c.New == nil || c.New.Conditions&^c.Old.Conditions&byAdministrator == 0:
		case c.Key.Name == b.options.node:
			b.others.drainedAt = time.Now()
		case len(b.peers.All()) > 0:
			b.writers.heartbeat.confirm()
		}
	}
	drainEnded := !b.drainEnd.IsZero() && !time.Now().Before(b.drainEnd)
	if drainEnded {
		b.drainEnd = time.Time{}
	}
	return b.others.update(len(b.contested) > 0) || len(u.nodes) > 0 || drainEnded || before != nil && !slices.Equal(before.Peered, b.peered)
}

// addSharers marks the Services whose routes depend on the endpoints of one that has changed or left.
func (b *bgpComponent) addSharers(dirty map[kube.Key]bool, u update) {
	addrs := slices.Clone(u.vacated)
	for key := range u.services {
		addrs = append(addrs, b.cluster.sharing.Addresses(key)...)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	for _, addr := range slices.Compact(addrs) {
		for _, key := range b.cluster.sharing.Services(addr) {
			if b.cluster.services.Get(key).local {
				dirty[key] = true
			}
		}
	}
}

// followReach marks all sharers under the policy Local, if other nodes may now stand in for a common one.
func (b *bgpComponent) followReach(dirty map[kube.Key]bool, u update) {
	relabelled := func(c kube.Change[node]) bool {
		return c.Old == nil || c.New == nil || !maps.Equal(c.Old.Labels, c.New.Labels)
	}
	if b.reach == nil || !b.reach.update() && !slices.ContainsFunc(u.nodes, relabelled) {
		return
	}
	for key := range b.cluster.services.All() {
		if b.sharesLocally(key) {
			dirty[key] = true
		}
	}
}

func (b *bgpComponent) sharesLocally(key kube.Key) bool {
	shared := func(addr netip.Addr) bool { return len(b.cluster.sharing.Services(addr)) > 1 }
	return b.cluster.services.Get(key).local && slices.ContainsFunc(b.cluster.sharing.Addresses(key), shared)
}

func (b *bgpComponent) choose(dirty map[kube.Key]bool) {
	model, nodes, now := b.cluster.model, b.others.withReports(b.cluster.nodes), time.Now()
	var steering routes.Steering
	if b.reach != nil {
		steering = b.reach
	}
	sharers := routes.NewSharers(model, &b.cluster.sharing, b.cluster.service, steering)
	weighted := slices.ContainsFunc(model.BGPPolicies, func(p *config.BGPPolicy) bool { return p.Weighted })
	for key := range dirty {
		var offers []routes.Offer
		var contested bool
		if s := b.cluster.services.Get(key); s != nil {
			offers, contested = routes.Choose(model, sharers.Service(key), b.self, nodes)
			// A leased address lies among other hosts'. A route would take the traffic of one that has it.
			offers = slices.DeleteFunc(offers, func(o routes.Offer) bool { return o.Addr == s.unchecked })
			contested = contested || b.reach != nil && b.reach.doubted && b.sharesLocally(key)
			if weighted && s.local {
				pods := b.cluster.endpoints.ReadyPods(key, b.options.node)
				for i := range offers {
					offers[i].Weigh(pods)
				}
			}
		}
		delete(b.contested, key)
		if contested {
			b.contested[key] = true
		}
		// Wait for the other nodes' reports. If this node withdrew and no other were eligible, no route would be left.
		if !contested || b.others.ready() {
			offers, end := routes.Drain(b.table.Offers(key), offers, now)
			b.table.Set(key, offers)
			b.drainEnd = kube.Earliest(b.drainEnd, end)
		}
		b.publish(key)
	}
	if !b.drainEnd.IsZero() {
		b.drainTimer.Reset(time.Until(b.drainEnd))
	}
}

// collect takes in the state of the sessions.
func (b *bgpComponent) collect(stopped bool) {
	if b.startedAt.IsZero() {
		return
	}
	var reports []v1alpha1.PeerStatus
	sending, settled := map[string][2]bool{}, true
	for _, p := range b.peers.All() {
		if p.Running != nil {
			if s := p.Running.Status(); s.Sending != [2]bool{} {
				sending[p.Name] = s.Sending
			} else if !stopped && time.Since(s.Since) < flapDelay {
				sending[p.Name], settled = b.sending[p.Name], false
			}
		}
		// This comes second, so that a session which counts as settled is reported as sending.
		reports = append(reports, p.Report(stopped))
	}
	if !settled {
		b.timer.Reset(flapDelay / 5)
	}
	b.writers.report.peers = &reports
	if stopped {
		return
	}
	if peered := inventory.Peerings(reports); !slices.Equal(peered, b.peered) {
		b.peered = peered
		b.wake.Raise()
	}
	if !maps.Equal(sending, b.sending) {
		b.sending = sending
		for key := range b.table.Services() {
			b.publish(key)
		}
	}
	// The last speaker's status objects stay until the sessions are up, or flapDelay has passed.
	if settled || time.Since(b.startedAt) >= flapDelay {
		b.writers.bgp.started, b.writers.report.settled = true, true
	}
}

// Ready keeps a rolling update from going on to the next node while this one's
// routes are missing. A router that is down does not hold it up for long.
func (b *bgpComponent) Ready() error {
	if !b.writers.report.settled {
		return errors.New("waiting for the BGP sessions")
	}
	return nil
}

// publish brings a Service's status object and metric up to date.
func (b *bgpComponent) publish(key kube.Key) {
	var addrs []netip.Addr
	var names []string
	for _, o := range b.table.Offers(key) {
		for _, p := range b.peers.All() {
			if o.Reaches(p.Peer) && b.sending[p.Name][iprange.FamilyOf(o.Addr)] {
				addrs, names = append(addrs, o.Addr), append(names, p.Name)
			}
		}
	}
	b.announced.set(key, slices.Compact(addrs))
	if len(names) == 0 {
		b.writers.bgp.set(key, nil)
		return
	}
	slices.Sort(names)
	b.writers.bgp.set(key, &announcement{uid: b.cluster.services.Get(key).uid, details: slices.Compact(names)})
}

// Leave ends the sessions. It does not wait for them: a silent router takes a second.
func (b *bgpComponent) Leave(nodeStays bool) {
	b.peers.Stop(b.ending(nodeStays))
	b.others.stop()
	b.timer.Stop()
	b.drainTimer.Stop()
}

// Close waits for the sessions, and reports how they have ended.
func (b *bgpComponent) Close() {
	b.peers.Wait()
	b.collect(true)
}
