package migration

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"berthlb.io/berth/internal/config/installation"
)

// Values is a part of the chart's values.
type Values struct {
	LoadBalancerClass string              `json:"loadBalancerClass,omitempty"`
	LegacyConfigMap   string              `json:"legacyConfigMap,omitempty"`
	Prometheus        PrometheusValues    `json:"prometheus,omitzero"`
	NetworkPolicies   NetworkPolicyValues `json:"networkpolicies,omitzero"`
	Controller        Placement           `json:"controller,omitzero"`
	Speaker           SpeakerValues       `json:"speaker,omitzero"`
}

// Settings returns those that a controller has with these values.
func (v *Values) Settings() *installation.Settings {
	s := installation.Defaults()
	s.Class, s.ConfigMap, s.TenantConfigMaps = v.LoadBalancerClass, v.LegacyConfigMap, false
	return &s
}

// PrometheusValues says how metrics are served.
type PrometheusValues struct {
	MetricsPort       *int   `json:"metricsPort,omitempty"`
	Scheme            string `json:"scheme,omitempty"`
	ScrapeAnnotations bool   `json:"scrapeAnnotations,omitempty"`
}

// NetworkPolicyValues lets the controller reach the API server.
type NetworkPolicyValues struct {
	Enabled bool  `json:"enabled,omitempty"`
	APIPort int32 `json:"apiPort,omitempty"`
}

// Placement says which nodes a program runs on.
type Placement struct {
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	// Helm merges this with the anti-affinity of metallb-values.yaml.
	Affinity corev1.Affinity `json:"affinity,omitzero"`
}

// SpeakerValues is the speaker's.
type SpeakerValues struct {
	Placement       `json:",inline"`
	Enabled         *bool            `json:"enabled,omitempty"`
	TolerateMaster  *bool            `json:"tolerateMaster,omitempty"`
	IgnoreExcludeLB bool             `json:"ignoreExcludeLB,omitempty"`
	WANConfig       bool             `json:"wanConfig,omitempty"`
	Memberlist      MemberlistValues `json:"memberlist,omitzero"`
	ExtraArgs       []string         `json:"extraArgs,omitempty"`
	// GratuitousARPInterval is in seconds.
	GratuitousARPInterval int `json:"gratuitousARPInterval,omitempty"`
}

// MemberlistValues says where speakers gossip.
type MemberlistValues struct {
	BindPort int `json:"mlBindPort,omitempty"`
}

const (
	gossipPort       = 7946
	metricsPort      = 9120
	plainMetricsPort = 7472 // MetalLB's up to 0.15
)

const (
	// StoppedLabel is on no node. A node selector with it stops MetalLB's speakers.
	StoppedLabel = "berthlb.io/stopped"
	// NodeLabel is on the nodes that are still MetalLB's, while a takeover goes node by node.
	NodeLabel = "berthlb.io/metallb"
	// NoPool is the name of no pool, and of the L2Advertisement that a takeover makes invalid on purpose.
	NoPool = "berth-migration"
)

const keepValue = "migrate carries this over; keep %s in the chart's values when you upgrade"

// setting reports one that the stock manifest lacks.
func (c *checker) setting(w *Workload, value, format string, args ...any) {
	c.add(Warning, "Setting", w.String(), format, args...).handled(keepValue, value)
}

func (c *checker) settings() {
	v, first, settings := &c.report.Values, c.parts()[0], c.Settings()
	v.LoadBalancerClass, v.LegacyConfigMap = settings.Class, settings.ConfigMap
	if v.LoadBalancerClass != "" {
		c.setting(first, "loadBalancerClass", "it serves the class %s, and the stock manifest the Services with none", v.LoadBalancerClass)
	}
	if v.LegacyConfigMap != "" {
		c.setting(first, "legacyConfigMap", "it has no CRDs and reads the ConfigMap %s, which the stock manifest does not", v.LegacyConfigMap)
	}
	c.metrics(first)
	if c.Controller != nil {
		v.Controller = c.placement(c.Controller, nil)
	}
	if c.Speaker != nil {
		c.speakerSettings(&v.Speaker, c.Speaker)
	}
}

