//go:build bench

package snapshot_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/bgp/routes"
	"berthlb.io/berth/internal/cli/snapshot"
	"berthlb.io/berth/internal/cli/snapshot/snapshottest"
	"berthlb.io/berth/internal/kube/service"
)

// large returns a cluster with as many nodes as namespaces. Each of those has a pool of its
// own and ten Services, which are announced on layer 2.
func large(t *testing.T, size int) *snapshot.Cluster {
	var nodes []string
	var text strings.Builder
	text.WriteString(snapshottest.Object("L2Advertisement", "all", "") + snapshottest.Object("PoolPolicy", "teams", "ipAddressPoolSelectors: [{}], dedicated: true"))
	for i := range size {
		nodes = append(nodes, fmt.Sprintf("node-%04d", i))
		text.WriteString(snapshottest.Object("IPAddressPool", fmt.Sprint("team-", i), fmt.Sprintf("addresses: [10.%d.%d.0/24], serviceAllocation: {namespaces: [team-%d]}", i/256, i%256, i)))
		for j := range 10 {
			text.WriteString(snapshottest.Service(fmt.Sprintf("team-%d/web-%d", i, j), 80, ""))
		}
	}
	c := snapshottest.New(nodes...)
	snapshottest.Apply(t, c, text.String())
	for i, announcer := range c.Announcers {
		announcer.Node = nodes[i%size]
	}
	return c
}

func fastest(work func()) time.Duration {
	var times []time.Duration
	for range 5 {
		runtime.GC()
		start := time.Now()
		work()
		times = append(times, time.Since(start))
	}
	return slices.Min(times)
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// grown is a cluster of large, with what has been decided for it.
type grown struct {
	*snapshot.Cluster
	d    *snapshot.Decision
	keys []service.Key
}

// judge works out the verdicts that are stale, and counts them.
func (g *grown) judge() int {
	stale := g.d.Tracker.Stale()
	for _, key := range stale {
		g.d.Tracker.Verdict(key)
	}
	return len(stale)
}

// The decisions alone, with no API server, when nodes, pools and Services all grow tenfold. The small
// size is timed over ten clusters in a row. One alone would fit the processor's cache, and the large one does not.
func TestBenchGrowth(t *testing.T) {
	var small []*grown
	for range 10 {
		small = append(small, &grown{Cluster: large(t, 100)})
	}
	big := &grown{Cluster: large(t, 1000)}
	all := append(slices.Clone(small), big)
	compare := func(what string, work func(*grown)) {
		var ofSmall, ofBig []time.Duration
		for range 3 {
			ofSmall = append(ofSmall, fastest(func() {
				for _, g := range small {
					work(g)
				}
			})/time.Duration(len(small)))
			ofBig = append(ofBig, fastest(func() { work(big) }))
		}
		one, ten := slices.Min(ofSmall).Seconds(), slices.Min(ofBig).Seconds()
		t.Logf("%s: %.2f ms, then %.2f ms: %.1f times", what, 1000*one, 1000*ten, ten/one)
		// Sorting and searching account for some. A square would be 100.
		if ten > 14*one {
			t.Error("that grows faster than the work")
		}
	}

	decide := func(g *grown) { g.d = g.Decide(); g.judge() }
	state := func(g *grown) float64 {
		before := heap()
		decide(g)
		return heap() - before
	}
	t.Logf("a leader's state: %.1f MiB, then %.1f MiB", state(small[0]), state(big))
	compare("a new leader decides everything", decide)
	compare("one speaker's report changes", func(g *grown) {
		g.d.Reports = maps.Clone(g.d.Reports)
		g.d.Reports["node-0001"] = v1alpha1.SpeakerReport{TroubleCount: g.d.Reports["node-0001"].TroubleCount + 1}
		g.d.Tracker.SetNodes(g.d.Nodes, g.d.Reports)
		if judged := g.judge(); judged != 10 {
			t.Fatalf("%d Services were judged again; want that node's ten", judged)
		}
	})
	for _, g := range all {
		g.keys = g.Keys()
	}
	compare("a speaker elects for a dead node's ten addresses", func(g *grown) {
		for _, key := range g.keys[:10] {
			group := g.d.Tracker.AddressGroup(key)
			candidates := group.Candidates(g.d.Nodes)
			group.Place(candidates[0], candidates, 3)
		}
	})

	for _, g := range all {
		g.Put(snapshottest.Read(t, snapshottest.Object("BGPAdvertisement", "all", ""))[0])
		g.Put(snapshottest.Read(t, snapshottest.Object("BGPPeer", "top", "myASN: 1, peerASN: 2, peerAddress: 192.0.2.1"))[0])
		g.d = g.Decide()
	}
	compare("a speaker chooses all its routes", func(g *grown) {
		for _, key := range g.keys {
			if offers, _ := routes.Choose(g.d.Model, g.d.Tracker.Service(key), g.d.Nodes[0], slices.Values(g.d.Nodes)); len(offers) != 1 {
				t.Fatal(offers)
			}
		}
	})
}

// One endpoint moves, of one of 500 Services that share an address.
func TestBenchSharers(t *testing.T) {
	const sharers = 500
	text := snapshottest.Object("L2Advertisement", "all", "") + snapshottest.Object("IPAddressPool", "p", "addresses: [192.0.2.0/24]")
	for i := range sharers {
		text += snapshottest.Service(fmt.Sprint("web-", i), 1000+i, "metallb.io/allow-shared-ip: k", "externalTrafficPolicy: Local")
	}
	c := snapshottest.New("node-a", "node-b", "node-c")
	snapshottest.Apply(t, c, text)
	d, slice := c.Decide(), c.Slices[0]
	took := fastest(func() {
		moved := *slice
		moved.Endpoints[0].Ready = []string{"node-a", map[bool]string{true: "node-b", false: "node-c"}[slices.Contains(slice.Endpoints[0].Ready, "node-c")]}
		d.Tracker.SetSlice(slice, &moved)
		slice = &moved
		stale := d.Tracker.Stale()
		if len(stale) != sharers {
			t.Fatalf("%d Services were judged again", len(stale))
		}
		for _, key := range stale {
			d.Tracker.Verdict(key)
		}
	})
	t.Logf("all sharers are judged again in %v", took)
	if took > 100*time.Millisecond {
		t.Error("missed the target of 0.1 s")
	}
}
