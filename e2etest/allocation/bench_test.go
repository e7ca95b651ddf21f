//go:build bench

package allocation

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
)

// load is a cluster's worth of Services. With more than one pool, each pool is
// dedicated to a namespace of its own.
type load struct{ services, pools int }

func (l load) name(i int) string { return fmt.Sprintf("team-%d/web-%d", i%l.pools, i) }

// nth returns an address of 198.19.0.0/16.
func nth(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 19, byte(i >> 8), byte(i)}) }

func (l load) prepare(c *cluster) {
	c.apply(announceAll)
	if l.pools == 1 {
		c.apply(pool("p", "198.19.0.0/16"))
	} else {
		c.apply(policy("teams", "ipAddressPoolSelectors: [{}], dedicated: true"))
		c.Must(eachOf(l.pools, func(i int) error {
			return c.Client.Apply(c.ctx(), pool(fmt.Sprint("team-", i), fmt.Sprint(nth(32*i), "/27"), fmt.Sprintf("serviceAllocation: {namespaces: [team-%d]}", i)))
		}))
	}
	c.createMany(l.services, func(i int) *corev1.Service { return newService(l.name(i)) })
	c.Must(eachOf(l.services, func(i int) error {
		return c.SetFamilyEndpoints(c.ctx(), l.name(i), discoveryv1.AddressTypeIPv4, lab.Endpoint{Node: "node-a"})
	}))
}

// floor returns how long the API server takes over one bare status patch for each
// Service, eight at a time, with nobody watching. It takes the patches back.
func (l load) floor(c *cluster) time.Duration {
	patchAll := func(status func(i int) string) {
		c.Must(eachOf(l.services, func(i int) error {
			key := serviceKey(l.name(i))
			return c.Kube.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(key.Namespace).Resource("services").Name(key.Name).
				SubResource("status").Body([]byte(`{"status":` + status(i) + `}`)).Do(c.ctx()).Error()
		}))
	}
	start := time.Now()
	patchAll(func(i int) string { return ingress(nth(i).String()) })
	floor := time.Since(start)
	patchAll(func(int) string { return `{"loadBalancer":{"ingress":null}}` })
	return floor
}

// awaitRest waits until nothing but leases is written, and counts the writes so far.
func (c *cluster) awaitRest() (total float64) {
	c.Within(15*time.Minute, "no more writes", func() error {
		time.Sleep(3 * time.Second)
		before := total
		total = 0
		for _, n := range c.writes() {
			total += n
		}
		if total != before {
			return errors.New("they go on")
		}
		return nil
	})
	return total
}

// Every Service has a ready endpoint and waits when the controller starts, and
// three speakers announce each address as it arrives.
func TestBenchAllocation(t *testing.T) {
	for _, l := range []load{{1000, 1}, {1000, 1000}, {2000, 1}, {10_000, 1}, {10_000, 1000}} {
		t.Run(fmt.Sprintf("%d-services-%d-pools", l.services, l.pools), func(t *testing.T) {
			c := idle(t, labtest.Options{Fresh: true})
			l.prepare(c)
			floor := l.floor(c)

			// The speakers need a key, which a controller for another class creates.
			other := c.StartController("other", "--lb-class=example.com/other")
			var speakers []*lab.Process
			for _, n := range c.StartNodes("node-a", "node-b", "node-c") {
				speakers = append(speakers, n.Speaker)
			}
			c.AwaitReady(speakers...)
			c.awaitRest()
			c.Stop(other)
			w, writesBefore, poolWritesBefore := c.Witness(), c.awaitRest(), c.writes()["ipaddresspools"]

			ofSpeakers, ofServer := c.cpuFromNow(speakers...), c.cpuFromNow(c.ControlPlane.APIServer, c.ControlPlane.Etcd)
			start := time.Now()
			c.controller = c.StartController("a")
			took, cpu := c.AwaitServed(w, l.services).Sub(start), c.Usage(c.controller).CPU
			t.Logf("floor %.1f s; all addresses in %.1f s, %.2f times as long; CPU of the controller %.1f s, of three speakers %.1f s, of the API server and etcd %.1f s",
				floor.Seconds(), took.Seconds(), took.Seconds()/floor.Seconds(), cpu.Seconds(), ofSpeakers().Seconds(), ofServer().Seconds())
			// A pool's own status is no Service's doing, and is counted apart.
			all, ofPools := c.awaitRest()-writesBefore, c.writes()["ipaddresspools"]-poolWritesBefore
			writes := (all - ofPools) / float64(l.services)
			rested, usage := time.Since(start), c.Usage(c.controller)
			announced, last := w.Announced()
			c.Must(labtest.Expect("announced Services", announced, l.services))
			t.Logf("the last status in %.1f s; at rest within %.0f s; CPU of the controller %.1f s, of three speakers %.1f s, of the API server and etcd %.1f s",
				last.Sub(start).Seconds(), rested.Seconds(), usage.CPU.Seconds(), ofSpeakers().Seconds(), ofServer().Seconds())
			t.Logf("peaks of %d MiB for the controller and %d MiB for a speaker; %.2f writes a Service and %.2f a pool",
				usage.PeakRSS>>20, c.Usage(speakers[0]).PeakRSS>>20, writes, ofPools/float64(l.pools))

			restart, handover := c.successions(w, l.services)
			t.Logf("next address after a crash and restart: %v; after a clean stop with a standby: %v", restart, handover)
			c.Must(errors.Join(w.Unchanged(), w.Distinct()))
			for target, met := range map[string]bool{
				"all addresses within 1.5 times the floor and 1 s": took <= floor*3/2+time.Second,
				"8 s of CPU":            cpu <= 8*time.Second,
				"100 MiB":               usage.PeakRSS <= 100<<20,
				"6.2 writes a Service":  writes <= 6.2,
				"a restart within 2 s":  restart.worst() <= 2*time.Second,
				"a handover within 1 s": handover.worst() <= time.Second,
			} {
				if !met {
					t.Error("missed the target of", target)
				}
			}
		})
	}
}