func (c *checker) metrics(w *Workload) {
	v := &c.report.Values.Prometheus
	if port, err := strconv.Atoi(w.flag("port", "")); err == nil && port != metricsPort {
		v.MetricsPort = &port
		// Only the versions with plain metrics probe them.
		if probe := w.container().LivenessProbe; port == plainMetricsPort || probe != nil && probe.HTTPGet != nil && probe.HTTPGet.Path == "/metrics" {
			v.Scheme = "http"
		}
		c.setting(w, "prometheus.metricsPort", "its metrics port is %d, and the stock manifest serves HTTPS on %d", port, metricsPort)
	}
	v.ScrapeAnnotations = w.Spec.Template.Annotations["prometheus.io/scrape"] == "true"
	if v.ScrapeAnnotations {
		c.setting(w, "prometheus.scrapeAnnotations", "Prometheus finds its Pods by their annotations")
	}
}

// networkPolicies finds a policy that would shut Berth's controller in, such as the default-deny of MetalLB's chart.
func (c *checker) networkPolicies() {
	controller := labels.Set{"app.kubernetes.io/name": "berth", "app.kubernetes.io/instance": "berth", "app.kubernetes.io/component": PartController}
	for _, p := range c.NetworkPolicies {
		selector, err := metav1.LabelSelectorAsSelector(&p.Spec.PodSelector)
		if err == nil && selector.Matches(controller) && slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			c.report.Values.NetworkPolicies = NetworkPolicyValues{Enabled: true, APIPort: c.APIPort}
			c.add(Warning, "Setting", "NetworkPolicy "+p.Name, "it also limits Berth's controller, which needs a policy of its own to reach the API server").
				handled(keepValue, "networkpolicies")
			return
		}
	}
}

// MasterTaints are those that the chart's tolerateMaster is about.
var MasterTaints = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

func (c *checker) speakerSettings(v *SpeakerValues, w *Workload) {
	v.Placement = c.placement(w, MasterTaints)
	for _, n := range c.cluster.Nodes {
		master := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(MasterTaints, t.Key) })
		tolerated := slices.ContainsFunc(w.Spec.Template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" || slices.Contains(MasterTaints, t.Key) })
		if master && !tolerated {
			v.TolerateMaster = new(false)
			c.setting(w, "speaker.tolerateMaster", "it stays off control-plane nodes such as %s, and Berth's speaker would not", n.Name)
			break
		}
	}
	v.IgnoreExcludeLB, v.WANConfig = c.ignoresExcludeLabel(), w.enabled("ml-wan-config")
	if v.IgnoreExcludeLB {
		c.setting(w, "speaker.ignoreExcludeLB", "it also announces from nodes labelled %s", corev1.LabelNodeExcludeBalancers)
	}
	if v.WANConfig {
		c.add(Warning, "Setting", w.String(), "it has timers for a slow network, and Berth gives a node up after 200 ms").
			handled(keepValue+", and see the profile for slow links on the manual's layer-2 page", "speaker.wanConfig")
	}
	if port, err := strconv.Atoi(w.flag("ml-bindport", "METALLB_ML_BIND_PORT")); err == nil && port != gossipPort {
		v.Memberlist.BindPort = port
		c.setting(w, "speaker.memberlist.mlBindPort", "it gossips on port %d, and the stock manifest on %d", port, gossipPort)
	}
	// In MetalLB, 0 is the default and so no choice. Berth's own default then applies.
	if seconds, err := strconv.Atoi(w.flag("gratuitous-arp-interval", "METALLB_GRATUITOUS_ARP_INTERVAL")); err == nil && seconds > 0 {
		v.GratuitousARPInterval = seconds
		c.setting(w, "speaker.gratuitousARPInterval", "it announces each address again every %d s, and the stock manifest at most once a minute", seconds)
	}
	if w.flag("ml-labels", "METALLB_ML_LABELS") == "" {
		c.add(Warning, "MemberlistOff", w.String(), "it runs without memberlist, and Berth's speakers always gossip").
			remedy("open port %d, TCP and UDP, between the nodes", cmp.Or(v.Memberlist.BindPort, gossipPort))
	}
}

