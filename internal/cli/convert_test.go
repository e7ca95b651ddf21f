package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"berthlb.io/berth/internal/config/manifest"
)

func fileText(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// convertBriefly returns a line for each object that convert prints, and its notes. The objects must be valid.
func convertBriefly(t *testing.T, input string) (objects, notes string) {
	t.Helper()
	status, stdout, notes := run(t, input, "convert", "-f", "-", "-o", "json")
	var list struct {
		Items []struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     any
		}
	}
	if err := json.Unmarshal([]byte(stdout), &list); err != nil || status != 0 {
		t.Fatalf("status %d:\n%s\n%s", status, input, notes)
	}
	if _, report, _ := run(t, stdout, "validate", "-f", "-"); !strings.Contains(report, " 0 errors, 0 warnings") {
		t.Errorf("%s\n%s", stdout, report)
	}
	for _, item := range list.Items {
		objects += strings.ReplaceAll(fmt.Sprintln(item.Kind, item.Metadata.Name, item.Spec), "map[", "[")
	}
	return objects, notes
}

func TestConvertOtherLoadBalancers(t *testing.T) {
	object := func(apiVersion, kind, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: a}, spec: {%s}}\n", apiVersion, kind, spec)
	}
	pool := func(spec string) string { return object("cilium.io/v2", "CiliumLoadBalancerIPPool", spec) }
	policy := func(spec string) string {
		return object("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "loadBalancerIPs: true, "+spec)
	}
	kubeVIP := func(data string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip}, data: {" + data + "}}\n"
	}
	service := func(namespace, addr, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: s, annotations: {kube-vip.io/loadbalancerIPs: %s, kube-vip.io/egress: 'true'}}, "+
			"spec: {type: LoadBalancer, clusterIPs: [10.96.0.1], %s}, status: {loadBalancer: {ingress: [{ip: %[2]s}]}}}\n", namespace, addr, spec)
	}
	const named = "serviceSelector: {matchLabels: {io.kubernetes.service.namespace: shop, io.kubernetes.service.name: web}}"
	for _, c := range []struct {
		input, objects string
		notes          []string
	}{
		{fileText(t, "testdata/kube-vip.yaml"), `IPAddressPool global [addresses:[192.0.2.1-192.0.2.14 2001:db8::1-2001:db8::2]]
L2Advertisement global [interfaces:[eth0] ipAddressPools:[global]]
IPAddressPool shop [addresses:[198.51.100.10-198.51.100.17] serviceAllocation:[namespaces:[shop]]]
PoolPolicy shop [dedicated:true ipAddressPools:[shop]]
L2Advertisement shop [interfaces:[eth1] ipAddressPools:[shop]]
IPAddressPool shop.team-a [addresses:[198.51.100.18-198.51.100.20] serviceAllocation:[namespaces:[shop team-a]]]
PoolPolicy shop.team-a [dedicated:true ipAddressPools:[shop.team-a]]
L2Advertisement shop.team-a [interfaces:[eth0 eth1] ipAddressPools:[shop.team-a]]
IPAddressPool team-a [addresses:[198.51.100.21-198.51.100.30] serviceAllocation:[namespaces:[team-a]]]
PoolPolicy team-a [dedicated:true ipAddressPools:[team-a]]
L2Advertisement team-a [interfaces:[eth0] ipAddressPools:[team-a]]`, []string{":13: warning", "allow-share-global: not carried", "search-order: not carried", "ARP or BGP"}},
		{kubeVIP("cidr-global: 192.0.2.0/24, cidr-shop: 192.0.2.8/29, cidr-lab: 0.0.0.0/32, colour: red"), `IPAddressPool global [addresses:[192.0.2.0/29 192.0.2.8/29 192.0.2.16-192.0.2.255] avoidBuggyIPs:true]
L2Advertisement global [ipAddressPools:[global]]`, []string{"both global and", "DHCP", "data.colour", "avoidBuggyIPs"}},
		{
			kubeVIP("cidr-global: 192.0.2.8/29, cidr-shop: 192.0.2.16/29") + service("a", "192.0.2.8", "") + service("b", "192.0.2.8", "") +
				service("c", "192.0.2.16", "") + service("d", "192.0.2.99", "loadBalancerClass: example.com/x"),
			"", []string{"b/s has 192.0.2.8, and so has a/s", "pool shop does not admit it", "192.0.2.99, which is in none", "--lb-class", "ignores kube-vip.io/egress"},
		},

		{fileText(t, "testdata/cilium.yaml"), `IPAddressPool shop [addresses:[192.0.2.1-192.0.2.14 192.0.2.40-192.0.2.50] serviceAllocation:[namespaces:[shop] serviceSelectors:[[matchLabels:[tier:web]]]]]
L2Advertisement lan [interfaces:[eth0 eth1] nodeSelectors:[[matchLabels:[rack:a]]]]`, nil},
		{pool("cidrs: [{cidr: 192.0.2.0/29}, {cidr: 192.0.2.8/31}], disabled: true, future: 1"), "IPAddressPool a [addresses:[192.0.2.1-192.0.2.6 192.0.2.8/31] autoAssign:false]",
			[]string{"are left out", "spec.disabled", "spec.future", "nothing announces"}},
		{pool("blocks: [{start: 192.0.2.1}], " + named), `IPAddressPool a [addresses:[192.0.2.1/32] serviceAllocation:[namespaces:[shop]]]
PoolPolicy a [ipAddressPools:[a] reservations:[[address:192.0.2.1 name:web namespace:shop]]]`, []string{"nothing announces"}},
		{pool("blocks: [{cidr: 192.0.2.0/29}], " + named), "IPAddressPool a [addresses:[192.0.2.0/29] autoAssign:false serviceAllocation:[namespaces:[shop]]]", []string{"metallb.io/address-pool: a"}},
		{pool("blocks: [{cidr: 192.0.2.0/29}], serviceSelector: {matchExpressions: [{key: io.kubernetes.service.namespace, operator: NotIn, values: [lab]}]}"),
			"IPAddressPool a [addresses:[192.0.2.0/29] serviceAllocation:[namespaceSelectors:[[matchExpressions:[[key:kubernetes.io/metadata.name operator:NotIn values:[lab]]]]]]]", []string{"nothing announces"}},
		{policy("interfaces: ['^(bond0|eno[12])$', eth0.100], externalIPs: true"), "L2Advertisement a [interfaces:[bond0 eno1 eno2 eth0.100]]", []string{"any longer name", "spec.externalIPs"}},
		{policy("interfaces: [^eth0$, '^eth[0-9]+']"), "L2Advertisement a <nil>", []string{"every link"}},
		{policy("interfaces: [^enp]") + object("cilium.io/v2", "CiliumBGPClusterConfig", "x: 1"), "L2Advertisement a <nil>", []string{"every link", "BGP settings"}},
		{policy(named), "", []string{"io.kubernetes.service.namespace for a label", "io.kubernetes.service.name for a label"}},

		{object("metallb.io/v1alpha1", "AddressPool", "protocol: bgp, addresses: [192.0.2.0/24], autoAssign: false, bgpAdvertisements: [{localPref: 7}]"), `IPAddressPool a [addresses:[192.0.2.0/24] autoAssign:false]
BGPAdvertisement a [ipAddressPools:[a] localPref:7]`, nil},
		{"configInline:\n  address-pools:\n  - {name: default/web, protocol: layer2, addresses: [192.0.2.0/24]}\n", `IPAddressPool default-web [addresses:[192.0.2.0/24]]
L2Advertisement default-web [ipAddressPools:[default-web]]`, []string{"is now named default-web"}},
	} {
		objects, notes := convertBriefly(t, c.input)
		if c.objects != "" && objects != c.objects+"\n" || c.notes == nil && notes != "" {
			t.Errorf("%s\n got %s\nwant %s\n%s", c.input, objects, c.objects, notes)
		}
		for _, words := range c.notes {
			if !strings.Contains(notes, words) {
				t.Errorf("%s\nthe notes lack %q:\n%s", c.input, words, notes)
			}
		}
	}
}

