package provider

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/machine"
	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/pool"
)

var (
	loadBalancers = kube.NewKind[v1alpha1.LoadBalancer, v1alpha1.LoadBalancerList](v1alpha1.GroupVersion, "loadbalancers")
	configs       = kube.NewKind[v1alpha1.LoadBalancerProvider, v1alpha1.LoadBalancerProviderList](v1alpha1.GroupVersion, "loadbalancerproviders").ClusterScoped()
)

// kindProvider stands for a LoadBalancerProvider among the owners.
const kindProvider = "LoadBalancerProvider"

// view is the cluster as the provider sees it. The loop is the consumer of its Mirrors.
type view struct {
	wake kube.Signal
	// required leaves out the Machines, so that trouble with Cluster API delays only the balancers that select Machines.
	required kube.Watchers

	loadBalancers *kube.Mirror[mirrored[*v1alpha1.LoadBalancer]]
	services      *kube.Mirror[mirrored[*corev1.Service]]
	configs       *kube.Mirror[mirrored[*v1alpha1.LoadBalancerProvider]]
	namespaces    *kube.Mirror[labels.Set]
	nodes         *kube.Mirror[machine.Machine]
	apiServers    *kube.Mirror[machine.APIServers]
	slices        *kube.Mirror[discoveryv1.EndpointSlice]
	// machines has a Mirror for the current version of Cluster API, and one for the older.
	// inUse is one of them, or nil. noMachines then says why.
	machines   [2]*kube.Mirror[machine.Machine]
	inUse      *kube.Mirror[machine.Machine]
	noMachines error

	infrastructure *infrastructure
	ports          *ports
	departures     *departures
}

func newView(c *kube.Client) *view {
	wake := kube.NewSignal()
	departures := &departures{byOwner: map[balancer.Owner]balancer.Identity{}}
	v := &view{
		wake: wake, departures: departures,
		loadBalancers: kube.NewMirror(loadBalancers.In(c, ""), wake, func(lb *v1alpha1.LoadBalancer) *mirrored[*v1alpha1.LoadBalancer] {
			departures.see(lb)
			return mirror(lb)
		}),
		services:   kube.NewMirror(kube.Services.In(c, ""), wake, relevantService),
		configs:    kube.NewMirror(configs.In(c, ""), wake, mirror),
		namespaces: kube.NewMirror(kube.Namespaces.In(c, ""), wake, func(ns *corev1.Namespace) *labels.Set { return new(labels.Set(ns.Labels)) }),
		nodes:      kube.NewMirror(kube.Nodes.In(c, ""), wake, machine.FromNode),
		apiServers: kube.NewMirror(kube.EndpointSlices.In(c, corev1.NamespaceDefault).Named("kubernetes"), wake, machine.FromSlice),
		slices:     kube.NewMirror(kube.EndpointSlices.In(c, "").Labelled(discoveryv1.LabelManagedBy+"="+pool.Manager), wake, kube.Whole),
		machines: [2]*kube.Mirror[machine.Machine]{
			kube.NewMirror(kube.NewKind[machine.Object, machine.List](machine.Current, "machines").In(c, ""), wake, machine.FromObject),
			kube.NewMirror(kube.NewKind[machine.Object, machine.List](machine.Older, "machines").In(c, ""), wake, machine.FromObject),
		},
	}
	v.infrastructure, v.ports = newInfrastructure(c, wake), newPorts(c, wake)
	v.required = kube.Watchers{v.loadBalancers, v.services, v.configs, v.namespaces, v.nodes, v.apiServers, v.slices}
	return v
}

// relevantService keeps the Services that have or had a balancer, and those that are one.
func relevantService(svc *corev1.Service) *mirrored[*corev1.Service] {
	claim := balancer.ClaimOfService(svc)
	if _, made := pool.OwnerOf(svc); made || claim.Wanted != "" || len(claim.Held) > 0 || meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionProvisioned) != nil {
		return mirror(svc)
	}
	return nil
}

// fallbackPoll is how often run checks whether the older version of Cluster API is needed.
const fallbackPoll = 250 * time.Millisecond

