package allocator_test

import (
	"fmt"
	"testing"
	"time"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/kube/service"
)

func TestPoolOrder(t *testing.T) {
	w := newWorld(t)
	w.pool("b", "10.0.5.1")
	w.pool("a", "10.0.4.2, 10.0.4.1")
	w.pool("unranked", "10.0.3.1", "serviceAllocation: {namespaces: [default]}")
	w.pool("second", "10.0.2.1", "serviceAllocation: {priority: 20}")
	w.pool("tied-y", "10.0.1.2", "serviceAllocation: {priority: 3}")
	w.pool("tied-x", "10.0.1.1", "serviceAllocation: {priority: 3}")
	w.pool("manual", "10.0.0.1", "autoAssign: false")
	w.pool("theirs", "10.0.0.2", "serviceAllocation: {priority: 1, namespaces: [red]}")
	for i, want := range []string{"10.0.1.1", "10.0.1.2", "10.0.2.1", "10.0.3.1", "10.0.4.1", "10.0.4.2", "10.0.5.1"} {
		w.gets(fmt.Sprint("s", i), want)
	}
	w.waits("last", allocator.PoolFull)
}

func TestWaitersAreServedOldestFirst(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.2")
	w.gets("h1", "10.0.0.1")
	w.gets("h2", "10.0.0.2")
	w.waits("needs-both", allocator.PoolFull, requireBoth)
	for _, name := range []string{"z", "m", "a"} {
		w.waits(name, allocator.PoolFull)
	}
	w.remove("h2")
	w.remove("h1")
	w.put("newcomer")
	w.expect("z", "10.0.0.2", allocator.Allocated)
	w.expect("m", "10.0.0.1", allocator.Allocated)
	w.expect("a", "", allocator.PoolFull)
}

func TestClaimsGoBeforeAge(t *testing.T) {
	w := newWorld(t)
	w.put("any")
	w.put("stale-record", hinted("192.0.2.1"))
	w.put("asks-for-restored", at("10.0.0.1"))
	w.put("asks", at("10.0.0.2"))
	w.put("restored", hinted("10.0.0.1"))
	w.converge()
	w.pool("p", "10.0.0.1-10.0.0.4")
	w.expect("restored", "10.0.0.1", allocator.Allocated)
	w.expect("asks", "10.0.0.2", allocator.Allocated)
	w.expect("any", "10.0.0.3", allocator.Allocated)
	w.expect("stale-record", "10.0.0.4", allocator.Allocated)
	w.expect("asks-for-restored", "", allocator.AddressInUse)
}

func TestDualStack(t *testing.T) {
	w := newWorld(t)
	w.pool("a-four", "10.0.0.1-10.0.0.9")
	w.pool("b-both", "10.0.1.1, 2001:db8:1::1")
	w.pool("c-six", "2001:db8:2::1-2001:db8:2::2")
	w.pool("pinned", "10.0.3.1", "serviceAllocation: {namespaces: [red]}")
	w.gets("red/pinned-first", "10.0.3.1 2001:db8:1::1", preferBoth)
	w.remove("red/pinned-first")
	w.gets("one-pool", "10.0.1.1 2001:db8:1::1", requireBoth)
	w.gets("two-pools", "10.0.0.1 2001:db8:2::1", requireBoth)
	w.waits("requested", allocator.NoPool, requireBoth, fromPool("a-four"))

	w.gets("grows", "10.0.0.2")
	w.gets("grows", "10.0.0.2 2001:db8:2::2", requireBoth)
	w.waits("all-or-nothing", allocator.PoolFull, requireBoth)
	w.gets("grows", "10.0.0.2", singleStack)
	w.expect("all-or-nothing", "10.0.0.3 2001:db8:2::2", allocator.Allocated)

	w.put("one-pool", fromPool("a-four"))
	w.expect("one-pool", "10.0.1.1 2001:db8:1::1", allocator.NoPool, "keeps")
	w.put("one-pool", preferBoth)
	w.expect("one-pool", "10.0.0.4", allocator.PartlyAllocated)
}

func TestAnAddressIsFreeOnlyOnceItHasLeftTheStatus(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.2")
	w.gets("mover", "10.0.0.1")
	w.put("mover", at("10.0.0.2"))
	w.put("next")
	w.settle()
	if o := w.alloc.Outcome(key("next")); len(o.Addrs) > 0 {
		t.Fatalf("next got %v, which mover's status still shows", o.Addrs)
	}
	w.expect("next", "10.0.0.1", allocator.Allocated)
}