func TestConvertNamesWhatAServiceWouldLose(t *testing.T) {
	const pools = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kubevip}, data: {range-global: '192.0.2.1-192.0.2.9,2001:db8::1-2001:db8::9'}}\n"
	service := func(name, metadata, clusterIPs, ingress string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %s, %s}, "+
			"spec: {type: LoadBalancer, clusterIPs: [%s], ports: [{port: 80, protocol: TCP}]}, status: {loadBalancer: {ingress: [%s]}}}\n", name, metadata, clusterIPs, ingress)
	}
	const single, first = "10.96.0.1", "{ip: 192.0.2.1}"
	asks := func(list string) string { return "annotations: {kube-vip.io/loadbalancerIPs: '" + list + "'}" }
	for services, words := range map[string]string{
		service("a", "", single, first+", {ip: 192.0.2.2}"):                                             "shop/a has 192.0.2.2, beside 192.0.2.1",
		service("a", asks("192.0.2.1"), single, first) + service("b", asks("192.0.2.1"), single, first): "both use port 80/TCP",
		service("a", asks("192.0.2.1"), single+", 'fd00::1'", first+", {ip: '2001:db8::1'}"):            "one address for each of its families",
		service("a", asks("192.0.2.99"), single, ""):                                                    "shop/a requests 192.0.2.99, which is in none",
		service("a", "finalizers: [service.kubernetes.io/load-balancer-cleanup]", single, first):        "load-balancer-cleanup is on 1 of the Services",
		service("a", asks("192.0.2.1,2001:db8::1"), single+", 'fd00::1'", first+", {ip: '2001:db8::1'}") +
			service("b", asks("192.0.2.2"), single, "") + service("c", asks("192.0.2.3"), "", ""): "",
	} {
		if _, notes := convertBriefly(t, pools+services); !strings.Contains(notes, words) || words == "" && strings.Contains(notes, "Service") {
			t.Errorf("%s\nwant %q:\n%s", services, words, notes)
		}
	}
}

