package allocation

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
)

// tenant returns a client that has the shipped tenant role in one namespace, and
// nothing else.
func (c *cluster) tenant(namespace string) *lab.Client {
	c.T.Helper()
	c.Must(c.CreateNamespace(c.ctx(), namespace, map[string]string{"tenant": "true"}))
	return c.AsTenant(namespace)
}

// createAs creates a Service as a tenant.
func (c *cluster) createAs(tenant *lab.Client, name string, options ...option) {
	c.T.Helper()
	s := newService(name, options...)
	_, err := tenant.Kube.CoreV1().Services(s.Namespace).Create(c.ctx(), s, metav1.CreateOptions{})
	c.Must(err)
}

var delegation = []string{
	pool("general", "198.19.0.0/28"),
	pool("teams", "198.19.8.0/24", "serviceAllocation: {namespaceSelectors: [{matchLabels: {tenant: 'true'}}]}"),
	policy("teams", "ipAddressPools: [teams], delegate: true, maxAddressesPerNamespace: 32"),
	object("L2Advertisement", "teams", "ipAddressPools: [teams]"),
}

func TestTenantsShipTheirOwnPools(t *testing.T) {
	c := start(t, delegation...)
	red, blue := c.tenant("red"), c.tenant("blue")
	c.StartNodes("node-a")

	c.createAs(red, "red/web")
	c.expect("red/web", "", "AwaitingTenantPool", `"teams"`)
	c.Must(red.Apply(c.ctx(), pool("red/own", "198.19.8.0/28")))
	c.expect("red/web", "198.19.8.0", "Allocated", `"red/own"`)
	c.SetEndpoints("red/web", lab.Endpoint{Node: "node-a"})
	c.AwaitOwner(c.AddHost("client").Link(), netip.MustParseAddr("198.19.8.0"))

	c.Must(blue.Apply(c.ctx(), configMap("blue/pools", "address-pools: [{name: own, protocol: layer2, addresses: [/29]}]")))
	c.createAs(blue, "blue/web", fromPool("own"))
	c.expect("blue/web", "198.19.8.16", "Allocated", `"blue/own"`)
	c.expectEvent("blue/pools", "Granted", "198.19.8.16/29")

	c.Must(red.Apply(c.ctx(), pool("red/more", "/27")))
	c.expectReady(pools, "red/more", "Refused", "48 addresses", "PoolPolicy teams is 32")
	c.Must(red.Apply(c.ctx(), pool("red/more", "/29")))
	c.expectPoolStatus("red/more", v1beta1.IPAddressPoolStatus{AvailableIPv4: 8, Ranges: []string{"198.19.8.24/29"}})
	c.Must(red.Apply(c.ctx(), pool("red/more", "/28")))
	c.expectPoolStatus("red/more", v1beta1.IPAddressPoolStatus{AvailableIPv4: 16, Ranges: []string{"198.19.8.32/28"}})
	c.expectPoolStatus("teams", v1beta1.IPAddressPoolStatus{AssignedIPv4: 2, AvailableIPv4: 254})

	// Neither a restart, nor a lower quota, nor the end of delegation evicts anybody.
	w := c.Witness()
	c.expectStored("red_more")
	c.restart(func() { c.Must(red.Delete(c.ctx(), pool("red/more", ""))) })
	c.apply(policy("teams", "ipAddressPools: [teams], delegate: true, maxAddressesPerNamespace: 8"))
	c.expect("red/web", "198.19.8.0", "BreaksPolicy", "quota")
	c.expect("blue/web", "198.19.8.16", "Allocated")
	c.Delete(delegation[2])
	c.expectReady(pools, "red/own", "NotDelegated")
	c.expect("red/web", "198.19.8.0", "Allocated", `"teams"`)
	c.Must(w.Unchanged())
}