// cpuFromNow returns a function that tells how much CPU the processes have used since this call.
func (c *cluster) cpuFromNow(processes ...*lab.Process) func() time.Duration {
	total := func() (cpu time.Duration) {
		for _, p := range processes {
			cpu += c.Usage(p).CPU
		}
		return cpu
	}
	before := total()
	return func() time.Duration { return total() - before }
}

type samples []time.Duration

func (s samples) worst() time.Duration { return slices.Max(s) }

func (s samples) String() string {
	return fmt.Sprintf("median %d ms, worst %d ms of %d", slices.Sorted(slices.Values(s))[len(s)/2].Milliseconds(), s.worst().Milliseconds(), len(s))
}

// successions measures how long a new Service waits when the leader changes.
func (c *cluster) successions(w *labtest.Witness, served int) (restarts, handovers samples) {
	const rounds = 5
	next := func() {
		served++
		c.create(fmt.Sprint("team-0/late-", served))
	}
	for range rounds {
		c.AwaitReady(c.controller)
		c.controller.Kill()
		next()
		start := time.Now()
		c.Must(c.controller.Start())
		restarts = append(restarts, c.AwaitServed(w, served).Sub(start))
	}
	standby := c.StartController("b")
	for range rounds {
		c.AwaitReady(standby)
		c.awaitRest()
		start := time.Now()
		c.Stop(c.controller)
		next()
		handovers = append(handovers, c.AwaitServed(w, served).Sub(start))
		c.Must(c.controller.Start())
		c.controller, standby = standby, c.controller
	}
	return restarts, handovers
}

// A deposed leader's write lands on one of the last Services in the queue, while
// its successor has 1,000 to allocate.
func TestBenchDuplicateRepair(t *testing.T) {
	const waiting, rounds = 1000, 5
	c := idle(t, labtest.Options{Fresh: true})
	c.apply(pool("p", "198.19.0.0/28", "autoAssign: false"))
	c.controller = c.StartController("a")
	c.restart()
	c.gets("holder", "198.19.0.0", fromPool("p"))
	c.createMany(waiting, func(i int) *corev1.Service { return newService(fmt.Sprint("web-", i)) })
	for i := range rounds {
		c.waits(fmt.Sprint("late-", i), "NoPool")
	}
	c.awaitRest()
	w := c.Witness()
	c.apply(pool("q", "198.19.8.0/21"))
	c.AwaitServed(w, 10)

	var repairs samples
	for i := range rounds {
		name, start := fmt.Sprint("late-", i), time.Now()
		c.writeStatus(name, "berth-controller", statusOfFirstTerm("198.19.0.0"))
		c.Eventually("the duplicate to go", func() error {
			if slices.Contains(strings.Fields(addresses(c.service(name))), "198.19.0.0") {
				return errors.New("it stands")
			}
			return nil
		})
		repairs = append(repairs, time.Since(start))
	}
	t.Logf("a duplicate is repaired in: %v; %d of %d allocations were still to come after the last", repairs, waiting+rounds+1-w.Served(), waiting)
	c.expect("holder", "198.19.0.0", "Allocated")
	if repairs.worst() > time.Second {
		t.Error("missed the target of 1 s")
	}
}
