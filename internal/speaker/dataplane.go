package speaker

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/dataplane"
	"berthlb.io/berth/internal/dataplane/steering"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/layer2/failover"
)

const (
	// neighborsTimeout bounds BGP's wait for the first rules. Layer 2 finds the neighbours within
	// 2 s, unless it cannot start.
	neighborsTimeout = 5 * time.Second
	// inheritLimit bounds the wait for a node that the last speaker steered to. That node's own rules expire soon after.
	inheritLimit = 30 * time.Second
)

// dataplaneComponent turns the cluster, and the neighbours that layer 2 finds, into the kernel's steering.
// It goes before the components that announce, so that an address has its rules first.
type dataplaneComponent struct {
	shared
	layer2 *layer2Component
	plane  *dataplane.Plane
	hosts  *hosting
	egress *egress
	drain  *drainCounter
	timer  *time.Timer
	// deadline ends BGP's wait. It is zero until the first turn.
	deadline time.Time

	// inheritedAt is zero unless the last speaker's rules were still working then.
	inheritedAt time.Time
	// report is layer 2's. synced is true once this speaker has tried to install rules of its own.
	report *failover.Report
	synced bool
	// awaySince has the neighbours whose speakers are away.
	awaySince map[string]time.Time
	neighbors []dataplane.Neighbor
	// nodes has the steering nodes on each link that has, or has had, more than this one, by name.
	nodes map[steering.LinkIndex]map[string]*eligibility.Node
}

func newDataplane(s shared, l2 *layer2Component) *dataplaneComponent {
	plane := dataplane.New(s.options.node, s.LBClass, s.options.marks, s.Logger, s.Registry)
	// The last speaker's rules must also last while this one waits for the API server.
	plane.SetAttraction(max(s.options.settings.Grace, v1alpha1.RestartTime))
	plane.Inherit()
	d := &dataplaneComponent{
		shared: s, layer2: l2, plane: plane, drain: newDrainCounter(plane.Connections, s.wake), timer: time.AfterFunc(neighborsTimeout, s.wake.Raise),
	}
	d.hosts = newHosting(s, l2, plane)
	d.egress = newEgress(s, plane, d.hosts)
	l2.inheritRules = func() bool {
		if plane.Inherit() {
			d.inheritedAt = time.Now()
		}
		return !d.inheritedAt.IsZero()
	}
	s.writers.report.awaitsDataplane = true
	return d
}

// settled reports whether routes may be sent: the rules are in place, or will not be soon. A node without
// them would reset the other nodes' connections that its routes attract.
func (d *dataplaneComponent) settled() bool {
	return d.synced || !d.inheritedAt.IsZero() || !time.Now().Before(d.deadline)
}