// placement leaves out what the chart has anyway, which includes tolerations of the given taints.
func (c *checker) placement(w *Workload, tolerated []string) (p Placement) {
	pod := w.Spec.Template.Spec
	selector := maps.Clone(pod.NodeSelector)
	maps.DeleteFunc(selector, func(key, _ string) bool {
		return key == corev1.LabelOSStable || key == StoppedLabel || key == NodeLabel
	})
	var names []string
	if len(selector) > 0 {
		p.NodeSelector, names = selector, append(names, "nodeSelector")
	}
	if tolerations := slices.DeleteFunc(slices.Clone(pod.Tolerations), func(t corev1.Toleration) bool { return slices.Contains(tolerated, t.Key) }); len(tolerations) > 0 {
		p.Tolerations, names = tolerations, append(names, "tolerations")
	}
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		p.Affinity.NodeAffinity, names = pod.Affinity.NodeAffinity, append(names, "affinity")
	}
	if len(names) > 0 {
		c.setting(w, "the "+w.Part()+"'s "+strings.Join(names, " and "), "it runs on other nodes than Berth's %s would", w.Part())
	}
	return p
}

var berthsExclusions = regexp.MustCompile(installation.DefaultExclude)

// exclusions returns the patterns of the list that MetalLB's speaker mounts.
func (c *checker) exclusions() (patterns []string) {
	for _, volume := range c.Speaker.Spec.Template.Spec.Volumes {
		var file struct {
			Patterns []string `json:"announcedInterfacesToExclude"`
		}
		// MetalLB does not start with a list that cannot be read.
		if volume.ConfigMap != nil && yaml.Unmarshal([]byte(c.ConfigMaps[volume.ConfigMap.Name]["excludel2.yaml"]), &file) == nil {
			patterns = append(patterns, file.Patterns...)
		}
	}
	return patterns
}

// plainPattern matches a pattern for one name or prefix, and captures that.
var plainPattern = regexp.MustCompile(`^\^([\w-]+)(?:\.\*|\$)?$`)

// interfaces checks that Berth announces on the links that MetalLB does.
func (c *checker) interfaces() {
	if c.Speaker == nil {
		return
	}
	patterns := c.exclusions()
	theirs := cmp.Or(strings.Join(patterns, "|"), "^lo$")
	exclusion, err := regexp.Compile(theirs)
	if err != nil {
		c.add(Blocker, "SetAside", c.Speaker.String(), "Berth's speaker would not start with its list of excluded links: %v", err).remedy("mend excludel2.yaml in the ConfigMap that it mounts")
		return
	}
	var reasons []string
	for _, pattern := range patterns {
		if m := plainPattern.FindStringSubmatch(pattern); m == nil || !berthsExclusions.MatchString(m[1]) {
			reasons = append(reasons, "it excludes the links "+pattern)
		}
	}
	for _, pool := range c.decision.Model.Pools {
		for _, adv := range pool.L2 {
			for _, name := range adv.Interfaces {
				if !exclusion.MatchString(name) && berthsExclusions.MatchString(name) {
					reasons = append(reasons, "it announces on "+name)
				}
			}
		}
	}
	if len(reasons) > 0 {
		slices.Sort(reasons)
		c.report.Values.Speaker.ExtraArgs = []string{"--exclude-interfaces=" + theirs}
		c.setting(c.Speaker, "speaker.extraArgs", "%s, and Berth by default does not", strings.Join(slices.Compact(reasons), ", "))
	}
}