func (v *view) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { v.required.Run(ctx) })
	wg.Go(func() { v.infrastructure.run(ctx) })
	wg.Go(func() { v.ports.run(ctx) })
	wg.Go(func() { v.machines[0].Run(ctx) })
	// The older version is only a fallback: each of its objects would pass a conversion webhook.
	for !v.machines[0].Absent() {
		if !kube.Sleep(ctx, fallbackPoll) {
			return
		}
	}
	v.machines[1].Run(ctx)
}

// incomplete says why nothing can be decided yet, or returns nil.
func (v *view) incomplete() error {
	switch {
	case !v.required.Synced():
		return errors.New("listing the cluster")
	case v.loadBalancers.Absent() || v.configs.Absent():
		return errors.New("the CRDs of LoadBalancer and LoadBalancerProvider are not both installed")
	}
	return nil
}

// current reports whether every required watch runs, and its list has been taken in. Any goroutine may call it.
func (v *view) current() bool {
	return v.loadBalancers.Current() && v.services.Current() && v.configs.Current() && v.namespaces.Current() &&
		v.nodes.Current() && v.apiServers.Current() && v.slices.Current() && v.incomplete() == nil
}

// update brings the view up to date. It marks the objects to reconcile, and invalidates
// the owners whose balancers have changed.
func (v *view) update(markDirty, invalidate func(balancer.Owner)) {
	named := func(kind string, key kube.Key) balancer.Owner {
		return balancer.Owner{Kind: kind, Namespace: key.Namespace, Name: key.Name}
	}
	changedLBs, changedServices := v.loadBalancers.Changes(), v.services.Changes()
	for _, c := range changedLBs {
		markDirty(named(balancer.KindLoadBalancer, c.Key))
	}
	for _, c := range changedServices {
		markDirty(named(balancer.KindService, c.Key))
		if owner, made := pool.OwnerOf(cmp.Or(c.New, c.Old).obj); made {
			invalidate(owner)
		}
	}
	for _, c := range v.slices.Changes() {
		if owner, made := pool.OwnerOf(cmp.Or(c.New, c.Old)); made {
			invalidate(owner)
		}
	}

	changedConfigs := v.configs.Changes()
	for _, c := range changedConfigs {
		markDirty(named(kindProvider, c.Key))
	}

	// These changes can affect any object. Reconciling an unaffected one costs no call.
	everywhere := len(changedConfigs)+len(v.nodes.Changes())+len(v.apiServers.Changes()) > 0
	namespaces := map[string]bool{}
	for _, c := range v.namespaces.Changes() {
		namespaces[c.Key.Name] = true
	}
	everywhere = v.updateMachines(namespaces) || everywhere
	if everywhere || len(namespaces)+len(changedLBs) > 0 {
		v.infrastructure.want(v.unaddressed())
	}
	v.infrastructure.takeChanges(namespaces)
	if v.ports.update() {
		for key := range v.loadBalancers.All() {
			markDirty(named(balancer.KindLoadBalancer, key))
		}
	}
	if everywhere || len(namespaces) > 0 {
		v.eachClaim(func(c balancer.Claim) {
			if everywhere || namespaces[c.Namespace] {
				markDirty(c.Owner)
			}
		})
	}
	if everywhere || len(namespaces)+len(changedLBs)+len(changedServices) > 0 {
		for key := range v.configs.All() {
			markDirty(named(kindProvider, key))
		}
	}
}

var (
	errListingMachines = errors.New("the Machines have not been listed yet; if that lasts, the provider's log says why")
	errNoClusterAPI    = errors.New("there is no Machine of cluster.x-k8s.io in this cluster; install Cluster API, or select the kind Node")
)

// updateMachines notes the namespaces whose Machines have changed, and reports whether all may have.
func (v *view) updateMachines(namespaces map[string]bool) bool {
	before, why := v.inUse, v.noMachines
	v.inUse, v.noMachines = nil, errNoClusterAPI
	for _, m := range slices.Backward(v.machines[:]) {
		synced, absent := m.Synced(), m.Absent()
		for _, c := range m.Changes() {
			namespaces[c.Key.Namespace] = true
		}
		if !synced {
			v.inUse, v.noMachines = nil, errListingMachines
		} else if !absent {
			v.inUse, v.noMachines = m, nil
		}
	}
	return v.inUse != before || !errors.Is(v.noMachines, why)
}

