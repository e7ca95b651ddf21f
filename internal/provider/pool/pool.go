// Package pool is the provider that needs nothing outside the cluster: a Service gets an address
// from Berth, and kube-proxy forwards that to the backends in its EndpointSlice.
package pool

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

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/service"
	"berthlb.io/berth/internal/provider/balancer"
	"berthlb.io/berth/internal/provider/providers"
)

// adoptedRecheck is how often an adopted Service is read. It has no annotation, so no Mirror follows it.
const adoptedRecheck = 5 * time.Second

// Provider implements providers.Provider.
type Provider struct {
	Client *kube.Client
	Checks *Checks
	Writes *Writes
	// Class is the loadBalancerClass that Berth serves, and Pool the one to request. Either may be empty.
	Class, Pool string
}

// Ensure implements providers.Provider.
func (p *Provider) Ensure(ctx context.Context, r *balancer.Request) (result balancer.Result, err error) {
	if r.Service == nil && len(r.Backends) > maxBackends {
		return result, balancer.Refuse(balancer.Unsupported, "%d backends are selected, and the provider pool takes at most %d", len(r.Backends), maxBackends)
	}
	var svc, want *corev1.Service
	if r.Adopt != "" {
		svc, err = p.adopted(ctx, r)
		want, result.Recheck = svc, adoptedRecheck
	} else {
		svc, want, err = p.serviceFor(ctx, r)
	}
	if err != nil {
		return result, p.cancelIfForeign(err, r.Owner, servicePart, slicePart)
	}
	for _, port := range r.Ports {
		if _, err := servicePort(want, port); err != nil { // Only an adopted Service can lack one.
			return result, err
		}
	}
	want, whole := narrowFirst(svc, want, r.Family)
	stored := put(p.Writes, r.Identity, servicePart, kube.Services.In(p.Client, r.Namespace), svc, want)
	if stored == nil && !whole {
		stored = providers.ErrUnsettled
	}
	if !exists(svc) {
		p.Writes.cancel(r.Owner, slicePart)
		if stored != nil && !errors.Is(stored, providers.ErrUnsettled) {
			return result, providers.Following(stored)
		}
		return balancer.Result{ID: want.Name, Pending: fmt.Sprintf("Service %s is yet to be created", want.Name)}, nil
	}
	// A dead backend is taken out even while the Service cannot be written.
	if r.Service == nil {
		result.Backends, err = p.ensureSlice(ctx, r, svc)
	}
	if err := worst(stored, err); err != nil {
		return result, providers.Following(err)
	}
	result, err = describe(result, r, svc)
	return result, providers.Following(err)
}

// narrowFirst returns the next state of a Service, and whether that is want. The sources and ports that
// an edit closes get a write of their own, because a quota or a webhook may refuse the rest of it.
func narrowFirst(have, want *corev1.Service, f iprange.Family) (next *corev1.Service, whole bool) {
	next = have.DeepCopy()
	if next.Spec.LoadBalancerSourceRanges = want.Spec.LoadBalancerSourceRanges; !exists(have) || equality.Semantic.DeepEqual(next, want) {
		return want, true
	}
	next.Spec.LoadBalancerSourceRanges = balancer.CommonSources(have.Spec.LoadBalancerSourceRanges, want.Spec.LoadBalancerSourceRanges, f)
	if rest := slices.DeleteFunc(slices.Clone(have.Spec.Ports), func(old corev1.ServicePort) bool {
		return !slices.ContainsFunc(want.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == old.Name })
	}); len(rest) > 0 {
		next.Spec.Ports = rest
	}
	if equality.Semantic.DeepEqual(next, have) || equality.Semantic.DeepEqual(next, want) {
		return want, true
	}
	return next, false
}

// cancelIfForeign withdraws pending writes to what is somebody else's. After other errors they stay,
// since they may be for the settings in force.
func (p *Provider) cancelIfForeign(err error, o balancer.Owner, parts ...part) error {
	if reason := balancer.Failed(err).Reason; reason == balancer.Conflict || reason == balancer.EndpointLost {
		p.Writes.cancel(o, parts...)
	}
	return err
}

// worst prefers a definite error to ErrUnsettled.
func worst(a, b error) error {
	if errors.Is(a, providers.ErrUnsettled) {
		return cmp.Or(b, a)
	}
	return cmp.Or(a, b)
}

// describe completes a Result with what Berth has made of the Service.
func describe(result balancer.Result, r *balancer.Request, svc *corev1.Service) (balancer.Result, error) {
	result.ID = svc.Name
	for _, ingress := range svc.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil && iprange.FamilyOf(addr) == r.Family {
			result.Host = addr.String()
		}
	}
	why := func(condition string) string {
		if c := meta.FindStatusCondition(svc.Status.Conditions, condition); c != nil {
			return c.Message
		}
		return "Berth's controller has not seen it yet"
	}
	switch asked, _ := iprange.ParseAddr(r.Host); {
	case result.Host == "":
		result.Pending = fmt.Sprintf("Service %s has no address: %s", svc.Name, why(v1alpha1.ConditionAllocated))
	case r.Host != "" && r.Service == nil && asked.String() != result.Host:
		return result, balancer.Refuse(balancer.EndpointLost, "the endpoint is %.253q, but Service %s has %s: %s", r.Host, svc.Name, result.Host, why(v1alpha1.ConditionAllocated))
	case meta.IsStatusConditionFalse(svc.Status.Conditions, v1alpha1.ConditionAnnounced):
		result.Pending = fmt.Sprintf("%s is not announced: %s", result.Host, why(v1alpha1.ConditionAnnounced))
	}
	return result, nil
}

