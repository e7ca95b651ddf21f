package convert

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
)

const (
	// global stands in a key in place of a namespace.
	global      = "global"
	keySkipEnds = "skip-end-ips-in-cidr"
	// maxMemberships bounds the scopes of all parts together. Ranges that lie within each other make them grow quadratically.
	maxMemberships = 10 * config.MaxPoolEntries
)

// share is addresses, and the scopes whose keys have them. A scope is a namespace, or global.
type share struct {
	ranges []iprange.Range
	scopes []string
}

// kubeVIP converts the ConfigMap of kube-vip's cloud provider.
func (c *converter) kubeVIP(data map[string]string) {
	ranges := c.kubeVIPRanges(data)
	shares, ok := divide(ranges)
	if !ok {
		c.failf("data", "its ranges overlap in too many ways; give the namespaces either the same addresses or separate ones")
		return
	}
	// A namespace that is confined to its own pools could not use what it shares with all.
	confine := true
	for _, s := range shares {
		if len(s.scopes) > 1 && slices.Contains(s.scopes, global) {
			confine = false
			c.warnf("data", "%s is both global and a namespace's. It goes to the global pool, and every namespace may use that when its own is full", iprange.Join(s.ranges, ", "))
		}
	}
	pools := map[string]*share{}
	for _, s := range shares {
		if slices.Contains(s.scopes, global) {
			s.scopes = []string{global}
		}
		name := strings.Join(s.scopes, ".")
		pools[name] = &share{append(cmp.Or(pools[name], &share{}).ranges, s.ranges...), s.scopes}
	}
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		c.kubeVIPPool(name, pools[name], confine, data)
	}
	c.kubeVIPSettings(data, ranges)
	c.warnf("", "it does not say whether kube-vip uses ARP or BGP. The output announces on layer 2; for BGP, write a BGPPeer and a BGPAdvertisement instead")
}

// kubeVIPRanges returns the addresses by scope.
func (c *converter) kubeVIPRanges(data map[string]string) map[string][]iprange.Range {
	skipEnds, err := strconv.ParseBool(cmp.Or(strings.TrimSpace(data[keySkipEnds]), "false"))
	if err != nil {
		c.failf("data."+keySkipEnds, "%s: write true or false", config.Quote(data[keySkipEnds]))
	}
	ranges, entries := map[string][]iprange.Range{}, 0
	for _, key := range slices.Sorted(maps.Keys(data)) {
		form, scope, _ := strings.Cut(key, "-")
		if form != "cidr" && form != "range" {
			continue
		}
		path := "data." + key
		if len(validation.IsDNS1123Label(scope)) > 0 {
			c.failf(path, "the key must end in global, or in the name of a namespace")
			continue
		}
		if len(ranges[scope]) > 0 {
			c.warnf(path, "cidr-%s is set too. The pool has the addresses of both; remove those that kube-vip did not use", scope)
		}
		for _, text := range iprange.Split(data[key]) {
			if entries++; entries > config.MaxPoolEntries {
				c.failf(path, "the ConfigMap has more than %d CIDRs and ranges; convert it in parts", config.MaxPoolEntries)
				return nil
			}
			if text == "0.0.0.0/32" {
				c.warnf(path, "DHCP is not carried over; write a pool with addresses: [%s]. Its leases will be new ones", config.DHCP)
			} else if r, ok := c.parse(path, text, skipEnds); ok {
				ranges[scope] = append(ranges[scope], r)
			}
		}
	}
	return ranges
}