// unaddressed returns the infrastructure machines of the selected Machines that have no addresses.
func (v *view) unaddressed() (refs []machine.Reference) {
	if v.inUse == nil {
		return nil
	}
	for key, m := range v.inUse.All() {
		if m.Infrastructure.Name == "" {
			continue
		}
		for lb := range v.loadBalancers.Values() {
			if lb.obj.Namespace == key.Namespace && balancer.SelectsMachine(lb.obj, m) {
				refs = append(refs, m.Infrastructure)
				break
			}
		}
	}
	return refs
}

func (v *view) eachClaim(visit func(balancer.Claim)) {
	for lb := range v.loadBalancers.Values() {
		visit(balancer.ClaimOfLoadBalancer(lb.obj))
	}
	for svc := range v.services.Values() {
		visit(balancer.ClaimOfService(svc.obj))
	}
}

// subject returns an owner, or nil if it is gone.
func (v *view) subject(c *kube.Client, owner balancer.Owner) subject {
	key := kube.Key{Namespace: owner.Namespace, Name: owner.Name}
	if lb := v.loadBalancers.Get(key); lb != nil && owner.Kind == balancer.KindLoadBalancer {
		return loadBalancer{stored[*v1alpha1.LoadBalancer]{lb, v1alpha1.GroupVersion.String(), owner.Kind, loadBalancers.In(c, key.Namespace), v.loadBalancers}}
	}
	if svc := v.services.Get(key); svc != nil && owner.Kind == balancer.KindService {
		return service{stored[*corev1.Service]{svc, "v1", owner.Kind, kube.Services.In(c, key.Namespace), v.services}}
	}
	return nil
}

// cluster returns where the backends of a namespace's balancers come from.
func (v *view) cluster(namespace string) balancer.Cluster {
	c := balancer.Cluster{Nodes: slices.Collect(v.nodes.Values()), NoMachines: v.noMachines, Now: time.Now()}
	for servers := range v.apiServers.Values() {
		c.APIServers = *servers
	}
	if v.inUse != nil {
		for key, m := range v.inUse.All() {
			if key.Namespace == namespace {
				c.Machines = append(c.Machines, v.infrastructure.complete(m))
			}
		}
	}
	return c
}

// config returns a provider's object, and an error if it is missing or does not admit the namespace.
func (v *view) config(name, namespace string) (*v1alpha1.LoadBalancerProvider, error) {
	config := balancer.Default()
	if m := v.configs.Get(kube.Key{Name: name}); m != nil {
		config = m.obj
	} else if name != v1alpha1.DefaultProvider {
		return nil, balancer.Refuse(balancer.ProviderNotFound, "there is no LoadBalancerProvider %s", name)
	}
	return config, v.admit(config, namespace)
}

func (v *view) admit(config *v1alpha1.LoadBalancerProvider, namespace string) error {
	return balancer.Admit(config, namespace, *cmp.Or(v.namespaces.Get(kube.Key{Name: namespace}), &labels.Set{}))
}

// usage returns a provider's object, or nil, and whether any balancer depends on it or is about to.
func (v *view) usage(client *kube.Client, name string) (config *stored[*v1alpha1.LoadBalancerProvider], used bool) {
	m := v.configs.Get(kube.Key{Name: name})
	if m == nil {
		return nil, false
	}
	v.eachClaim(func(c balancer.Claim) {
		used = used || slices.Contains(c.Held, name) || c.Wanted == name && m.obj.DeletionTimestamp == nil && v.admit(m.obj, c.Namespace) == nil
	})
	return &stored[*v1alpha1.LoadBalancerProvider]{m, v1alpha1.GroupVersion.String(), kindProvider, configs.In(client, ""), v.configs}, used
}
