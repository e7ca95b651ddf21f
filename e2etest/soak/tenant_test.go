//go:build soak

package soak

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/internal/cli/snapshot/snapshottest"
)

// hostile is the namespace of a tenant who shares the pool teams with shop.
const hostile = "mallory"

var (
	// The tenants' own blocks of the pool teams.
	shopBlock    = netip.MustParsePrefix("198.19.4.0/25")
	hostileBlock = netip.MustParsePrefix("198.19.5.0/26")
	hostilePool  = object("IPAddressPool", hostile+"/own", "addresses: ["+hostileBlock.String()+"]")
)

// misbehave writes pools and other objects with the tenant's own rights. Each of the pools
// must be turned down, and the administrator must not be alarmed.
func (w *world) misbehave(pools map[string]string, others string) fault {
	text := others
	for name, spec := range pools {
		text += object("IPAddressPool", hostile+"/"+name, spec)
	}
	w.Must(w.tenant.Apply(w.T.Context(), text))
	for name := range pools {
		w.Eventually("the tenant's pool "+name+" to be turned down", func() error {
			pool, err := w.Dynamic.Resource(v1beta1.GroupVersion.WithResource("ipaddresspools")).Namespace(hostile).Get(w.T.Context(), name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			conditions, _, _ := unstructured.NestedSlice(pool.Object, "status", "conditions")
			return labtest.Mentions(fmt.Sprint(conditions), "status:False type:Ready")
		})
	}
	w.Must(labtest.Expect("the administrator's alarm", fmt.Sprint(w.Metrics(w.leader()).Values("metallb_k8s_client_config_stale_bool")), "[0]"))
	return fault{churning | checking, func() { w.Must(w.tenant.Delete(w.T.Context(), text)) }}
}

func tenantConfigMap(config string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: pools, labels: {berthlb.io/config: ''}}, data: {config: %q}}\n", hostile, config)
}

func (w *world) tenantErrs() fault {
	w.did("tenant's invalid objects", "")
	return w.judged(2, w.misbehave(map[string]string{
		"typo": "addresses: [198.19.5.300]", "backwards": "addresses: [198.19.5.99-198.19.5.70]", "leased": "addresses: [dhcp]",
		"lure": "addresses: [198.19.5.64/30], serviceAllocation: {namespaces: [app, shop]}",
	}, tenantConfigMap(pick(w, "{{{", "address-pools: 7", "peers: [{my-asn: 1, peer-asn: 2, peer-address: 198.18.0.1}]"))+
		snapshottest.Service(hostile+"/typo", echoPort, "metallb.io/loadBalancerIPs: 198.19.1.300")+
		snapshottest.Service(hostile+"/lost", echoPort, "metallb.io/address-pool: nowhere")))
}

func (w *world) tenantFloods() fault {
	w.did("tenant's huge objects", "")
	var addrs []string
	for addr := netip.MustParseAddr("198.19.0.0"); len(addrs) < 5000; addr = addr.Next() {
		addrs = append(addrs, addr.String()+"/32")
	}
	list := strings.Join(addrs, ",")
	return w.judged(2, w.misbehave(map[string]string{
		"wide": "addresses: [/1]", "long": "addresses: [" + list + "]", "sizes": "addresses: [" + strings.Repeat("/32,", 1000) + "/32]",
	}, tenantConfigMap("address-pools: [{name: long, protocol: layer2, addresses: ["+list+"]}]")+
		snapshottest.Service(hostile+"/long", echoPort, fmt.Sprintf("metallb.io/loadBalancerIPs: %q", strings.ReplaceAll(list, "/32", "")))+
		snapshottest.Service(hostile+"/key", echoPort, "metallb.io/allow-shared-ip: "+strings.Repeat("k", 200_000))))
}

// claims is how many Services tenantClaims creates.
const claims = 8

// tenantClaims asks for others' addresses and pools, and forges the record of having them.
func (w *world) tenantClaims() fault {
	w.did("tenant's claims", "")
	var services string
	for i, name := range w.sample(claims) {
		s, claim := w.services[name], "metallb.io/address-pool: "+pick(w, "lan", "small", "teams", "leased", "shop/own")
		if len(s.addrs) > 0 && i%4 != 0 {
			claim = fmt.Sprintf("metallb.io/loadBalancerIPs: %q", s.addrs[0])
			if i%4 == 1 {
				claim = fmt.Sprintf("%s: %q, metallb.io/ip-allocated-from-pool: %s", v1alpha1.AnnotationAddresses, s.addrs[0], s.pool.name)
			}
		}
		services += snapshottest.Service(fmt.Sprint(hostile, "/claim-", i), 1+i, fmt.Sprint(claim, ", metallb.io/allow-shared-ip: key-", i%3))
	}
	return w.judged(claims, w.misbehave(map[string]string{"carved": "addresses: [198.19.4.0/28]", "outside": "addresses: [198.19.1.0/28]"}, services))
}

// judged checks so many Services of the tenant before f's mend deletes them. The round may not have settled while they were there.
func (w *world) judged(services int, f fault) fault {
	return fault{f.tolerates, func() {
		w.Eventually("the tenant's Services to be judged", func() error { return w.checkJudged(services) })
		f.mend()
	}}
}

// checkJudged requires that the controller has decided on each of the tenant's Services, and has given none what is another's.
func (w *world) checkJudged(services int) error {
	list, err := w.Kube.CoreV1().Services(hostile).List(w.T.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, svc := range list.Items {
		if err := checkHostile(&svc, addressesOf(&svc)); err != nil {
			return err
		}
		if meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionAllocated) == nil {
			return fmt.Errorf("%s/%s has no condition %s", svc.Namespace, svc.Name, v1alpha1.ConditionAllocated)
		}
	}
	return labtest.Expect("the number of the tenant's Services", len(list.Items), services)
}

// tenantHangs has every write in the namespace hang. Another's Service must not wait for any.
func (w *world) tenantHangs() fault {
	w.did("tenant's stuck writes", "")
	hook, remove := w.webhook(lab.Admission{Namespace: hostile, Resources: []string{"*/*"}, Delay: lab.Hang})
	var services string
	for i := range 30 {
		services += snapshottest.Service(fmt.Sprint(hostile, "/stuck-", i), echoPort, "", "allocateLoadBalancerNodePorts: false")
	}
	f := w.misbehave(nil, services)
	w.AwaitWrites(hook, 1)
	bystander := w.createIn(lan)
	w.Overtakes(hook, "an address for "+bystander, func() error {
		addrs, err := w.Ingress(w.T.Context(), bystander)
		return errors.Join(err, labtest.Expect("its having one", len(addrs) > 0, true))
	})
	return fault{f.tolerates, func() { remove(); f.mend() }}
}

// checkHostile requires that a Service of the tenant has nothing outside the tenant's block, and is not announced.
func checkHostile(svc *corev1.Service, addrs []netip.Addr) error {
	if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !hostileBlock.Contains(addr) }) {
		return lab.GiveUp(fmt.Errorf("%s/%s has got %v", svc.Namespace, svc.Name, addrs))
	}
	if meta.IsStatusConditionTrue(svc.Status.Conditions, v1alpha1.ConditionAnnounced) {
		return fmt.Errorf("%s/%s has no endpoints, and says %v", svc.Namespace, svc.Name, svc.Status.Conditions)
	}
	return nil
}
