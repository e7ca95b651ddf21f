package dataplane_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/internal/dataplane"
	"berthlb.io/berth/internal/dataplane/host"
)

func TestRulesComeBackAfterAFlush(t *testing.T) {
	n := onLayer2(t, steer)
	n.awaitTakers(n.nodes...)
	// Another program's nft must be able to read the whole ruleset.
	n.Must(labtest.Mentions(n.Run(n.a.Host, "nft", "list", "ruleset"), "dup to", web[0].String(), web[1].String()))
	for i, damage := range []string{"delete table ip6 berth", "flush table ip berth", "flush map ip berth ports"} {
		n.Run(n.a.Host, "nft", damage)
		n.awaitMetric(n.a, float64(i+1), "berth_dataplane_repairs_total")
		n.awaitTakers(n.nodes...)
	}
	n.awaitMetric(n.a, 1, "berth_dataplane_steered_packets_total", "step=first")
}

func TestNothingSteersWithoutItsSpeaker(t *testing.T) {
	// The lease is 10 s longer than this.
	const grace = "--restart-grace=5s"
	n := onLayer2(t, steer, grace)
	n.awaitTakers(n.nodes...)
	tcp := n.open(20, "tcp")

	// A node whose lease has ended still passes on what the others send it. With only one Pod left, they must search.
	n.b.Speaker.Kill()
	n.Eventually("the lease to end", func() error {
		return labtest.Expect("its running", strings.Contains(n.Run(n.b.Host, "nft", "list set ip berth lease"), "expires"), false)
	})
	n.setPods(n.a)
	n.awaitTakers(n.a)
	tcp.survived()

	// It steers no packet from outside. The client now sends to it, as by an old ARP entry.
	for _, addr := range web {
		n.Run(n.client, "ip", "neighbour", "replace", addr.String(), "dev", "eth0", "lladdr", n.b.Link().MAC.String())
	}
	n.awaitTakers(n.b)

	n.restart(n.c)
	n.Must(labtest.Expect("a table being left", strings.Contains(n.Run(n.c.Host, "nft", "list", "tables"), "berth"), false))
}

func TestASpeakerAnnouncesWhileTheKernelRefusesItsRules(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.client = n.AddHost("client")
	n.Apply(object("L2Advertisement", "all", preferA))
	// The kernel lets no other process change a table that has an owner.
	owner, err := n.a.Start("owner", "bash", "-c", `exec nft -i < <(echo "add table ip berth { flags owner; }"; exec sleep 100)`)
	n.Must(err)
	n.Eventually("the table", func() error { return labtest.Mentions(n.Run(n.a.Host, "nft", "list", "tables"), "berth") })
	n.startSpeakers(steer)
	n.awaitReport(n.a, "the refusal", func(s v1alpha1.DataplaneStatus) bool { return !s.Steering && strings.Contains(s.Error, "NET_ADMIN") })
	n.awaitHolder(n.a)
	n.awaitTakers(n.a)
	n.Must(labtest.Expect("the metric", n.Metrics(n.a.Speaker).Sum("berth_dataplane_up"), 0))

	owner.Kill()
	n.awaitReport(n.a, "its rules", func(s v1alpha1.DataplaneStatus) bool { return s.Steering && s.Error == "" })
	n.awaitTakers(n.nodes...)
}

// It runs no speaker, only a speaker's rules in a host's network.
func TestOddRangesAreTakenAndAnotherVersionsRulesInherited(t *testing.T) {
	t.Parallel()
	l := labtest.New(t)
	node := l.AddHost("node")
	withPlane := func(use func(*dataplane.Plane) error) {
		t.Helper()
		l.Must(node.Do(func() error {
			plane := dataplane.New("node", "", host.DefaultMarks, log.NewNopLogger(), prometheus.NewRegistry())
			defer plane.Close()
			return use(plane)
		}))
	}
	for _, odd := range []string{"100::/64", "100::/120", "255.255.255.0/25", "255.255.255.128/25", "255.0.0.0/8"} {
		withPlane(func(plane *dataplane.Plane) error {
			plane.Host.SetPooled([]netip.Prefix{netip.MustParsePrefix(odd)})
			plane.Host.SetPodRanges([]netip.Prefix{netip.MustParsePrefix(odd)})
			plane.Sync(time.Now())
			return plane.Err()
		})
	}
	l.Run(node, "nft", "flush chain ip berth unread; delete set ip berth pooled")
	withPlane(func(plane *dataplane.Plane) error { return labtest.Expect("inheriting", plane.Inherit(), true) })
}
