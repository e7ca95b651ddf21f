package provider

import (
	"sync"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/provider/balancer"
)

// departures remembers the LoadBalancers that are being moved while their balancers are kept. clusterctl
// marks one, strips its finalizers and deletes it without a pause, so the loop may never see the mark.
type departures struct {
	mu      sync.Mutex
	byOwner map[balancer.Owner]balancer.Identity
}

// see is given every version of every LoadBalancer.
func (d *departures) see(lb *v1alpha1.LoadBalancer) {
	id := balancer.ClaimOfLoadBalancer(lb).Identity
	d.mu.Lock()
	defer d.mu.Unlock()
	if id.Keep && id.Moved {
		d.byOwner[id.Owner] = id
	} else {
		delete(d.byOwner, id.Owner)
	}
}

func (d *departures) get(owner balancer.Owner) (id balancer.Identity, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	id, found = d.byOwner[owner]
	return id, found
}

// forget leaves a later object of the same name alone.
func (d *departures) forget(id balancer.Identity) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byOwner[id.Owner] == id {
		delete(d.byOwner, id.Owner)
	}
}
