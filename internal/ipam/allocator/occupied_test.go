package allocator_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/kube/inventory"
)

const printer = "02:00:00:00:00:01"

// withhold reports some addresses as a printer's, and no others.
func (w *world) withhold(list string) {
	w.trace("withhold %s", list)
	w.withheld = nil
	for _, addr := range addrs(list) {
		w.withheld = append(w.withheld, inventory.Occupant{Addr: addr, MAC: printer})
	}
	w.alloc.SetWithheld(w.withheld)
}

func (w *world) confirm(name string) {
	w.trace("confirm %s", name)
	for _, addr := range w.alloc.Outcome(key(name)).Addrs {
		w.alloc.Confirm(key(name), addr, 0)
	}
}

func TestAWithheldAddressIsPassedOver(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.3, 2001:db8::1")
	w.gets("web", "10.0.0.1 2001:db8::1", requireBoth, sharing("k", 80))
	w.gets("ssh", "10.0.0.1", sharing("k", 22))
	w.restart()
	w.withhold("10.0.0.1")
	w.expect("web", "10.0.0.2 2001:db8::1", allocator.Allocated)
	w.expect("ssh", "10.0.0.2", allocator.Allocated)
	w.withhold("")
	w.restart()
	w.gets("next", "10.0.0.3")
	w.put("last")
	w.expect("last", "", allocator.PoolFull, "other hosts have 1")
	w.gets("asks", "10.0.0.1", at("10.0.0.1"))
}

func TestWhoKeepsAWithheldAddress(t *testing.T) {
	const addr = "10.0.0.1"
	for name, get := range map[string]func(*world){
		"request":     func(w *world) { w.put("web", at(addr)) },
		"externalIPs": func(w *world) { w.claim("web", addr); w.put("web") },
		"backup":      func(w *world) { w.put("web", restored(addr)) },
		"adopted":     func(w *world) { w.put("web", inStatus(addr)) },
		"announced":   func(w *world) { w.gets("web", addr); w.confirm("web") },
		"reservation": func(w *world) {
			w.policy("r", "ipAddressPools: [p], reservations: [{address: 10.0.0.1, namespace: default, name: web}]")
			w.put("web")
		},
		"announced for a sharer": func(w *world) {
			w.gets("ssh", addr, sharing("k", 22))
			w.confirm("ssh")
			w.put("web", sharing("k", 80))
		},
		"announced, and removed from the status": func(w *world) {
			w.gets("web", addr)
			w.confirm("web")
			w.converge()
			w.put("web", inStatus(""))
			w.withhold(addr)
			w.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1-10.0.0.3")
			get(w)
			w.expect("web", addr, allocator.Allocated)
			w.withhold(addr)
			w.expect("web", addr, allocator.Allocated)
			w.restart()
			w.expect("web", addr, allocator.Allocated)
		})
	}
}

func TestAConfirmedAddressIsPassedOverOnlyInItsProbation(t *testing.T) {
	const probation = 10 * time.Second
	for name, c := range map[string]struct {
		then func(*world)
		want string
	}{
		"in time":     {func(w *world) { w.wait(probation - time.Second) }, "10.0.0.2"},
		"too late":    {func(w *world) { w.wait(probation) }, "10.0.0.1"},
		"next leader": {(*world).restart, "10.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1-10.0.0.3")
			w.gets("web", "10.0.0.1", sharing("k", 80))
			w.gets("ssh", "10.0.0.1", sharing("k", 22))
			for _, name := range []string{"web", "ssh"} {
				w.alloc.Confirm(key(name), netip.MustParseAddr("10.0.0.1"), probation)
			}
			w.converge()
			c.then(w)
			w.withhold("10.0.0.1")
			w.expect("web", c.want, allocator.Allocated)
			w.expect("ssh", c.want, allocator.Allocated)
		})
	}
}

func TestARequestPinsNoSharerToAWithheldAddress(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.3")
	w.gets("red/web", "10.0.0.1", sharing("k", 80))
	w.gets("blue/asks", "10.0.0.1", sharing("k", 22), at("10.0.0.1"))
	w.withhold("10.0.0.1")
	w.expect("red/web", "10.0.0.2", allocator.Allocated)
	w.expect("blue/asks", "10.0.0.1", allocator.Allocated)
}

func TestAnOccupiedAddressIsTheLastResort(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1")
	w.gets("web", "10.0.0.1")
	for _, rest := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
		w.withhold("10.0.0.1")
		w.expect("web", "", allocator.PoolFull)
		w.withhold("")
		w.restart()
		if got := w.alloc.Deadline().Sub(w.now); got != rest {
			t.Fatalf("the rest is %v, want %v", got, rest)
		}
		w.wait(rest - time.Second)
		w.expect("web", "", allocator.PoolFull)
		w.wait(time.Second)
		w.expect("web", "10.0.0.1", allocator.Allocated)
	}
	w.pool("q", "10.0.1.1-10.0.1.2")
	w.withhold("10.0.0.1")
	w.expect("web", "10.0.1.1", allocator.Allocated)
	w.withhold("")
	w.wait(time.Hour)
	w.gets("second", "10.0.1.2")
	w.gets("third", "10.0.0.1")
	if w.confirm("third"); len(w.alloc.Occupied()) > 0 {
		t.Errorf("%v is remembered although it works", w.alloc.Occupied())
	}
}