func TestOrphansCountTheirGraceAcrossRestarts(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.pool("spare", "10.0.9.0/30")
	w.gets("web", "10.0.0.0")
	w.pool("p", "10.0.0.0/30", "avoidBuggyIPs: true")
	w.expect("web", "10.0.0.0", allocator.Orphaned)
	w.wait(excludedGrace / 2)
	w.restart()
	if got, want := w.alloc.Deadline(), w.now.Add(excludedGrace/2+time.Second); !got.Equal(want) {
		t.Errorf("the deadline is %v, want %v", got, want)
	}
	w.wait(excludedGrace / 2)
	w.expect("web", "10.0.0.0", allocator.Orphaned)
	w.wait(time.Second)
	w.expect("web", "10.0.0.1", allocator.Allocated)

	// A pool that returns broken is as good as gone. One that returns without
	// the address starts the short grace.
	w.define(config.KindPool, "p", "")
	w.wait(deletedGrace / 2)
	w.pool("p", "10.0.0.0/300")
	w.wait(deletedGrace / 4)
	w.expect("web", "10.0.0.1", allocator.OrphanedPoolDeleted)
	w.pool("p", "10.0.0.2")
	w.expect("web", "10.0.0.1", allocator.Orphaned)
	w.wait(excludedGrace + time.Second)
	w.expect("web", "10.0.0.2", allocator.Allocated)
}

func TestPoolEditsDoNotMoveAServiceThatRequestsItsPool(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("web", "10.0.0.0", fromPool("p"))
	w.pool("p", "10.0.0.2/31")
	w.expect("web", "10.0.0.0", allocator.Orphaned)
	w.pool("q", "10.0.0.0/31")
	w.wait(time.Minute)
	w.restart()
	w.expect("web", "10.0.0.0", allocator.AddressNotInPool, `pool "q"`, `requested pool "p"`)
	w.gets("web", "10.0.0.2", release("10.0.0.0"))
	w.gets("web", "10.0.0.2", release("10.0.0.2"))
}

func TestAReservedAddressThatLeavesTheRequestedPoolIsReported(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("web", "10.0.0.0", fromPool("p"))
	w.policy("r", "ipAddressPools: [q], reservations: [{address: 10.0.0.0, namespace: default, name: web}]")
	w.pool("p", "10.0.0.2/31")
	w.pool("q", "10.0.0.0/31", "serviceAllocation: {namespaces: [red]}")
	w.wait(time.Minute)
	w.expect("web", "10.0.0.0", allocator.AddressNotInPool, `pool "q"`, `requested pool "p"`)
	w.define(config.KindPool, "p", "")
	w.expect("web", "10.0.0.0", allocator.PoolNotFound)
}

func TestReleaseEndsASharingConflict(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("a", "10.0.0.0", sharing("k", 80))
	w.gets("b", "10.0.0.0", sharing("k", 81))
	w.put("b", sharing("", 81))
	w.expect("a", "10.0.0.0", allocator.SharingConflict)
	w.gets("b", "10.0.0.1", release("10.0.0.0"))
	w.expect("a", "10.0.0.0", allocator.Allocated)
}

func TestNodeAddresses(t *testing.T) {
	w := newWorld(t)
	w.alloc.SetNodeAddrs(nil, addrs("10.0.0.1 10.0.0.2"))
	w.pool("p", "10.0.0.1-10.0.0.3")
	w.gets("restored", "10.0.0.3", hinted("10.0.0.1"))
	w.waits("any", allocator.PoolFull)
	w.gets("asks", "10.0.0.2", at("10.0.0.2"))
	w.put("theirs", inStatus("10.0.0.1"))
	w.expect("theirs", "10.0.0.1", allocator.ForeignAddress)
	w.remove("theirs")
	w.alloc.SetNodeAddrs(addrs("10.0.0.1 10.0.0.2"), addrs("10.0.0.2"))
	w.expect("any", "10.0.0.1", allocator.Allocated)
}

func TestReservations(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.3", "autoAssign: false")
	w.pool("general", "10.0.1.0/30")
	w.gets("early", "10.0.1.0")
	w.policy("r", "ipAddressPools: [p], maxAddressesPerNamespace: 0, reservations: [{address: 10.0.0.1, namespace: default, name: mail},"+
		"{address: 10.0.0.2, namespace: default, name: early}, {address: 10.0.9.9, namespace: default, name: typo}]")
	w.waits("thief", allocator.AddressReserved, at("10.0.0.1"))
	w.gets("mail", "10.0.0.1")
	w.expect("early", "10.0.1.0", allocator.BreaksPolicy, "10.0.0.2")
	w.waits("typo", allocator.AddressReserved)
}

func TestAQuotaAllowsAMove(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.pool("q", "10.0.1.0/30, 2001:db8::/126")
	w.policy("quota", "ipAddressPools: [p, q], maxAddressesPerNamespace: 1")
	w.waits("pair", allocator.QuotaExceeded, requireBoth)
	w.gets("web", "10.0.0.0")
	w.gets("web", "10.0.1.0", fromPool("q"))
	w.waits("second", allocator.QuotaExceeded)
	w.gets("red/web", "10.0.0.1")
}

