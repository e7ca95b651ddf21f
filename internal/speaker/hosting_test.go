package speaker

import (
	"fmt"
	"net/netip"
	"testing"

	"berthlb.io/berth/internal/cli/snapshot/snapshottest"
	"berthlb.io/berth/internal/layer2/failover/protocol"
)

func TestANodesSubnetsArePooledOnlyIfAPoolGetsAddressesFromTheNetwork(t *testing.T) {
	links := []protocol.Link{{Prefixes: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}}}
	for addresses, want := range map[string]string{
		"192.0.2.1-192.0.2.3": "[192.0.2.1/32 192.0.2.2/31]",
		"dhcp":                "[198.51.100.0/24]",
	} {
		c := snapshottest.New("a")
		snapshottest.Apply(t, c, snapshottest.Object("IPAddressPool", "p", "addresses: ["+addresses+"]"))
		if got := fmt.Sprint(pooled(c.Decide().Model, links)); got != want {
			t.Errorf("%s: got %s, want %s", addresses, got, want)
		}
	}
}
