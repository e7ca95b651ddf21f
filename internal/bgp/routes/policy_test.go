package routes_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"berthlb.io/berth/internal/bgp/routes"
)

func TestPoliciesAndWeights(t *testing.T) {
	model := twoRouters(t, advertisement("summary", "aggregationLength: 24"), advertisement("udp", "serviceSelectors: [{matchLabels: {app: udp}}]"),
		"{kind: BGPPolicy, name: all, bgpPolicy: {weightByPods: true, asPathPrepend: 1}}",
		"{kind: BGPPolicy, name: far, bgpPolicy: {peers: ['y'], nodeSelectors: [{matchLabels: {rack: one}}], asPathPrepend: 3, med: 7}}")
	self, host, summary := threeNodes()[0], netip.MustParsePrefix("198.51.100.1/32"), netip.MustParsePrefix("198.51.100.0/24")
	var table routes.Table
	set := func(name string, pods int) {
		s := service(name, host.Addr().String())
		offers, _ := routes.Choose(model, s, self, nil)
		for i := range offers {
			offers[i].Weigh([2]int{pods})
		}
		table.Set(s.Name, offers)
	}
	expect := func(want string) {
		t.Helper()
		changed, got := table.Changed(), ""
		for _, p := range model.Peers {
			a := table.For(p, slices.Values(changed))[host]
			if a == nil {
				t.Fatalf("the route is not among the changes, want %s", want)
			}
			got += fmt.Sprintf("[prepend %d, MED %d, weight %d]", a.Prepend, a.MED, a.Weight)
			if a := table.For(p, table.Prefixes())[summary]; a.Weight != 0 {
				t.Errorf("the aggregate has the weight %d", a.Weight)
			}
		}
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}

	set("tcp", 2)
	expect("[prepend 0, MED 0, weight 0][prepend 0, MED 0, weight 0]")
	table.SetPolicies(model, self.Labels)
	expect("[prepend 1, MED 0, weight 2][prepend 3, MED 7, weight 2]")
	set("udp", 3)
	expect("[prepend 1, MED 0, weight 5][prepend 3, MED 7, weight 5]")
	set("tcp", 0)
	expect("[prepend 1, MED 0, weight 4][prepend 3, MED 7, weight 4]")
	table.SetPolicies(model, nil)
	expect("[prepend 1, MED 0, weight 4][prepend 1, MED 0, weight 4]")
	table.SetPolicies(twoRouters(t), nil)
	expect("[prepend 0, MED 0, weight 0][prepend 0, MED 0, weight 0]")
}

func TestAMarkedRouteIsLongerThanABackupRacks(t *testing.T) {
	model := twoRouters(t, "{kind: BGPPolicy, name: backup, bgpPolicy: {nodeSelectors: [{matchLabels: {rack: two}}], asPathPrepend: 5}}")
	web := service("web", "198.51.100.1")
	offers, _ := routes.Choose(model, web, threeNodes()[0], nil)
	offers[0].Rank = routes.Draining
	var table routes.Table
	table.SetPolicies(model, nil)
	table.Set(web.Name, offers)
	if a := table.For(model.Peers[0], table.Prefixes())[offers[0].Prefix()]; a.Prepend != 5 || !a.Backup {
		t.Errorf("got %+v", a)
	}
}