func TestATenantGetsNothingOfAnothers(t *testing.T) {
	c := start(t, append(delegation,
		pool("bank", "198.19.4.0/28", "serviceAllocation: {namespaces: [bank]}"),
		policy("bank", "ipAddressPools: [bank], dedicated: true"),
		policy("mail", "ipAddressPools: [general], reservations: [{address: 198.19.0.7, namespace: post, name: mail}]"))...)
	victim, mallory := c.tenant("victim"), c.tenant("mallory")
	c.Must(victim.Apply(c.ctx(), pool("victim/own", "198.19.8.0/28")))
	holders := map[string]string{"victim/web": "198.19.8.0", "bank/web": "198.19.4.0", "post/mail": "198.19.0.7"}
	versions := map[string]string{}
	for name, addr := range holders {
		c.gets(name, addr, sharing("key"))
		versions[name] = c.settledVersion(name)
	}

	// Requests, before and after the namespace has a pool of its own.
	attempts := [][]option{{fromPool("victim/own")}, {fromPool("teams")}, {fromPool("bank")}}
	for _, addr := range []string{"198.19.8.0", "198.19.8.1", "198.19.8.200", "198.19.4.0", "198.19.4.1", "198.19.0.7"} {
		attempts = append(attempts, []option{at(addr)})
	}
	refused := func(round string) {
		for i, options := range attempts {
			name := fmt.Sprintf("mallory/%s-%d", round, i)
			c.createAs(mallory, name, append(options, sharing("key"), port(corev1.ProtocolTCP, int32(81+i)))...)
			c.Eventually(name+" to be refused", func() error {
				if s := c.service(name); addresses(s) != "" || !meta.IsStatusConditionFalse(s.Status.Conditions, v1alpha1.ConditionAllocated) {
					return fmt.Errorf("it has %+v", s.Status)
				}
				return nil
			})
		}
	}
	refused("before")

	// Pools.
	for name, attempt := range map[string][2]string{
		"carved":  {"198.19.8.8/29", "another namespace has carved"},
		"outside": {"198.19.4.0/28", "outside the delegated pool"},
		"beyond":  {"198.19.8.250-198.19.9.1", "outside the delegated pool"},
	} {
		c.Must(mallory.Apply(c.ctx(), pool("mallory/"+name, attempt[0])))
		c.expectReady(pools, "mallory/"+name, "Refused", attempt[0], attempt[1])
	}
	c.Must(mallory.Apply(c.ctx(), pool("mallory/lure", "198.19.8.64/30", "serviceAllocation: {namespaces: [victim]}")))
	c.expectReady(pools, "mallory/lure", "Invalid", "only its own namespace")
	c.Must(mallory.Apply(c.ctx(), configMap("mallory/routes", `
address-pools: [{name: routed, protocol: bgp, addresses: [/30], bgp-advertisements: [{communities: ["64512:1"]}]}]
peers: [{my-asn: 1, peer-asn: 2, peer-address: 192.0.2.1}]`)))
	c.expectEvent("mallory/routes", "Invalid", "announced as its parent is")
	c.expectEvent("mallory/routes", "Invalid", "only address-pools")
	c.Must(mallory.Apply(c.ctx(), fmt.Sprintf("{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, spec: {addresses: [/28]}, "+
		"metadata: {namespace: mallory, name: bank, annotations: {%s: 198.19.8.0/28}}}", v1alpha1.AnnotationRanges)))
	c.expect("mallory/before-2", "198.19.8.16", "Allocated", `"mallory/bank"`)
	c.expectPoolStatus("mallory/bank", v1beta1.IPAddressPoolStatus{AssignedIPv4: 1, AvailableIPv4: 15, Ranges: []string{"198.19.8.16/28"}})
	attempts = slices.Delete(attempts, 2, 3)
	refused("after")

	// Forged records, read by a new leader too.
	for i, addr := range []string{"198.19.8.0", "198.19.8.2", "198.19.4.2", "198.19.0.7"} {
		name := fmt.Sprint("mallory/forged-", i)
		c.createAs(mallory, name, annotate(v1alpha1.AnnotationAddresses, addr), annotate("berthlb.io/term", "99"),
			annotate("berthlb.io/shared-as", "key"), annotate("metallb.io/ip-allocated-from-pool", "victim/own"))
		c.expect(name, fmt.Sprint("198.19.8.", 17+i), "Allocated")
	}
	c.restart()
	c.expectMetric(c.controller, 0, "metallb_k8s_client_config_stale_bool")

	// The role reaches no status, and nothing that is the administrator's.
	_, statusErr := mallory.Kube.CoreV1().Services("mallory").Patch(c.ctx(), "forged-0", types.MergePatchType,
		[]byte(`{"status":`+ingress("198.19.8.0")+`}`), metav1.PatchOptions{}, "status")
	for what, err := range map[string]error{
		"a Service's status": statusErr,
		"a central pool":     mallory.Apply(c.ctx(), pool("mine", "198.19.9.0/24")),
		"another's pool":     mallory.Apply(c.ctx(), pool("victim/own", "/30")),
		"a policy":           mallory.Apply(c.ctx(), policy("mallory/mine", "ipAddressPools: [teams]")),
		"an advertisement":   mallory.Apply(c.ctx(), object("BGPAdvertisement", "mallory/mine", "")),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("writing %s: %v", what, err)
		}
	}

	c.Consistently(quiet, "the holders to be untouched", func() error {
		for name, version := range versions {
			if s := c.service(name); s.ResourceVersion != version {
				return fmt.Errorf("%s now has %+v", name, s.Status)
			}
		}
		return nil
	})
}

