package allocator_test

import (
	"testing"
	"time"

	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/kube/service"
)

func TestASharerKeepsThePortsThatItDidNotLeave(t *testing.T) {
	for _, unseen := range []bool{false, true} {
		w := newWorld(t)
		w.pool("p", "10.0.0.0/30")
		w.gets("red/a", "10.0.0.0", sharing("k", 443))
		w.gets("blue/b", "10.0.0.0", sharing("k", 80, 8080))
		w.gets("blue/c", "10.0.0.0", sharing("k", 81))
		w.put("blue/b", sharing("k", 81, 8080))
		w.expect("blue/b", "10.0.0.0", allocator.SharingConflict)
		w.put("red/a", sharing("k", 8080))
		if unseen {
			w.restart()
		}
		w.expect("blue/b", "10.0.0.0", allocator.SharingConflict)
		w.expect("red/a", "10.0.0.1", allocator.Allocated)
	}
}

// The mover's record cannot be written, so it still names the port that it has left.
func TestAStaleRecordGivesNoRightToAPort(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.gets("red/mover", "10.0.0.0", sharing("k", 80))
	w.gets("blue/web", "10.0.0.0", sharing("k", 81))
	w.put("red/mover", sharing("k", 82))
	w.put("blue/web", sharing("k", 80, 81))
	w.settle()
	w.write(key("blue/web"))
	w.put("red/mover", sharing("k", 80))
	w.restart()
	w.expect("blue/web", "10.0.0.0", allocator.Allocated)
	w.expect("red/mover", "10.0.0.1", allocator.Allocated)
}

func TestAHintDoesNotOutrankARecord(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.waits("red/older", allocator.PoolNotFound, fromPool("none"))
	w.gets("blue/erased", "10.0.0.0")
	w.put("blue/erased", inStatus(""))
	w.put("red/older", fromPool(""), hinted("10.0.0.0"))
	w.restart()
	w.expect("blue/erased", "10.0.0.0", allocator.Allocated)
	w.expect("red/older", "10.0.0.1", allocator.Allocated)
}

func TestExternalIPsAreClaims(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30")
	w.pool("bank", "10.0.1.0/30", "serviceAllocation: {namespaces: [blue]}")
	w.claim("gateway", "10.0.0.0")
	w.gets("web", "10.0.0.1")
	w.waits("asks", allocator.AddressInUse, at("10.0.0.0"))
	w.expect("asks", "", allocator.AddressInUse, "spec.externalIPs of Service default/gateway")
	w.gets("gateway", "10.0.0.0")

	w.claim("red/mallory", "10.0.0.1 10.0.1.0")
	w.gets("red/mallory", "10.0.0.2")
	w.restart()
	w.expect("web", "10.0.0.1", allocator.ExternalIPConflict, "red/mallory")
	if got := w.alloc.Claimed(); len(got) != 1 || got["default"] != 1 {
		t.Errorf("the claimed addresses are %v", got)
	}
	w.gets("blue/web", "10.0.1.1")
	w.claim("red/mallory", "")
	w.expect("web", "10.0.0.1", allocator.Allocated)
	w.gets("blue/next", "10.0.1.0")
}

func TestEachOrphanOfAPairKeepsItsDeadline(t *testing.T) {
	w := newWorld(t)
	w.pool("four", "10.0.0.0/30")
	w.pool("six", "2001:db8::/126")
	w.gets("web", "10.0.0.0 2001:db8::", preferBoth)
	w.define(config.KindPool, "four", "")
	w.wait(6 * time.Second)
	w.define(config.KindPool, "six", "")
	w.wait(deletedGrace / 2)
	w.restart()
	w.wait(deletedGrace/2 - 3*time.Second)
	w.expect("web", "2001:db8::", allocator.OrphanedPoolDeleted)
	w.wait(6 * time.Second)
	w.expect("web", "", allocator.NoPool)
}

const quiet, patience = time.Second, 30 * time.Second

func patientWorld(t *testing.T) *world {
	w := newWorld(t)
	w.quiet, w.patience = quiet, patience
	w.restart()
	return w
}

func TestAPoolWaitsForItsPolicy(t *testing.T) {
	w := patientWorld(t)
	w.waits("first", allocator.NoPool)
	w.waits("mail", allocator.NoPool)
	w.pool("p", "10.0.0.0/30")
	w.wait(quiet / 2)
	w.policy("p", "ipAddressPools: [p], reservations: [{address: 10.0.0.0, namespace: default, name: mail}]")
	w.wait(quiet * 3 / 4)
	w.expect("first", "", allocator.NoPool)
	w.wait(quiet / 4)
	w.expect("mail", "10.0.0.0", allocator.Allocated)
	w.expect("first", "10.0.0.1", allocator.Allocated)

	// Other pools go on serving, and edits cannot keep one closed for ever.
	w.pool("q", "10.0.1.0/30")
	w.gets("bystander", "10.0.0.2")
	w.put("late", fromPool("q"))
	for range 12 {
		w.alloc.NoteEdit()
		w.wait(quiet / 2)
	}
	w.expect("late", "10.0.1.0", allocator.Allocated)
}

func TestRestoredServicesWaitForTheirPools(t *testing.T) {
	w := patientWorld(t)
	w.waits("had-none", allocator.NoPool, restored(""))
	w.waits("web", allocator.NoPool, restored("10.0.1.2"))
	w.waits("copied", allocator.NoPool, restored("192.0.2.1"))
	w.wait(time.Hour)
	w.pool("general", "10.0.0.0/30")
	w.wait(quiet)
	w.expect("web", "", allocator.AwaitingRestore, "10.0.1.2")
	w.expect("had-none", "", allocator.AwaitingRestore)
	w.gets("late", "10.0.0.0", restored("10.0.0.0"))
	w.gets("stale", "10.0.0.1", restored("10.0.9.9"), func(s *service.Service) { s.Hint.Pools = "general" })
	w.restart()
	w.wait(patience / 2)
	w.pool("own", "10.0.1.0/30")
	w.wait(quiet)
	w.expect("web", "10.0.1.2", allocator.Allocated)
	w.wait(patience / 2)
	w.expect("had-none", "10.0.0.2", allocator.Allocated)
	w.expect("copied", "10.0.0.3", allocator.Allocated)
}

func TestAQuotaOfOneGoesToTheFamilyThatIsMoving(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "2001:db8::")
	w.put("web", preferBoth)
	w.expect("web", "2001:db8::", allocator.PartlyAllocated)
	w.pool("q", "10.0.0.1, 2001:db8::1", "autoAssign: false")
	w.policy("one", "ipAddressPools: [q], maxAddressesPerNamespace: 1")
	w.put("web", preferBoth, fromPool("q"))
	w.expect("web", "2001:db8::1", allocator.PartlyAllocated)
}

func TestAFullQuotaAllowsAReservedAddressBesideASharedOne(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/30, 2001:db8::/126")
	w.policy("two", "ipAddressPools: [p], maxAddressesPerNamespace: 2, reservations: [{address: 10.0.0.0, namespace: default, name: ssh}]")
	w.gets("web", "10.0.0.1 2001:db8::", requireBoth, sharing("k", 80))
	w.put("ssh", requireBoth, sharing("k", 22))
	w.expect("ssh", "10.0.0.0 2001:db8::", allocator.BreaksPolicy)
}
