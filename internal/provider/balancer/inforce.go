package balancer

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/machine"
	"berthlb.io/berth/internal/kube/service"
)

// What is in force is the last settings that a provider carried out. They are kept in the status,
// because an author who could write them could have any refused edit applied.

// SettingsOf returns what to keep once a LoadBalancer's spec has been carried out.
func SettingsOf(spec *v1alpha1.LoadBalancerSpec) *v1alpha1.LoadBalancerSettings {
	return &v1alpha1.LoadBalancerSettings{Ports: spec.Ports, Backends: spec.Backends, HealthCheck: spec.HealthCheck, Host: spec.Endpoint.Host}
}

// InForceForLoadBalancer returns the balancer to keep while a LoadBalancer's spec cannot be carried out, or nil.
func InForceForLoadBalancer(lb *v1alpha1.LoadBalancer, c Cluster) *Desired {
	settings := lb.Status.InForce
	if settings == nil {
		return nil
	}
	old := *lb
	old.Spec.Ports, old.Spec.Backends, old.Spec.HealthCheck, old.Spec.Endpoint.Host = settings.Ports, settings.Backends, settings.HealthCheck, settings.Host
	d, err := ForLoadBalancer(&old, c)
	if err != nil && settings.Backends.Kind == v1alpha1.BackendMachine {
		// The Machines are unknown. The backends that the balancer has are still checked.
		old.Spec.Backends, c.Nodes = v1alpha1.Backends{Kind: v1alpha1.BackendNode}, nil
		for _, b := range lb.Status.Backends {
			for _, m := range machine.FromRecord(b.Address) {
				m.Name, c.Nodes = b.Name, append(c.Nodes, m)
			}
		}
		if d, err = ForLoadBalancer(&old, c); err == nil {
			d.Standby, d.recordedSince = true, lb.Status.RecordedSince
		}
	}
	if err != nil {
		return nil
	}
	// A port that the edit removes is closed, unless that would leave none.
	if rest := slices.DeleteFunc(slices.Clone(d.Ports), func(p Port) bool {
		return !slices.ContainsFunc(lb.Spec.Ports, func(q v1alpha1.LoadBalancerPort) bool { return q.Port == p.Number && q.Protocol == p.Protocol })
	}); len(rest) > 0 {
		d.Ports = rest
	}
	return d
}

// serviceSettings is what a provider reads of a Service.
type serviceSettings struct {
	Labels      map[string]string  `json:"labels,omitempty"`
	Annotations map[string]string  `json:"annotations,omitempty"`
	Spec        corev1.ServiceSpec `json:"spec"`
}

// maxMessage is the API's limit on a condition's message.
const maxMessage = 32768

// SettingsOfService returns the message of the condition v1alpha1.ConditionInForce, if it fits.
func SettingsOfService(svc *corev1.Service) (message string, fits bool) {
	s := serviceSettings{svc.Labels, service.Requests(svc), svc.Spec}
	s.Annotations[v1alpha1.AnnotationEndpoint], s.Spec.LoadBalancerSourceRanges = svc.Annotations[v1alpha1.AnnotationEndpoint], sourcesOf(svc)
	text, err := json.Marshal(s)
	return string(text), err == nil && len(text) <= maxMessage
}

// InForceForService is InForceForLoadBalancer for a Service. It admits no client that the Service now excludes.
func InForceForService(svc *corev1.Service, c Cluster) *Desired {
	var s serviceSettings
	stored := meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionInForce)
	if stored == nil || json.Unmarshal([]byte(stored.Message), &s) != nil {
		return nil
	}
	old := &corev1.Service{ObjectMeta: svc.ObjectMeta, Spec: s.Spec}
	old.Labels, old.Annotations = s.Labels, map[string]string{}
	maps.Copy(old.Annotations, s.Annotations)
	claim := ClaimOfService(svc)
	if ClaimOfService(old).Wanted != claim.Wanted {
		return nil
	}

	// The API server has carried out its part of the edit. A node port that it has released may
	// be another Service's by now.
	old.Spec.Ports = nil
	for _, p := range s.Spec.Ports {
		if i := slices.IndexFunc(svc.Spec.Ports, func(q corev1.ServicePort) bool { return q.Port == p.Port && q.Protocol == p.Protocol }); i >= 0 && (p.NodePort == 0 || svc.Spec.Ports[i].NodePort != 0) {
			p.NodePort = svc.Spec.Ports[i].NodePort
			old.Spec.Ports = append(old.Spec.Ports, p)
		}
	}
	old.Spec.ExternalTrafficPolicy, old.Spec.HealthCheckNodePort = svc.Spec.ExternalTrafficPolicy, svc.Spec.HealthCheckNodePort
	closed := len(old.Spec.Ports) == 0
	if closed {
		old.Spec.Ports = s.Spec.Ports
	}
	d, err := ForService(old, c)
	if err != nil {
		return nil
	}
	d.Keep, d.Moved = claim.Keep, claim.Moved
	sources := &d.Service.Spec.LoadBalancerSourceRanges
	if *sources = CommonSources(*sources, sourcesOf(svc), d.Family); closed {
		*sources = []string{nobody[d.Family]}
	}
	return d
}