func TestPassingOverIsBounded(t *testing.T) {
	for name, c := range map[string]struct {
		mac          func(netip.Addr) string
		atOnce, ever int
	}{
		"one host":   {func(netip.Addr) string { return printer }, 32, 256},
		"many hosts": {func(a netip.Addr) string { return fmt.Sprintf("%x", a.As4()) }, allocator.MaxOccupied, allocator.MaxOccupied},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.0/8")
			w.gets("web", "10.0.0.0")
			passes := 0
			walk := func() {
				for ; passes <= c.ever; passes++ {
					held := w.services[key("web")].Addrs
					w.alloc.SetWithheld([]inventory.Occupant{{Addr: held[0], MAC: c.mac(held[0])}})
					if w.converge(); slices.Equal(held, w.services[key("web")].Addrs) {
						return
					}
				}
			}
			if walk(); passes != c.atOnce {
				t.Errorf("%d addresses are passed over at once", passes)
			}
			for end := w.now.Add(23 * time.Hour); w.alloc.Deadline().Before(end); walk() {
				w.now = w.alloc.Deadline()
			}
			if passes != c.ever {
				t.Errorf("%d addresses are passed over in a day", passes)
			}
		})
	}
}

func TestLinkAddresses(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.4")
	w.gets("early", "10.0.0.1")
	w.linkAddrs = addrs("10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4")
	w.put("migrated", inStatus("10.0.0.2"))
	w.put("early", inStatus(""))
	w.restart()
	w.expect("early", "10.0.0.1", allocator.Allocated)
	w.expect("migrated", "10.0.0.2", allocator.Allocated)
	w.gets("asks", "10.0.0.3", at("10.0.0.3"))
	w.waits("any", allocator.PoolFull)
	w.alloc.SetLinkAddrs(w.linkAddrs, nil)
	w.expect("any", "10.0.0.4", allocator.Allocated)
}

func TestAMoveToAPoolOfOtherHostsCostsNoAddress(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1")
	w.gets("web", "10.0.0.1")
	w.confirm("web")
	w.pool("q", "10.0.1.1-10.0.1.2")
	w.gets("web", "10.0.1.1", fromPool("q"))
	w.withhold("10.0.1.1")
	w.expect("web", "10.0.1.2", allocator.Allocated)
	w.withhold("10.0.1.2")
	w.expect("web", "10.0.0.1", allocator.PoolFull, "other hosts have 2", "keeps 10.0.0.1")

	// It does not give up its address to try theirs again.
	w.withhold("")
	w.wait(time.Hour)
	w.expect("web", "10.0.0.1", allocator.PoolFull)
	w.pool("q", "10.0.1.1-10.0.1.3")
	w.expect("web", "10.0.1.3", allocator.Allocated)

	// Once the new address has worked, the way back is closed.
	w.confirm("web")
	w.pool("q", "10.0.1.1")
	w.withhold("10.0.1.1")
	w.wait(time.Minute)
	w.expect("web", "", allocator.PoolFull)
}

func TestTheWayBackFromOtherHostsPools(t *testing.T) {
	settled := func(t *testing.T, addr string, options ...option) *world {
		w := newWorld(t)
		w.pool("p", addr)
		w.put("web", options...)
		w.settle()
		w.confirm("web")
		w.pool("q", "10.0.1.1", "autoAssign: false")
		w.pool("r", "10.0.2.1", "autoAssign: false")
		return w
	}
	t.Run("is not left again after a day", func(t *testing.T) {
		w := settled(t, "10.0.0.1")
		w.gets("web", "10.0.1.1", fromPool("q"))
		w.withhold("10.0.1.1")
		w.expect("web", "10.0.0.1", allocator.PoolFull)
		w.withhold("")
		w.wait(25 * time.Hour)
		w.expect("web", "10.0.0.1", allocator.PoolFull)
		w.restart()
		w.expect("web", "10.0.0.1", allocator.PoolFull)
		w.gets("web", "10.0.0.1", fromPool(""))
		if w.wait(time.Hour); len(w.alloc.Occupied()) > 0 {
			t.Errorf("%v is still remembered", w.alloc.Occupied())
		}
	})
	t.Run("leads to the other family", func(t *testing.T) {
		w := settled(t, "2001:db8::", preferBoth)
		w.put("web", preferBoth, fromPool("q"))
		w.expect("web", "10.0.1.1", allocator.PartlyAllocated)
		w.withhold("10.0.1.1")
		w.expect("web", "2001:db8::", allocator.PoolFull)
	})
	t.Run("leads past an address that never worked", func(t *testing.T) {
		w := settled(t, "10.0.0.1")
		w.gets("web", "10.0.1.1", fromPool("q"))
		w.gets("web", "10.0.2.1", fromPool("r"))
		w.withhold("10.0.1.1 10.0.2.1")
		w.expect("web", "10.0.0.1", allocator.PoolFull)
	})
}