func TestPoliciesBindOnlyNewAllocations(t *testing.T) {
	c := start(t, pool("general", "198.19.0.0/28"), pool("bank", "198.19.4.0", "serviceAllocation: {namespaces: [bank]}"))
	c.gets("bank/first", "198.19.4.0")
	c.gets("bank/overflow", "198.19.0.0")
	c.gets("squatter", "198.19.0.1")
	w := c.Witness()

	c.apply(policy("bank", "ipAddressPools: [bank], dedicated: true"),
		policy("general", "ipAddressPools: [general], maxAddressesPerNamespace: 2, shareAcrossNamespaces: false, reservations: ["+
			"{address: 198.19.0.1, namespace: post, name: mail}, {address: 198.19.0.2, namespace: post, name: later}]"))
	c.expect("bank/overflow", "198.19.0.0", "BreaksPolicy", "only its dedicated pools")
	c.expect("squatter", "198.19.0.1", "BreaksPolicy", "reserves")
	c.waits("bank/third", "PoolFull")
	c.waits("post/mail", "AddressInUse")
	c.gets("second", "198.19.0.3", sharing("key"))
	c.waits("third", "QuotaExceeded")
	c.gets("free-rider", "198.19.0.3", sharing("key"), port(corev1.ProtocolTCP, 81))
	c.waits("other/sharer", "SharingConflict", sharing("key"), port(corev1.ProtocolTCP, 82), at("198.19.0.3"))
	c.gets("post/later", "198.19.0.2")

	c.remove("squatter")
	c.expect("post/mail", "198.19.0.1", "Allocated")
	c.expect("third", "198.19.0.4", "Allocated")
	c.Must(w.Unchanged())
}

func TestAPolicyThatWasNeverValidClosesItsPools(t *testing.T) {
	c := start(t, pool("general", "198.19.0.0/28"), pool("bank", "198.19.4.0/28", "serviceAllocation: {namespaces: [bank]}"))
	c.gets("bank/first", "198.19.4.0")
	const dedicated = "ipAddressPools: [bank], dedicated: true"
	broken := policy("bank", dedicated+", reservations: [{address: 198.19.4.300, namespace: bank, name: x}]")
	c.apply(broken)
	c.expectReady(policies, "bank", "Invalid", "spec.reservations[0].address", "198.19.4.300")
	c.waits("bank/second", "PoolClosed")
	c.gets("elsewhere", "198.19.0.0")
	c.expect("bank/first", "198.19.4.0", "Allocated")

	c.apply(policy("bank", dedicated))
	c.expect("bank/second", "198.19.4.1", "Allocated")
	c.apply(broken)
	c.expectReady(policies, "bank", "Invalid", "last valid version")
	c.gets("bank/third", "198.19.4.2")
}
