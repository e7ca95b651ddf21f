package failover_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// takesNothing fails the test if a node has taken an address, or a sound one has released any that it had from the start.
func (s *sim) takesNothing(sick *node) {
	s.t.Helper()
	moved := map[netip.Addr]bool{}
	for _, c := range s.changes {
		if moved[c.Address] = moved[c.Address] || c.Held; c.node == sick && c.Held || c.node != sick && !moved[c.Address] {
			s.fatalf("at %v, while %s was sick, %s: %+v", c.at, sick.Name, c.node.Name, c.Change)
		}
	}
}

func TestALossyNodeTakesNothing(t *testing.T) {
	for name, fault := range map[string]fault{"both ways": lossy(0.6, 0.6), "inward": lossy(0.6, 0)} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, []int{3, 5, 12}, 24, func(t *testing.T, seed uint64, size int) {
				s := settled(t, seed, size, 30)
				sick := s.holder(s.groups[0])
				mend := fault(s, sick)
				s.run(30 * time.Second)
				if !reportsLoss(sick) || s.holder(s.groups[0]) == sick {
					s.fatalf("%s has the address, and the troubles %q", s.holder(s.groups[0]).Name, troubles(sick))
				}
				mend()
				s.run(35 * time.Second)
				s.takesNothing(sick)
				if got := troubles(sick); got != "" {
					s.fatalf("troubles after the mend: %q", got)
				}
				failOver(s, powerLoss)
			})
		})
	}
}

// Under the policy Local, a lossy node may be the holder's only successor. It is then eligible as soon as it takes the holder for dead.
func TestALossyLastResortWaitsForTheHoldersDeath(t *testing.T) {
	t.Parallel()
	const stories = 400
	unaware, reported := 0, 0
	for seed := range uint64(stories) {
		s := settled(t, seed, 4, 0)
		holder, sick := s.addLocalGroup(s.nodes[0], s.nodes[1])
		s.changes = nil
		lossy(0.6, 0.6)(s, sick)
		for turn := 0; turn < 100 && len(s.changes) == 0; turn++ {
			aware := reportsLoss(sick)
			if s.busyTurn(); aware {
				s.takesNothing(sick)
			}
		}
		if reportsLoss(sick) {
			reported++
		}
		if len(s.changes) > 0 {
			unaware++
			continue
		}
		for _, n := range s.nodes {
			n.stalled = false
		}
		s.powerOff(holder)
		s.await(5*time.Second, "failover", s.claimed)
	}
	// Loss that no test has shown yet can look just like a death.
	if unaware > stories/100 {
		t.Errorf("in %d of %d stories, the node took the address before it knew of the loss", unaware, stories)
	}
	if reported < stories/4 {
		t.Errorf("the node reported the loss in %d of %d stories only", reported, stories)
	}
}

func TestALossyNodeAmongBusyOnesKeepsStandingBack(t *testing.T) {
	eachSeed(t, []int{4}, 800, func(t *testing.T, seed uint64, size int) {
		s := settled(t, seed, size, 0)
		_, sick := s.addLocalGroup(s.nodes[0], s.nodes[1])
		s.changes = nil
		lossy(0.6, 0.6)(s, sick)
		s.run(10 * time.Second)
		s.powerOff(s.nodes[2])
		for end := s.now + time.Minute; s.now < end; s.busyTurn() {
			if !reportsLoss(sick) {
				s.fatalf("%s reports no loss", sick.Name)
			}
		}
		s.takesNothing(sick)
	})
}

func reportsLoss(n *node) bool { return strings.Contains(troubles(n), "LossyLink") }

// busyTurn runs one speaker for a moment, as when CPU is short. On the other nodes only the kernel answers.
func (s *sim) busyTurn() {
	running := s.nodes[s.rand.IntN(len(s.nodes))]
	for _, n := range s.nodes {
		n.stalled = n != running
	}
	s.run(s.between(tick, 60*time.Millisecond))
}

// addLocalGroup adds an address that only two nodes can serve, and waits for one to take it.
func (s *sim) addLocalGroup(a, b *node) (holder, other *node) {
	hosts := eligibility.Hosts{Ready: slices.Sorted(slices.Values([]string{a.Name, b.Name}))}
	service := eligibility.Service{Addresses: []netip.Addr{netip.MustParseAddr("10.2.0.1")}, Local: true, Endpoints: eligibility.Endpoints{hosts, hosts}}
	g := eligibility.NewAddressGroup([]eligibility.Service{service}, func(netip.Addr) []*config.L2Advertisement { return everywhere })
	s.replace(nil, g)
	if s.await(time.Second, "a holder", s.converged); s.holder(g) == a {
		return a, b
	}
	return b, a
}

