package snapshot

import (
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/bgp/routes"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
)

// Decision is what the controller decides for a Cluster, once its writes have landed.
type Decision struct {
	Cluster   *Cluster
	Model     *config.Model
	Allocator *allocator.Allocator
	Tracker   *status.Tracker
	// Nodes is by name, with what their speakers report in Reports.
	Nodes   []*eligibility.Node
	Reports map[string]v1alpha1.SpeakerReport

	// services is as the API server would have them by now.
	services  map[service.Key]*service.Service
	input     config.Input
	evaluator *routes.Evaluator
	// leases is by owner.
	leases map[string]*v1alpha1.AddressLease
	// granted has the owner and pool of each lease with a stand-in. It is nil until AssumeNetwork.
	granted map[[2]string]bool
}

// Decide decides as a new leader would. The Cluster must be whole.
func (c *Cluster) Decide() *Decision { return c.decide(false) }

// DecidePartial is Decide for a Cluster that has only some of the configuration.
func (c *Cluster) DecidePartial() *Decision { return c.decide(true) }

func (c *Cluster) decide(partial bool) *Decision {
	term := int32(1)
	if c.Lease != nil {
		term += ptr.Deref(c.Lease.Spec.LeaseTransitions, 0)
	}
	settings := c.Settings.Allocator(term)
	settings.Quiet = 0 // All the objects are here.
	settings.Forecast = true
	d := &Decision{
		Cluster: c, Allocator: allocator.New(settings), Tracker: status.NewTracker(),
		Reports: maps.Clone(c.Speakers), services: map[service.Key]*service.Service{},
	}
	d.Tracker.AllocateOnly = c.Settings.AllocateOnly
	d.Allocator.SetFreed(c.Freed)
	d.Allocator.SetOccupied(c.Occupied)
	for name, nsLabels := range c.Namespaces {
		d.Allocator.SetNamespace(name, nsLabels)
	}
	d.addNodes()
	d.addLeases()
	for _, key := range slices.SortedFunc(maps.Keys(c.Services), service.Compare) {
		if svc := c.Served(key); svc != nil {
			d.services[key] = svc
			d.Allocator.SetService(svc)
			d.Tracker.Introduce(svc)
		}
	}
	for key, addrs := range c.ExternalIPs {
		d.Allocator.SetExternalIPs(key, addrs)
	}
	for _, h := range c.Heartbeats {
		d.Tracker.SetHeartbeat(nil, h, c.Time)
	}
	d.Tracker.ExpireHeartbeats(c.Time.Add(-clockSlack))
	for _, s := range c.Slices {
		d.Tracker.SetSlice(nil, s)
	}
	for _, a := range c.Announcers {
		d.Tracker.SetAnnouncer(nil, a)
	}
	d.Allocator.SetWithheld(d.Tracker.Occupants())

	d.input = config.Input{Stored: c.Stored, Tenants: d.Allocator, Partial: partial}
	for _, obj := range c.Config {
		d.input.Documents = append(d.input.Documents, obj.Document)
	}
	d.resolve()
	d.followPrefixes()
	d.settle(c.Time)
	return d
}

func (d *Decision) addNodes() {
	inventory.ExpireRestarts(d.Reports, d.Cluster.Time)
	for _, node := range d.Cluster.Nodes {
		n := inventory.Node(node)
		if d.Reports != nil {
			n = inventory.WithSpeaker(n, d.Reports)
		}
		d.Nodes = append(d.Nodes, &n)
		d.Allocator.SetNodeAddrs(nil, n.Addresses)
	}
	for _, report := range d.Reports {
		d.Allocator.SetLinkAddrs(nil, inventory.LinkAddrs(&report))
	}
	d.Tracker.SetNodes(d.Nodes, d.Reports)
}

func (d *Decision) resolve() {
	d.input.Leased = d.Allocator.Leased()
	d.Model = config.Resolve(d.input)
	d.Allocator.SetModel(d.Model)
	d.Tracker.SetModel(d.Model)
	d.evaluator = routes.NewEvaluator(d.Model, d.Tracker.RoutingNodes())
}

// Records returns the last valid versions that the controller would store.
func (d *Decision) Records() map[config.Ref]*config.Version {
	return d.Model.Records(d.Allocator.Orphans())
}

// settle simulates the API server. It feeds each decided status back to the allocator,
// since only that frees an address for other Services.
func (d *Decision) settle(now time.Time) {
	for {
		released, decided := d.Allocator.Revision().Released, d.Allocator.Settle(now)
		if len(decided) == 0 && !d.grantLeases() {
			return
		}
		for _, key := range decided {
			outcome, written := d.Allocator.Outcome(key), *d.services[key]
			written.Addrs, written.Release = slices.Concat(outcome.Addrs, outcome.Others()), nil
			written.Record, written.Hint = outcome.Record, outcome.Hint(written.Hint)
			d.services[key] = &written
			d.Allocator.SetService(&written)
			d.Tracker.SetService(key, &written, outcome.Addrs)
		}
		if d.Model.AwaitsRelease && d.Allocator.Revision().Released != released {
			d.input.Stored = d.Records()
			d.resolve()
		}
	}
}

// Advance moves on to the next time at which something is decided with nothing changed,
// and returns that time. It returns false if there is none.
func (d *Decision) Advance() (time.Time, bool) {
	next := d.Allocator.Deadline()
	if next.IsZero() {
		return next, false
	}
	d.settle(next)
	return next, true
}