// The page's examples come in pairs: an input, and what convert makes of it.
func TestConvertDoesWhatTheManualShows(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(fileText(t, "../../website/content/convert.md"), -1)
	if len(examples) == 0 || len(examples)%2 != 0 {
		t.Fatalf("the page has %d examples", len(examples))
	}
	for pair := range slices.Chunk(examples, 2) {
		_, stdout, stderr := run(t, pair[0][1], "convert", "-f", "-")
		got, err := manifest.ReadAll("output", strings.NewReader(stdout))
		want, errWant := manifest.ReadAll("page", strings.NewReader(pair[1][1]))
		if diff := cmp.Diff(want, got); diff != "" || err != nil || errWant != nil {
			t.Error(diff, err, errWant, stderr)
		}
	}
}

// Each range would be cut by all the others, and each part be a pool for hundreds of namespaces.
func TestNestedRangesOfKubeVIPAreRefused(t *testing.T) {
	input := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kubevip}\ndata:\n"
	for i := range 250 {
		input += fmt.Sprintf("  range-n%d: 10.0.0.1-10.0.%[1]d.9\n", i)
	}
	if status, _, notes := run(t, input, "convert", "-f", "-"); status != exitFindings || !strings.Contains(notes, "overlap in too many ways") {
		t.Errorf("status %d: %.300s", status, notes)
	}
}

func FuzzConvert(f *testing.F) {
	for _, file := range []string{"testdata/cilium.yaml", "testdata/kube-vip.yaml"} {
		for doc := range strings.SplitSeq(fileText(f, file), "---\n") {
			f.Add(doc)
		}
	}
	f.Add("{apiVersion: metallb.io/v1beta1, kind: AddressPool, metadata: {name: a}, spec: {protocol: bgp, addresses: [192.0.2.0/24], bgpAdvertisements: [{localPref: 1}]}}")
	f.Add("configInline: {peers: [{peer-address: 192.0.2.1, peer-asn: 1, my-asn: 2}], address-pools: [{name: A_b, protocol: layer2, addresses: [192.0.2.0/25]}]}")
	f.Fuzz(func(t *testing.T, input string) {
		status, objects, _ := run(t, input, "convert", "-f", "-")
		if status != 0 {
			if objects != "" {
				t.Errorf("status %d, with the output:\n%s", status, objects)
			}
			return
		}
		if status, report, _ := run(t, objects, "validate", "--allow-empty", "-f", "-"); status != 0 {
			t.Errorf("the output is invalid:\n%s\n%s", objects, report)
		}
	})
}