func TestASoundNodeAmongLossyOnesDoesNotDoubtItself(t *testing.T) {
	eachSeed(t, []int{2, 3, 5}, 10, func(t *testing.T, seed uint64, size int) {
		s := settled(t, seed, size, 9)
		sick := s.nodes[:min(2, size-1)]
		for _, n := range sick {
			lossy(0.6, 0.6)(s, n)
		}
		s.run(30 * time.Second)
		for _, n := range s.nodes {
			if reportsLoss(n) != slices.Contains(sick, n) {
				s.fatalf("%s has the troubles %q", n.Name, troubles(n))
			}
		}
	})
}

func TestALossyNodeHoldsUpNoFailover(t *testing.T) {
	eachSeed(t, []int{3, 5}, 15, func(t *testing.T, seed uint64, size int) {
		s := settled(t, seed, size, 30)
		lossy(0.6, 0.6)(s, s.nodes[0])
		s.run(20 * time.Second)
		s.powerOff(s.holder(s.groups[0]))
		s.await(failoverBound*3/2, "failover", s.converged)
	})
}

func TestAFlappingNodeTakesNothing(t *testing.T) {
	for name, fault := range map[string]fault{"cut": cut, "deaf": deafness, "mute": muteness, "carrier": carrierLoss} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, []int{2, 3, 5}, 10, func(t *testing.T, seed uint64, size int) {
				s := settled(t, seed, size, 30)
				sick := s.nodes[0]
				mend := fault(s, sick)
				s.run(time.Second)
				for range 15 {
					mend()
					s.run(s.between(tick, time.Second))
					mend = fault(s, sick)
					s.run(s.between(tick, time.Second))
				}
				mend()
				s.run(recoveryBound)
				s.takesNothing(sick)
			})
		})
	}
}

func TestADeafStaticSpeakerIsSilent(t *testing.T) {
	for name, starts := range map[string]bool{"while it runs": false, "from its start": true} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, []int{2, 3}, 6, func(t *testing.T, seed uint64, size int) {
				s := settled(t, seed, size, 1, withoutAPI)
				holder := s.holder(s.groups[0])
				deaf := s.another(holder)
				s.tap = func(p packet) {
					if p.from == deaf && p.neighbor != nil && p.neighbor.Kind == neighbor.Announcement {
						s.fatalf("%s announces", deaf.Name)
					}
				}
				mend := deafness(s, deaf)
				if starts {
					crash(s, deaf)()
				}
				s.quiet(9 * time.Second)
				s.run(2 * time.Minute)
				mend()
				s.run(recoveryBound)
				if s.converged() != nil || s.holder(s.groups[0]) != holder {
					s.fatalf("the address has moved")
				}
			})
		})
	}
}

func TestTheLastNodeWithoutARouterServesWhoeverAsks(t *testing.T) {
	noRouter := func(s *sim) {
		for _, n := range s.nodes {
			n.link.Gateways = nil
		}
	}
	t.Run("one death after another", func(t *testing.T) {
		s := settled(t, 1, 3, 9, noRouter)
		for _, n := range s.nodes[:2] {
			s.powerOff(n)
			s.await(failoverBound, "failover", s.converged)
			s.run(5 * time.Second)
		}
	})
	t.Run("two at once", func(t *testing.T) {
		s := settled(t, 1, 3, 9, noRouter)
		s.powerOff(s.nodes[0])
		s.powerOff(s.nodes[1])
		s.run(time.Second)
		s.resolve(s.groups[0].Addresses[0])
		s.await(failoverBound, "failover", s.converged)
	})
	t.Run("a static speaker alone", func(t *testing.T) {
		s := newSim(t, 1, 1, 1)
		noRouter(s)
		withoutAPI(s)
		s.start(s.nodes[0])
		s.run(11 * time.Second)
		if s.resolve(s.groups[0].Addresses[0]) != s.nodes[0] {
			s.fatalf("nobody answers")
		}
	})
}

func TestHealthChecksThatFailTogetherMoveNothing(t *testing.T) {
	eachSeed(t, []int{2, 3, 5}, 15, func(t *testing.T, seed uint64, size int) {
		s := settled(t, seed, size, 3, withoutAPI)
		// Each node finds out at its own next check, within a second.
		change := func(healthy bool) {
			for _, n := range s.nodes {
				n.failsCheck = !healthy
			}
			for _, i := range s.rand.Perm(size) {
				s.nodes[i].machine.SetHealthy(healthy)
				s.quiet(s.between(tick, time.Second/time.Duration(size)))
			}
		}
		change(false)
		s.quiet(s.between(tick, 3*time.Second))
		change(true)
		s.quiet(10 * time.Second)

		holder := s.holder(s.groups[0])
		holder.failsCheck, holder.next = true, s.now
		holder.machine.SetHealthy(false)
		s.run(10 * tick)
		if s.converged() != nil || s.holder(s.groups[0]) == holder {
			s.fatalf("an unhealthy node has kept the address")
		}
	})
}
