//go:build soak

package soak

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
)

// observe compares the cluster with what has been done to it, and returns who answers for each address.
func (w *world) observe() (map[netip.Addr]string, error) {
	list, err := w.Kube.CoreV1().Services("").List(w.T.Context(), metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
	if err != nil {
		return nil, err
	}
	if err := w.checkAddresses(list.Items); err != nil {
		return nil, err
	}
	list.Items = slices.DeleteFunc(list.Items, func(svc corev1.Service) bool { return svc.Namespace == hostile })
	holders, err := w.checkAnswers()
	if err != nil {
		return nil, err
	}
	err = errors.Join(w.checkRoutes(), w.checkLeases())
	// A node that is out of reach cannot take back what it has reported.
	if err == nil && len(w.down) == 0 {
		err = errors.Join(w.checkConditions(list.Items, holders), w.checkStatuses(holders))
	}
	return holders, err
}

func addressesOf(svc *corev1.Service) (addrs []netip.Addr) {
	for _, ingress := range svc.Status.LoadBalancer.Ingress {
		addrs = append(addrs, netip.MustParseAddr(ingress.IP))
	}
	return addrs
}

// checkAddresses requires that no Service waits while its pool has room.
func (w *world) checkAddresses(services []corev1.Service) error {
	served, waiting, all := 0, 0, 0
	for _, svc := range services {
		addrs := addressesOf(&svc)
		all += min(len(addrs), 1)
		if svc.Namespace == hostile {
			if err := checkHostile(&svc, addrs); err != nil {
				return err
			}
			continue
		}
		s := w.services[svc.Namespace+"/"+svc.Name]
		if s == nil {
			return fmt.Errorf("%s/%s should not exist", svc.Namespace, svc.Name)
		}
		s.addrs = addrs
		mayWait := s.pool == small || s.pool == leased && w.dhcpAway > 0
		switch {
		case len(s.addrs) != s.families && (!mayWait || len(s.addrs) > 0):
			return fmt.Errorf("%s/%s has %v: %v", svc.Namespace, svc.Name, s.addrs, svc.Status.Conditions)
		case slices.ContainsFunc(s.addrs, func(addr netip.Addr) bool { return !s.pool.contains(addr) }):
			return lab.GiveUp(fmt.Errorf("%s/%s has %v, outside pool %s", svc.Namespace, svc.Name, s.addrs, s.pool.name))
		case s.pool == small && len(s.addrs) == 0:
			waiting++
		case s.pool == small:
			served++
		}
	}
	if seen := w.witness.Served(); seen != all {
		return fmt.Errorf("the witness lags: it knows %d of %d Services with addresses", seen, all)
	}
	if waiting > 0 && served < small.capacity {
		return fmt.Errorf("%d Services wait for a pool that has %d addresses free", waiting, small.capacity-served)
	}
	return nil
}

func (p *pool) contains(addr netip.Addr) bool {
	switch p {
	case teams:
		return shopBlock.Contains(addr)
	case leased:
		return leasedBlock.Contains(addr)
	}
	return slices.ContainsFunc(strings.Split(p.ranges, ", "), func(r string) bool { return netip.MustParsePrefix(strings.Trim(r, `"`)).Contains(addr) })
}

// able returns the nodes that can take a Service's traffic.
func (w *world) able(s *service) []*lab.Node {
	nodes := slices.DeleteFunc(slices.Clone(w.nodes), func(n *lab.Node) bool {
		return w.down[n] || len(s.hosts) == 0 || s.local && !slices.Contains(s.hosts, n)
	})
	// A drained node is the last resort.
	return slices.DeleteFunc(nodes, func(n *lab.Node) bool { return n == w.drained && len(nodes) > 1 })
}

// window is how long answers are waited for. A late one only costs another look.
const window = 100 * time.Millisecond

// checkAnswers asks on the LAN for every address that is or has lately been in use.
func (w *world) checkAnswers() (map[netip.Addr]string, error) {
	want := map[netip.Addr][]*lab.Node{}
	for _, s := range w.services {
		for _, addr := range s.addrs {
			want[addr] = nil
			if s.pool.layer2 {
				want[addr] = w.able(s)
			}
		}
	}
	asked := slices.Concat(slices.Collect(maps.Keys(want)), w.freed)
	owners, err := w.client.Link().Owners(w.T.Context(), window, asked...)
	if err != nil {
		return nil, err
	}
	holders := map[netip.Addr]string{}
	for _, addr := range asked {
		switch got := owners[addr]; {
		case len(got) == 0 && len(want[addr]) == 0:
		case oneOf(want[addr], got):
			holders[addr] = got[0]
		default:
			return nil, fmt.Errorf("%s is answered by %v, and %d nodes are able to", addr, got, len(want[addr]))
		}
	}
	return holders, nil
}

// oneOf reports whether there is one answer, and from one of the nodes.
func oneOf(nodes []*lab.Node, answers []string) bool {
	return len(answers) == 1 && slices.ContainsFunc(nodes, func(n *lab.Node) bool { return n.Name == answers[0] })
}

// checkHolders requires that each address still resolves to its holder, whose speaker may be away.
func (w *world) checkHolders() error {
	owners, err := w.client.Link().Owners(w.T.Context(), window, slices.Collect(maps.Keys(w.holders))...)
	for addr, holder := range w.holders {
		if err == nil && !slices.Equal(owners[addr], []string{holder}) {
			err = fmt.Errorf("%s resolves to %v, and not to %s", addr, owners[addr], holder)
		}
	}
	return err
}

func (w *world) checkRoutes() error {
	var want, got []string
	for _, s := range w.services {
		for _, addr := range s.addrs {
			for _, n := range w.able(s) {
				hop := n.Link().IPv4
				if addr.Is6() {
					hop = n.Link().IPv6
				}
				if s.pool.bgp {
					want = append(want, fmt.Sprint(netip.PrefixFrom(addr, addr.BitLen()), hop, []string{w.community}))
				}
			}
		}
	}
	routes, err := w.router.Routes(w.T.Context())
	for _, r := range routes {
		got = append(got, fmt.Sprint(r.Prefix, r.NextHop, r.Communities))
	}
	slices.Sort(want)
	slices.Sort(got)
	if err == nil && !slices.Equal(want, got) {
		err = fmt.Errorf("the router's table differs (-want +got):\n%s", cmp.Diff(want, got))
	}
	return err
}

// checkConditions requires that each Service tells the truth about itself.
func (w *world) checkConditions(services []corev1.Service, holders map[netip.Addr]string) error {
	for _, svc := range services {
		s, conditions := w.services[svc.Namespace+"/"+svc.Name], svc.Status.Conditions
		reason := "Announced"
		if slices.Equal(w.able(s), []*lab.Node{w.drained}) {
			reason = "RuleIgnored"
		}
		announced := meta.FindStatusCondition(conditions, v1alpha1.ConditionAnnounced)
		if announced == nil || meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionAllocated) != (len(s.addrs) > 0) ||
			(announced.Reason == reason) != (len(s.addrs) > 0 && len(s.hosts) > 0) ||
			announced.Reason == "Announced" && !strings.Contains(announced.Message, holders[s.addrs[0]]) {
			return fmt.Errorf("%s/%s has %v and %d endpoints, and says %v", svc.Namespace, svc.Name, s.addrs, len(s.hosts), conditions)
		}
	}
	return nil
}

// checkStatuses requires one status object for each announcement, and no other.
func (w *world) checkStatuses(holders map[netip.Addr]string) error {
	var want, got []string
	for name, s := range w.services {
		for _, n := range w.able(s) {
			if len(s.addrs) > 0 && s.pool.bgp {
				want = append(want, "servicebgpstatuses "+name+" "+n.Name)
			}
			if len(s.addrs) > 0 && holders[s.addrs[0]] == n.Name {
				want = append(want, "servicel2statuses "+name+" "+n.Name)
			}
		}
	}
	for _, resource := range []string{"servicel2statuses", "servicebgpstatuses"} {
		list, err := w.Dynamic.Resource(v1beta1.GroupVersion.WithResource(resource)).Namespace(lab.Namespace).List(w.T.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, o := range list.Items {
			field := func(name string) string {
				value, _, _ := unstructured.NestedString(o.Object, "status", name)
				return value
			}
			got = append(got, resource+" "+field("serviceNamespace")+"/"+field("serviceName")+" "+field("node"))
		}
	}
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(want, got) {
		return fmt.Errorf("the status objects differ (-want +got):\n%s", cmp.Diff(want, got))
	}
	return nil
}