func TestDeletingATenantsPoolOrphansItsAddresses(t *testing.T) {
	w := newWorld(t)
	w.pool("teams", "10.0.0.0/24")
	w.policy("teams", "ipAddressPools: [teams], delegate: true")
	w.pool("blue/own", "/28")
	w.pool("red/own", "/28")
	w.gets("red/web", "10.0.0.16")
	w.define(config.KindPool, "blue/own", "")
	w.define(config.KindPool, "red/own", "")
	w.restart()
	w.expect("red/web", "10.0.0.16", allocator.OrphanedPoolDeleted)
	w.pool("red/own", "/28")
	w.expect("red/web", "10.0.0.16", allocator.Allocated)
}

func TestAPruneDoesNotSendANamespaceToTheGeneralPools(t *testing.T) {
	for _, policy := range []string{"dedicated", "delegate"} {
		for ending, end := range map[string]func(w *world) string{
			"restored": func(w *world) string {
				w.pool("teams", "10.0.0.0/24", "serviceAllocation: {namespaces: [red]}")
				return "10.0.0.1"
			},
			"policy gone":  func(w *world) string { w.policy("teams", ""); return "10.0.9.1" },
			"orphans gone": func(w *world) string { w.remove("red/old"); return "10.0.9.1" },
			"grace over":   func(w *world) string { w.wait(deletedGrace + time.Second); return "10.0.9.2" },
		} {
			t.Run(policy+", "+ending, func(t *testing.T) {
				w := newWorld(t)
				w.pool("general", "10.0.9.0/24")
				w.pool("teams", "10.0.0.0/24", "serviceAllocation: {namespaces: [red]}")
				w.policy("teams", "ipAddressPools: [teams], "+policy+": true")
				w.pool("red/own", "/28")
				w.gets("red/old", "10.0.0.0")
				w.define(config.KindPool, "teams", "")
				w.waits("red/new", allocator.NoPool)
				w.restart()
				w.expect("red/new", "", allocator.NoPool, `"teams", which is gone`)
				w.gets("blue/web", "10.0.9.0")
				w.expect("red/new", end(w), allocator.Allocated)
			})
		}
	}
}

func TestOnlySoManyFreedAddressesAreRemembered(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "2001:db8::/32")
	for i := range allocator.MaxFreed + 1 {
		name := fmt.Sprint("s", i)
		w.gets(name, fmt.Sprintf("2001:db8::%.0x", i), onlyIPv6)
		w.remove(name)
	}
	if n := len(w.alloc.Freed()); n != allocator.MaxFreed {
		t.Errorf("%d freed addresses are remembered", n)
	}
	w.gets("next", "2001:db8::", onlyIPv6)
}

// BenchmarkAllocate creates and deletes one Service beside many others.
func BenchmarkAllocate(b *testing.B) {
	for _, inUse := range []int{100, 10_000, 100_000} {
		b.Run(fmt.Sprint("inUse=", inUse), func(b *testing.B) {
			w := newWorld(b)
			w.pool("p", "10.0.0.0/8", "avoidBuggyIPs: true")
			for i := range inUse {
				w.put(fmt.Sprint("s", i), sharing("same", 80))
			}
			w.converge()
			for i := 0; b.Loop(); i++ {
				name := fmt.Sprint("n", i)
				w.put(name, sharing("same", 80))
				w.alloc.Settle(w.now)
				w.remove(name)
			}
		})
	}
}

func TestMovingOntoAnotherNamespacesPortCostsTheAddress(t *testing.T) {
	for _, unseen := range []bool{false, true} {
		w := newWorld(t)
		w.pool("p", "10.0.0.0/30")
		w.gets("blue/older", "10.0.0.0", sharing("k", 81))
		w.gets("red/web", "10.0.0.0", sharing("k", 443))
		w.put("blue/older", sharing("", 443))
		if unseen {
			w.restart()
		}
		w.expect("red/web", "10.0.0.0", allocator.Allocated)
		w.expect("blue/older", "10.0.0.1", allocator.Allocated)
	}
}

func TestAPortLeftDuringAClashCannotBeTakenBack(t *testing.T) {
	vacate := func(newcomer string) *world {
		w := newWorld(t)
		w.pool("p", "10.0.0.0/30")
		w.gets("red/mover", "10.0.0.0", sharing("k", 80))
		w.gets("red/other", "10.0.0.0", sharing("k", 81))
		w.put("red/mover", sharing("k", 81))
		w.expect("red/mover", "10.0.0.0", allocator.SharingConflict)
		w.gets(newcomer, "10.0.0.0", sharing("k", 80))
		w.put("red/mover", sharing("k", 80))
		return w
	}

	w := vacate("blue/web")
	w.expect("blue/web", "10.0.0.0", allocator.Allocated)
	w.expect("red/mover", "10.0.0.1", allocator.Allocated)

	// Within a namespace it is a clash like any other, which a restart bears with.
	w = vacate("red/web")
	w.converge()
	w.restart()
	w.expect("red/web", "10.0.0.0", allocator.SharingConflict)
	w.expect("red/mover", "10.0.0.0", allocator.SharingConflict)
}

