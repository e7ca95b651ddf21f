package manifest

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/internal/kube/object"
)

// Foreign is configuration that Berth reads only to convert it. At most one of the fields
// after Object is set. With none, it is of a kind that cannot be converted.
type Foreign struct {
	*Object
	// KubeVIP is the data of the ConfigMap of kube-vip's cloud provider.
	KubeVIP      map[string]string
	CiliumPool   *CiliumPool
	CiliumPolicy *CiliumPolicy
	AddressPool  *AddressPool
}

// CiliumPool is the spec of a CiliumLoadBalancerIPPool.
type CiliumPool struct {
	Blocks []CiliumBlock `json:"blocks"`
	// CIDRs is the older name of Blocks.
	CIDRs             []CiliumBlock         `json:"cidrs"`
	ServiceSelector   *metav1.LabelSelector `json:"serviceSelector"`
	AllowFirstLastIPs string                `json:"allowFirstLastIPs"`
	Disabled          bool                  `json:"disabled"`
}

// CiliumBlock is a CIDR, a range, or with only Start one address.
type CiliumBlock struct {
	CIDR  string `json:"cidr"`
	Start string `json:"start"`
	Stop  string `json:"stop"`
}

// CiliumPolicy is the spec of a CiliumL2AnnouncementPolicy.
type CiliumPolicy struct {
	ServiceSelector *metav1.LabelSelector `json:"serviceSelector"`
	NodeSelector    *metav1.LabelSelector `json:"nodeSelector"`
	// Interfaces has regular expressions.
	Interfaces      []string `json:"interfaces"`
	ExternalIPs     bool     `json:"externalIPs"`
	LoadBalancerIPs bool     `json:"loadBalancerIPs"`
}

// AddressPool is the spec of the kind that MetalLB had before IPAddressPool.
type AddressPool struct {
	v1beta1.IPAddressPoolSpec `json:",inline"`

	Protocol          string                         `json:"protocol"`
	BGPAdvertisements []v1beta1.BGPAdvertisementSpec `json:"bgpAdvertisements"`
}

// isKubeVIP goes by the keys too, since the ConfigMap may have any name.
func isKubeVIP(cm *corev1.ConfigMap) bool {
	for key := range cm.Data {
		form, scope, _ := strings.Cut(key, "-")
		if (form == "cidr" || form == "range") && (scope == "global" || strings.Contains(cm.Name, "vip")) {
			return true
		}
	}
	return false
}

// addForeign reports whether o is of another load balancer's kinds.
func (s *Set) addForeign(o *Object) bool {
	f := &Foreign{Object: o}
	switch group, _, _ := strings.Cut(o.apiVersion, "/"); {
	case group == v1beta1.GroupVersion.Group && o.Kind == "AddressPool":
		f.AddressPool = foreignSpec[AddressPool](s, f)
	case group != "cilium.io":
		return false
	case o.Kind == "CiliumLoadBalancerIPPool":
		f.CiliumPool = foreignSpec[CiliumPool](s, f)
	case o.Kind == "CiliumL2AnnouncementPolicy":
		f.CiliumPolicy = foreignSpec[CiliumPolicy](s, f)
	case strings.HasPrefix(o.Kind, "CiliumBGP"):
		foreignSpec[json.RawMessage](s, f)
	default:
		return false
	}
	return true
}

// foreignSpec decodes f, and adds it to the Set if it is usable.
func foreignSpec[S any](s *Set, f *Foreign) *S {
	var decoded struct {
		metav1.PartialObjectMetadata
		Spec   S               `json:"spec"`
		Status json.RawMessage `json:"status"`
	}
	f.Object.Object, f.foreign = &decoded.PartialObjectMetadata, true
	if data, ok := s.admit(f.Object, configurationWeight); ok && s.note(unmarshal(f.Object, data, &decoded)) {
		s.Foreign, s.Findings = append(s.Foreign, f), append(s.Findings, f.checkSchema()...)
	}
	return &decoded.Spec
}

// Unconverted says of each Foreign object that applying it would not configure Berth.
func (s *Set) Unconverted() (findings []Finding) {
	for _, f := range s.Foreign {
		switch {
		case f.AddressPool != nil:
			findings = append(findings, f.Findingf(Error, "kind", "AddressPool is no longer served; kubectl berth convert makes an IPAddressPool and an advertisement of it"))
		case f.Convertible():
			findings = append(findings, f.Findingf(Warning, "", "Berth does not read this object; kubectl berth convert makes Berth's objects of it"))
		}
	}
	return findings
}

// Convertible reports whether Berth has objects for what f says.
func (f *Foreign) Convertible() bool {
	return f.KubeVIP != nil || f.CiliumPool != nil || f.CiliumPolicy != nil || f.AddressPool != nil
}

// Derive returns an Object that is made from f. Findings about it have f's lines.
func (f *Foreign) Derive(obj object.Object) *Object {
	return &Object{Object: obj, Kind: obj.GetObjectKind().GroupVersionKind().Kind, File: f.File, tree: f.tree}
}
