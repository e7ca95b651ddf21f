package balancer

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/machine"
)

// Claim is an object's relation to the providers. Its finalizers are the only record of where it may
// have balancers. A finalizer is therefore added before a balancer is created, and removed after it is deleted.
type Claim struct {
	Identity
	// Wanted names the provider that is to serve it, or is empty.
	Wanted string
	// Held names the providers whose finalizers it has.
	Held []string
	// Proven says that its status, which its author cannot write, shows a balancer.
	Proven bool
}

// ClaimOfLoadBalancer returns the Claim of a LoadBalancer.
func ClaimOfLoadBalancer(lb *v1alpha1.LoadBalancer) Claim {
	c := claimOf(KindLoadBalancer, lb, lb.Spec.ProviderRef.Name)
	c.Adopt, c.Host, c.Proven = lb.Spec.Adopt, lb.Spec.Endpoint.Host, lb.Status.ID != ""
	return c
}

// ClaimOfService returns the Claim of a Service. A Service of another type wants no provider.
func ClaimOfService(svc *corev1.Service) Claim {
	name, ours := strings.CutPrefix(ptr.Deref(svc.Spec.LoadBalancerClass, ""), v1alpha1.ProviderPrefix)
	if !ours || svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
		name = ""
	}
	c := claimOf(KindService, svc, name)
	c.Host, c.Proven = svc.Annotations[v1alpha1.AnnotationEndpoint], len(svc.Status.LoadBalancer.Ingress) > 0 &&
		meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionProvisioned) != nil && name != ""
	return c
}

func claimOf(kind string, obj metav1.Object, wanted string) (c Claim) {
	c.Owner, c.UID = Owner{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}, obj.GetUID()
	for _, finalizer := range obj.GetFinalizers() {
		if name, ours := strings.CutPrefix(finalizer, v1alpha1.ProviderPrefix); ours {
			c.Held = append(c.Held, name)
		}
	}
	if obj.GetDeletionTimestamp() == nil {
		c.Wanted = wanted
	}
	_, c.Keep = obj.GetAnnotations()[v1alpha1.AnnotationKeepBalancer]
	_, c.Moved = obj.GetAnnotations()[machine.DeleteForMove]
	return c
}

// Unwanted returns a provider that the object must leave before anything else happens.
func (c Claim) Unwanted() (provider string, found bool) {
	if i := slices.IndexFunc(c.Held, func(name string) bool { return name != c.Wanted }); i >= 0 {
		return c.Held[i], true
	}
	return "", false
}