func TestAPortMayBeTakenFromASharerThatIsLeaving(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("blue/stays", "10.0.0.0", sharing("k", 80))
	w.gets("red/leaves", "10.0.0.0", sharing("k", 443))
	w.put("red/leaves", at("10.0.0.3"))
	w.gets("blue/stays", "10.0.0.0", sharing("k", 443))
	w.expect("red/leaves", "10.0.0.3", allocator.Allocated)
}

func TestEachAddressOfAPairRemembersItsOwnKey(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30, 2001:db8::/127")
	w.gets("pair", "10.0.0.0 2001:db8::", requireBoth, sharing("old", 80))
	w.gets("four", "10.0.0.0", sharing("old", 81))
	w.put("pair", sharing("new", 80))
	w.gets("six", "2001:db8::", sharing("new", 82), onlyIPv6)
	w.put("pair", sharing("old", 80))
	w.converge()
	w.restart()
	w.expect("pair", "10.0.0.0 2001:db8::", allocator.SharingConflict)
	w.expect("six", "2001:db8::", allocator.SharingConflict)
}

func TestALateWriteIsNotTakenForSharing(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("late", "10.0.0.0", sharing("chart", 80))
	late := w.services[key("late")]
	w.remove("late")
	w.restart()
	w.gets("holder", "10.0.0.0", sharing("chart", 80), at("10.0.0.0"))
	w.services[late.Key] = late
	w.restart()
	w.expect("holder", "10.0.0.0", allocator.Allocated)
	w.expect("late", "10.0.0.1", allocator.Allocated)
}

func TestReleaseRemovesAnotherLoadBalancersLeftover(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.put("web", inStatus("192.0.2.1"))
	w.expect("web", "192.0.2.1", allocator.ForeignAddress)
	w.gets("web", "10.0.0.0", release("192.0.2.1"))
}

func TestATenantsPoolOfTheSameNameMovesNobody(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("red/web", "10.0.0.0", fromPool("p"))
	w.pool("teams", "10.0.1.0/24")
	w.policy("teams", "ipAddressPools: [teams], delegate: true")
	w.pool("red/p", "/30")
	w.expect("red/web", "10.0.0.0", allocator.AddressNotInPool, "berthlb.io/release")
	w.gets("red/web", "10.0.1.0", release("10.0.0.0"))
}

func TestAPoolThatTakesOverANameIsNoticedAtOnce(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30", "serviceAllocation: {namespaces: [red]}")
	w.policy("p", "ipAddressPools: [p], dedicated: true")
	w.pool("teams", "10.0.1.0/24")
	w.policy("teams", "ipAddressPools: [teams], delegate: true")
	w.gets("red/web", "10.0.0.0", fromPool("p"))
	w.pool("red/p", "/30")
	w.expect("red/web", "10.0.0.0", allocator.AddressNotInPool)
	w.define(config.KindPool, "red/p", "")
	w.expect("red/web", "10.0.0.0", allocator.Allocated)
}

func TestAPoolThatTakesOverAConvertedNameMovesNobody(t *testing.T) {
	w := newWorld(t)
	old := config.Definition{Ref: config.Ref{Kind: config.KindPool, Name: "My_Pool", ConfigMap: "config"}, Pool: &config.PoolSpec{}}
	old.Pool.Addresses = []string{"10.0.0.0/30"}
	w.documents[old.Ref] = &config.Document{Ref: old.Ref, Versions: []*config.Version{config.NewVersion(old, config.Notes{})}}
	w.resolve()
	w.gets("web", "10.0.0.0", fromPool("my-pool"))
	w.pool("my-pool", "10.0.1.0/30")
	w.expect("web", "10.0.0.0", allocator.AddressNotInPool, "berthlb.io/release")
}

func TestRestoredPoolsFindTheirOwnAddresses(t *testing.T) {
	w := newWorld(t)
	w.pool("red/mail", "/30")
	w.pool("red/web", "/29")
	for name, addr := range map[string]string{"web": "10.0.0.4", "mail": "10.0.0.8"} {
		w.put("red/"+name, fromPool(name), hinted(addr), func(s *service.Service) { s.Hint.Pools = "red/" + name })
	}
	w.policy("teams", "ipAddressPools: [teams], delegate: true")
	w.pool("teams", "10.0.0.0/24")
	w.expect("red/web", "10.0.0.4", allocator.Allocated)
	w.expect("red/mail", "10.0.0.8", allocator.Allocated)
}