// divide cuts ranges into parts that do not overlap, in order. kube-vip's may overlap, and Berth's pools may not.
func divide(byScope map[string][]iprange.Range) (shares []share, ok bool) {
	memberships := 0
	var parts iprange.Map[[]string]
	var all []iprange.Range
	for _, scope := range slices.Sorted(maps.Keys(byScope)) {
		for _, r := range byScope[scope] {
			gaps := parts.Gaps(r)
			for old, scopes := range maps.Collect(parts.Overlapping(r)) {
				if scopes[len(scopes)-1] == scope {
					continue
				}
				common, _ := old.Intersect(r)
				parts.Delete(old)
				parts.Put(common, append(slices.Clip(scopes), scope))
				for _, rest := range old.Without(r) {
					parts.Put(rest, scopes)
					memberships += len(scopes)
				}
				if memberships++; memberships > maxMemberships {
					return nil, false
				}
			}
			for _, gap := range gaps {
				parts.Put(gap, []string{scope})
			}
			all = append(all, r)
		}
	}
	found := map[iprange.Range][]string{}
	for _, r := range all {
		maps.Insert(found, parts.Overlapping(r))
	}
	for _, r := range slices.SortedFunc(maps.Keys(found), iprange.Range.Compare) {
		shares = append(shares, share{[]iprange.Range{r}, found[r]})
	}
	return shares, true
}

func (c *converter) kubeVIPPool(name string, s *share, confine bool, data map[string]string) {
	pool := &v1beta1.IPAddressPool{Spec: v1beta1.IPAddressPoolSpec{Addresses: texts(s.ranges)}}
	if name != global {
		pool.Spec.ServiceAllocation = &v1beta1.ServiceAllocation{Namespaces: s.scopes}
	}
	// Berth starts at the lowest address, which in a /24 is that of the network.
	pool.Spec.AvoidBuggyIPs = slices.ContainsFunc(s.ranges, func(r iprange.Range) bool {
		return r.First.Is4() && r.Size() > 2 && (r.First.As4()[3] == 0 || r.Last.As4()[3] == 255)
	})
	name = c.add(v1beta1.GroupVersion, config.KindPool, name, pool)
	if pool.Spec.AvoidBuggyIPs {
		c.warnf("data", "pool %s gets avoidBuggyIPs, which leaves out .0 and .255; remove that if a Service has such an address", name)
	}
	if pool.Spec.ServiceAllocation != nil && confine {
		c.add(v1alpha1.GroupVersion, config.KindPolicy, name, &v1alpha1.PoolPolicy{Spec: v1alpha1.PoolPolicySpec{IPAddressPools: []string{name}, Dedicated: true}})
	}

	var links []string
	for _, scope := range s.scopes {
		links = append(links, strings.TrimSpace(cmp.Or(data["interface-"+scope], data["interface-"+global])))
	}
	if slices.Contains(links, "") || slices.Contains(links, "auto") {
		links = nil
	}
	c.add(v1beta1.GroupVersion, config.KindL2Advertisement, name, &v1beta1.L2Advertisement{Spec: v1beta1.L2AdvertisementSpec{
		AdvertisementScope: v1beta1.AdvertisementScope{IPAddressPools: []string{name}}, Interfaces: slices.Compact(slices.Sorted(slices.Values(links))),
	}})
}

// kubeVIPSettings names the keys that the pools do not express.
func (c *converter) kubeVIPSettings(data map[string]string, ranges map[string][]iprange.Range) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		form, scope, _ := strings.Cut(key, "-")
		switch path, value := "data."+key, strings.ToLower(strings.TrimSpace(data[key])); {
		case form == "cidr", form == "range", key == keySkipEnds:
		case key == "search-order":
			if value == "desc" {
				c.warnf(path, "not carried over; Berth gives out the lowest free address")
			}
		case strings.HasPrefix(key, "allow-share-"):
			if value != "false" {
				c.warnf(path, "not carried over; new Services share an address only if they have the same metallb.io/allow-shared-ip key")
			}
		case form == "interface":
			if scope != global && len(ranges[scope]) == 0 {
				c.warnf(path, "not carried over, because Berth chooses links by pool, and the namespace has none; write an L2Advertisement with serviceSelectors")
			}
		default:
			c.warnf(path, "Berth does not know this key, and does not carry it over")
		}
	}
}