func (d *dataplaneComponent) Update(u update) error {
	now := time.Now()
	if d.deadline.IsZero() {
		d.deadline = now.Add(neighborsTimeout)
		d.timer.Reset(neighborsTimeout)
	}
	d.plane.SetAttraction(d.attraction(func(p *config.Peer) bool { return !p.DefaultRestart }))
	report := d.layer2.report()
	if report == nil || !report.Running {
		return nil
	}
	d.report = report
	regrouped := d.regroup(now)
	rerouted := d.hosts.update(u, report, now)
	resliced := d.egress.update(u, report)
	if !d.synced && d.awaitsNeighbor(now) {
		d.writers.report.dataplane = &v1alpha1.DataplaneStatus{Steering: true}
		d.timer.Reset(time.Second)
		return nil
	}
	addrs, changed := slices.Concat(u.vacated, d.hosts.takeMoved(), resliced), maps.Keys(u.services)
	if regrouped || rerouted || !d.synced || u.before != nil {
		changed, d.synced = d.cluster.serviceKeys(), true
	}
	for key := range changed {
		addrs = append(addrs, d.cluster.sharing.Addresses(key)...)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	weigher := steering.Weigher{Model: d.cluster.model}
	for _, addr := range slices.Compact(addrs) {
		d.plane.SetAddress(addr, d.listeners(addr, &weigher), d.egress.replies(addr, d.nodes))
		d.hosts.set(addr, &weigher)
	}
	d.egress.translate(rerouted)
	d.timer.Reset(time.Until(d.plane.Sync(now)))

	// The others send packets here only once this node can pass on those that are not its own.
	d.layer2.setSteering(d.plane.Err() == nil)
	status := &v1alpha1.DataplaneStatus{Steering: d.plane.Err() == nil, Gateways: d.hosts.gateways.Status(), EgressFaults: d.egress.faults}
	if !status.Steering {
		status.Error = d.plane.Err().Error()
	}
	self := d.cluster.node(d.options.node)
	status.Connections = d.drain.count(status.Steering && self != nil && self.Conditions&eligibility.Drained != 0)
	d.writers.report.dataplane = status
	return nil
}

// attraction returns how long this node may draw traffic without its speaker: for the grace on layer 2,
// and for the long restart time if a peer with graceful restart passes a test.
func (d *dataplaneComponent) attraction(restartsLong func(*config.Peer) bool) time.Duration {
	if slices.ContainsFunc(d.cluster.model.Peers, func(p *config.Peer) bool { return p.GracefulRestart && restartsLong(p) }) {
		return max(d.options.settings.Grace, v1alpha1.RestartTime)
	}
	return d.options.settings.Grace
}

// awaitsNeighbor reports whether the last speaker's rules must stay for now. They send to a node whose
// speaker may be restarting too. Rules without that node would reset its connections.
func (d *dataplaneComponent) awaitsNeighbor(now time.Time) bool {
	return !d.inheritedAt.IsZero() && now.Sub(d.inheritedAt) < inheritLimit && d.report.Unknown > 0 && d.plane.Misses(d.neighbors)
}

// regroup works out the steering nodes on each link, and reports whether they have changed.
func (d *dataplaneComponent) regroup(now time.Time) bool {
	var neighbors []dataplane.Neighbor
	nodes, awaySince := map[steering.LinkIndex]map[string]*eligibility.Node{}, map[string]time.Time{}
	for _, n := range d.report.Neighbors {
		if n.Away {
			awaySince[n.Node] = kube.Earliest(d.awaySince[n.Node], now)
			if now.Sub(awaySince[n.Node]) >= dataplane.AwayLimit {
				continue
			}
		}
		link := steering.LinkIndex(n.Via.ID)
		if nodes[link] == nil {
			nodes[link] = map[string]*eligibility.Node{d.options.node: d.steeringNode(d.options.node, d.report.Node.Conditions)}
		}
		if nodes[link][n.Node] == nil {
			nodes[link][n.Node] = d.steeringNode(n.Node, n.Conditions)
			neighbors = append(neighbors, dataplane.Neighbor{Node: n.Node, Link: link, MAC: n.MAC, Theirs: n.Prefixes, Ours: n.Via.Prefixes})
		}
	}
	// A node that has lost all its neighbours may be the one that is cut off. Without rules, it would reset their connections on its return.
	for _, l := range d.report.Links {
		if link := steering.LinkIndex(l.ID); nodes[link] == nil && d.nodes[link] != nil {
			nodes[link] = map[string]*eligibility.Node{d.options.node: d.steeringNode(d.options.node, d.report.Node.Conditions)}
		}
	}
	same := slices.EqualFunc(neighbors, d.neighbors, dataplane.Neighbor.Equal) && maps.EqualFunc(nodes, d.nodes, func(a, b map[string]*eligibility.Node) bool {
		return maps.EqualFunc(a, b, func(x, y *eligibility.Node) bool {
			return x.Conditions == y.Conditions && x.Cordoned == y.Cordoned && maps.Equal(x.Labels, y.Labels)
		})
	})
	d.awaySince, d.neighbors, d.nodes = awaySince, neighbors, nodes
	if !same {
		d.plane.SetNeighbors(neighbors)
	}
	return !same
}

// steeringNode joins what the API says of a node with the conditions that layer 2 knows of.
func (d *dataplaneComponent) steeringNode(name string, conditions eligibility.Conditions) *eligibility.Node {
	plain := &eligibility.Node{Name: name, Conditions: conditions}
	if n := d.cluster.node(name); n != nil {
		plain.Labels, plain.Cordoned, plain.Conditions = n.Labels, n.Cordoned, conditions|n.Conditions
	}
	return plain
}

func (d *dataplaneComponent) listeners(addr netip.Addr, weigher *steering.Weigher) (listeners []steering.Listener) {
	type groupKey struct {
		link steering.LinkIndex
		set  int
	}
	links := slices.Sorted(maps.Keys(d.nodes))
	for _, key := range d.cluster.sharing.Services(addr) {
		spec, s := d.cluster.services.Get(key), d.cluster.service(key)
		if s.Unsteered || !weigher.Advertises(s, addr) {
			continue
		}
		// A Service may have thousands of ports, and most have the same endpoints.
		ports, groups := d.cluster.endpoints.Pods(key, iprange.FamilyOf(addr)), map[groupKey]steering.Group{}
		for _, port := range spec.ports {
			var pods map[string]eligibility.Pods
			var set int
			if s.Local {
				pods, set = ports.Of(port.Name)
			}
			for _, link := range links {
				group, known := groups[groupKey{link, set}]
				if !known {
					group = weigher.Weigh(s, addr, pods, link, d.nodes[link])
					groups[groupKey{link, set}] = group
				}
				listeners = append(listeners, steering.Listener{Link: link, Port: port.Port, Group: group, ByClient: spec.byClient})
			}
		}
	}
	return listeners
}

// Ready keeps a rolling update from going on before the other nodes can steer to this one.
func (d *dataplaneComponent) Ready() error {
	if !d.synced && d.inheritedAt.IsZero() {
		return errors.New("waiting for the other speakers")
	}
	return nil
}

// Leave keeps the rules, because connections go on until the node itself stops.
func (d *dataplaneComponent) Leave(bool) {
	d.timer.Stop()
	d.drain.count(false)
}

func (d *dataplaneComponent) Close() {
	// A speaker that stops for an upgrade asks every router for the long restart time.
	d.plane.SetAttraction(d.attraction(func(*config.Peer) bool { return true }))
	d.plane.Close()
	d.drain.wait()
	d.hosts.gateways.Close()
	d.egress.inside.close()
}