// serviceFor returns an owner's Service as it is, and as it should be.
func (p *Provider) serviceFor(ctx context.Context, r *balancer.Request) (have, want *corev1.Service, err error) {
	if r.Service != nil && len(r.Service.Spec.Selector) == 0 {
		return nil, nil, balancer.Refuse(balancer.Unsupported, "the provider pool serves only Services that have a selector; remove loadBalancerClass, and Berth serves this one itself")
	}
	have, err = get(ctx, kube.Services.In(p.Client, r.Namespace), servicePart, r.Owner)
	if err != nil {
		return nil, nil, err
	}
	want, requests := have.DeepCopy(), map[string]string{}
	switch addr, err := iprange.ParseAddr(r.Host); {
	case r.Service != nil:
		want.Labels, want.Spec.LoadBalancerIP = maps.Clone(r.Service.Labels), r.Service.Spec.LoadBalancerIP
		maps.Copy(requests, r.Service.Annotations)
	case r.Host == "":
	case err == nil && iprange.FamilyOf(addr) == r.Family:
		requests[service.AddressRequest] = r.Host
	case len(have.Status.LoadBalancer.Ingress) == 0: // One that has an address keeps working.
		return nil, nil, balancer.Refuse(balancer.Invalid, "the endpoint %.253q is no %s address, which the provider pool needs", r.Host, r.Family)
	}
	if p.Pool != "" {
		requests[service.PoolRequest] = p.Pool
	}
	mark(&want.ObjectMeta, r)
	for key := range service.Requests(have) {
		delete(want.Annotations, key)
	}
	maps.Copy(want.Annotations, requests)
	spec := &want.Spec
	spec.Type, spec.IPFamilies, spec.AllocateLoadBalancerNodePorts = corev1.ServiceTypeLoadBalancer, []corev1.IPFamily{corev1.IPFamily(r.Family.String())}, new(false)
	if p.Class != "" {
		spec.LoadBalancerClass = &p.Class
	}
	spec.Selector, spec.Ports = nil, nil
	for _, port := range r.Ports {
		name := fmt.Sprint(strings.ToLower(string(port.Protocol)), "-", port.Number)
		spec.Ports = append(spec.Ports, corev1.ServicePort{Name: name, Protocol: port.Protocol, Port: port.Number, TargetPort: intstr.FromInt32(port.Target)})
	}
	if r.Service != nil {
		s := &r.Service.Spec
		// kube-proxy translates a packet once, so a node could not pass one on to its own node
		// port. The Pods are selected directly.
		spec.Selector, spec.PublishNotReadyAddresses, spec.LoadBalancerSourceRanges = s.Selector, s.PublishNotReadyAddresses, s.LoadBalancerSourceRanges
		spec.ExternalTrafficPolicy, spec.SessionAffinity, spec.SessionAffinityConfig = s.ExternalTrafficPolicy, s.SessionAffinity, s.SessionAffinityConfig
		for i, port := range s.Ports {
			spec.Ports[i].TargetPort = port.TargetPort
		}
	}
	return have, want, nil
}

// adopted returns the user's Service that spec.adopt names. The provider never writes to it.
func (p *Provider) adopted(ctx context.Context, r *balancer.Request) (*corev1.Service, error) {
	if len(validation.IsDNS1123Label(r.Adopt)) > 0 {
		return nil, balancer.Refuse(balancer.Invalid, "spec.adopt: %.100q is not a Service's name", r.Adopt)
	}
	svc, err := read(ctx, kube.Services.In(p.Client, r.Namespace), r.Adopt)
	_, owned := OwnerOf(svc)
	switch {
	case err != nil:
		return nil, err
	case !exists(svc):
		return nil, balancer.Refuse(balancer.EndpointLost, "spec.adopt: there is no Service %s in this namespace", r.Adopt)
	case owned || svc.Spec.Type != corev1.ServiceTypeLoadBalancer || len(svc.Spec.Selector) > 0:
		return nil, balancer.Refuse(balancer.Conflict, "spec.adopt: Service %s must be of type LoadBalancer, have no selector, and be no other object's", r.Adopt)
	}
	return svc, nil
}

// servicePort returns a Service's port for one that is asked for.
func servicePort(svc *corev1.Service, port balancer.Port) (corev1.ServicePort, error) {
	i := slices.IndexFunc(svc.Spec.Ports, func(s corev1.ServicePort) bool { return s.Port == port.Number && s.Protocol == port.Protocol })
	if i < 0 {
		return corev1.ServicePort{}, balancer.Refuse(balancer.Conflict, "Service %s has no %s port %d; add it there", svc.Name, port.Protocol, port.Number)
	}
	return svc.Spec.Ports[i], nil
}

// Delete implements providers.Provider.
func (p *Provider) Delete(ctx context.Context, id balancer.Identity) error {
	p.Checks.Forget(id.Owner)
	if !p.Writes.cancelUpdates(id.Owner) {
		return providers.ErrUnsettled
	}
	err := remove(ctx, p.Writes, id, slicePart, kube.EndpointSlices.In(p.Client, id.Namespace))
	if id.Adopt == nameOf(id.Owner) {
		return err
	}
	return worst(err, remove(ctx, p.Writes, id, servicePart, kube.Services.In(p.Client, id.Namespace)))
}

// Keep implements providers.Keeper.
func (p *Provider) Keep(ctx context.Context, id balancer.Identity) error {
	p.Checks.Forget(id.Owner)
	return worst(
		retie(ctx, p.Writes, id, slicePart, kube.EndpointSlices.In(p.Client, id.Namespace), (*discoveryv1.EndpointSlice).DeepCopy),
		retie(ctx, p.Writes, id, servicePart, kube.Services.In(p.Client, id.Namespace), (*corev1.Service).DeepCopy))
}
