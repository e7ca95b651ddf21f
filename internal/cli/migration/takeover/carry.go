package takeover

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berthlb.io/berth/internal/cli/migration"
)

// Carry makes of the manifest what the chart renders with these values, in this namespace. The plugin has neither
// the chart nor Helm, and the manifest may have been edited. A test compares the result with Helm's.
func (m *Manifest) Carry(namespace string, v migration.Values) error {
	if v.Speaker.Enabled != nil && !*v.Speaker.Enabled {
		m.support = slices.DeleteFunc(m.support, func(o Object) bool { return o.GetLabels()[labelComponent] == migration.PartSpeaker })
		m.speaker = nil
		setFlag(&m.controller.Spec.Template, "--allocate-only")
	} else if m.speaker == nil {
		return errors.New("the manifest has no DaemonSet of Berth's speaker, so nothing would announce")
	}
	carryCommon(&m.controller.Spec.Template, namespace, v, v.Controller)
	if m.speaker != nil {
		carrySpeaker(&m.speaker.Spec.Template, v.Speaker)
		carryCommon(&m.speaker.Spec.Template, namespace, v, v.Speaker.Placement)
	}
	if v.NetworkPolicies.Enabled && !slices.ContainsFunc(m.support, func(o Object) bool { return refOf(o).TypeMeta == networkPolicies.TypeMeta }) {
		m.support = append(m.support, m.controllerPolicy(v.NetworkPolicies.APIPort))
	}
	m.moveTo(namespace)
	return nil
}

func (m *Manifest) moveTo(namespace string) {
	before := m.controller.Namespace
	for _, o := range m.Objects() {
		if o.GetNamespace() == before && before != "" {
			o.SetNamespace(namespace)
		}
		if binding, binds := o.(*rbacv1.RoleBinding); binds {
			for i, s := range binding.Subjects {
				if s.Namespace == before {
					binding.Subjects[i].Namespace = namespace
				}
			}
		}
	}
}

// setFlag replaces a flag of the Pod's first container, or adds it.
func setFlag(pod *corev1.PodTemplateSpec, flag string) {
	nameOf := func(arg string) string { name, _, _ := strings.Cut(arg, "="); return name }
	c := &pod.Spec.Containers[0]
	if i := slices.IndexFunc(c.Args, func(arg string) bool { return nameOf(arg) == nameOf(flag) }); i >= 0 {
		c.Args[i] = flag
	} else {
		c.Args = append(c.Args, flag)
	}
}

func withEntries(m, more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, m)
	maps.Copy(all, more)
	return all
}

func carryCommon(pod *corev1.PodTemplateSpec, namespace string, v migration.Values, p migration.Placement) {
	setFlag(pod, "--namespace="+namespace)
	setFlag(pod, "--config="+v.LegacyConfigMap)
	if v.LoadBalancerClass != "" {
		setFlag(pod, "--lb-class="+v.LoadBalancerClass)
	}
	carryMetrics(pod, v.Prometheus)
	spec := &pod.Spec
	spec.NodeSelector = withEntries(spec.NodeSelector, p.NodeSelector)
	for _, t := range p.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(known corev1.Toleration) bool { return known.MatchToleration(&t) }) {
			spec.Tolerations = append(spec.Tolerations, t)
		}
	}
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(p.Affinity.NodeAffinity, spec.Affinity.NodeAffinity)
}

func carryMetrics(pod *corev1.PodTemplateSpec, v migration.PrometheusValues) {
	c, scheme := &pod.Spec.Containers[0], cmp.Or(v.Scheme, "https")
	if port := v.MetricsPort; port != nil {
		setFlag(pod, fmt.Sprint("--port=", *port))
		if c.Ports = nil; *port == 0 {
			c.Args = slices.DeleteFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "--metrics-scheme=") })
		} else {
			setFlag(pod, "--metrics-scheme="+scheme)
			c.Ports = []corev1.ContainerPort{{Name: "monitoring", ContainerPort: int32(*port)}}
		}
	}
	if v.ScrapeAnnotations && len(c.Ports) > 0 {
		pod.Annotations = withEntries(pod.Annotations, map[string]string{
			"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(int(c.Ports[0].ContainerPort)), "prometheus.io/scheme": scheme,
		})
	}
}

func carrySpeaker(pod *corev1.PodTemplateSpec, v migration.SpeakerValues) {
	for _, f := range []struct {
		set  bool
		flag string
	}{
		{v.Memberlist.BindPort != 0, fmt.Sprint("--ml-bindport=", v.Memberlist.BindPort)},
		{v.WANConfig, "--ml-wan-config"},
		{v.IgnoreExcludeLB, "--ignore-exclude-lb"},
		{v.GratuitousARPInterval != 0, fmt.Sprint("--gratuitous-arp-interval=", v.GratuitousARPInterval)},
	} {
		if f.set {
			setFlag(pod, f.flag)
		}
	}
	for _, flag := range v.ExtraArgs {
		setFlag(pod, flag)
	}
	if v.TolerateMaster != nil && !*v.TolerateMaster {
		pod.Spec.Tolerations = slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return slices.Contains(migration.MasterTaints, t.Key) })
	}
}

// controllerPolicy allows the port of the API server's Service and that of the server, since network plugins differ in which they see.
func (m *Manifest) controllerPolicy(apiPort int32) *networkingv1.NetworkPolicy {
	tcp := func(numbers ...int32) (ports []networkingv1.NetworkPolicyPort) {
		for _, n := range slices.Compact(numbers) {
			ports = append(ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(n))})
		}
		return ports
	}
	const servicePort, usualPort = 443, 6443
	p := &networkingv1.NetworkPolicy{TypeMeta: networkPolicies.TypeMeta, ObjectMeta: *m.controller.ObjectMeta.DeepCopy(), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *m.controller.Spec.Selector, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		Egress: []networkingv1.NetworkPolicyEgressRule{{Ports: tcp(servicePort, cmp.Or(apiPort, usualPort))}},
	}}
	for _, port := range m.controller.Spec.Template.Spec.Containers[0].Ports {
		p.Spec.Ingress = append(p.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{Ports: tcp(port.ContainerPort)})
	}
	return p
}
