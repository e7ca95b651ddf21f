//go:build soak

package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/e2etest/lab/labtest"
	"berthlb.io/berth/e2etest/lab/router"
)

func TestMain(m *testing.M) {
	labtest.Main(m, router.Needs(lab.Needs{Programs: []string{"controller", "speaker"}, Tools: []string{"dnsmasq"}}, router.BIRD))
}

// world is a cluster, and what has been done to it.
type world struct {
	*labtest.Lab
	*rand.Rand
	// While sparing is set, the first node and the leader are never ended, so that a leak has time to show.
	sparing     bool
	nodes       []*lab.Node
	controllers map[string]*lab.Process // by ID
	router      *router.Router
	// client is on the LAN, and farClient behind the router.
	client, farClient *lab.Host
	relay             *lab.Relay
	tenant            *lab.Client
	dhcp              *lab.Dnsmasq
	// steering is set if the speakers have the data plane. Only then is there traffic.
	steering    bool
	stopServing map[*lab.Node]context.CancelFunc

	services map[string]*service // by namespace/name
	created  int
	// freed is the last addresses of Services that were deleted.
	freed []netip.Addr
	// community is the one that routes should have.
	community string
	// down is the nodes that the client and the router cannot reach.
	down    map[*lab.Node]bool
	drained *lab.Node
	// unanswered is set while no speaker runs.
	unanswered bool
	// dhcpAway is for how many more rounds the DHCP server is away.
	dhcpAway int
	// losingReleases is set from when the server, or all who may send it a release, go away until the cluster
	// has settled with them back. unreleased has the hardware addresses whose leases were given up meanwhile.
	losingReleases bool
	unreleased     map[string]bool
	// rounds counts those that have begun. shaken has those in which a leader's term may have ended,
	// and leaseEnded the one in which each Service with a lease was removed.
	rounds     int
	shaken     map[int]bool
	leaseEnded map[string]int

	witness *labtest.Witness
	// holders is who answered for each address at the last check, if nothing gave it cause to move since.
	holders map[netip.Addr]string
	story   []string       // of this round
	counts  map[string]int // of each kind of fault
	decks   map[int][]int  // the faults that are still to come, by part
	traffic
}

func newWorld(t *testing.T, seed uint64, steering bool) *world {
	w := &world{
		Lab: labtest.New(t), Rand: rand.New(rand.NewPCG(seed, 0)), steering: steering, stopServing: map[*lab.Node]context.CancelFunc{},
		services: map[string]*service{}, down: map[*lab.Node]bool{}, counts: map[string]int{}, community: "64512:1", sparing: true,
		decks: map[int][]int{}, shaken: map[int]bool{}, leaseEnded: map[string]int{}, unreleased: map[string]bool{},
	}
	w.CreateNamespaces("app", "shop", hostile)
	w.relay, w.tenant = w.StartRelay(), w.AsTenant(hostile)
	w.controllers = map[string]*lab.Process{"a": w.StartController("a"), "b": w.StartController("b")}
	var hosts []*lab.Host
	for _, name := range []string{"node-a", "node-b", "node-c", "node-d"} {
		n := w.AddNode(name)
		w.nodes, hosts = append(w.nodes, n), append(hosts, n.Host)
		w.Must(errors.Join(n.ResetNetfilter(t.Context()), w.serve(n)))
		w.StartSpeaker(n, fmt.Sprint("--dataplane=", steering))
	}
	w.client, w.witness = w.AddHost("client"), w.Witness()
	w.startDHCP()

	config := router.Config{AS: 64500, NeighborAS: 64512, BFD: &router.BFD{Interval: 300 * time.Millisecond, Multiplier: 3}}
	for _, n := range w.nodes {
		config.Neighbors = append(config.Neighbors, n.Link().IPv4)
	}
	var err error
	w.router, err = router.Start(t.Context(), router.BIRD, w.AddHost("router"), config)
	w.Must(err)
	w.farClient, err = w.router.AddClient(w.Lab.Lab, "far-client", hosts...)
	w.Must(err)
	w.Apply(w.configuration() + hostilePool)
	return w
}

// clock is how the story and the logs show a time.
const clock = "15:04:05.000"

// note adds a step to the story of this round.
func (w *world) note(format string, args ...any) {
	w.story = append(w.story, time.Now().UTC().Format(clock+" ")+fmt.Sprintf(format, args...))
}

// did notes a fault, and counts it.
func (w *world) did(kind, format string, args ...any) {
	w.counts[kind]++
	w.note("%s %s", kind, fmt.Sprintf(format, args...))
}

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

// The seed decides every step. When each lands among the daemons' own work is up to the machine.
func TestSoakMix(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SEED"), fmt.Sprint(rand.N(1_000_000))), 10, 64)
	if err != nil {
		t.Fatal("SEED:", err)
	}
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("SOAKTIME"), "30m"))
	if err != nil {
		t.Fatal("SOAKTIME:", err)
	}
	for _, variant := range []string{"plain", "dataplane"} {
		t.Run(variant, func(t *testing.T) {
			t.Logf("repeat this with make soak RUN=Mix/%s SEED=%d SOAKTIME=%v", variant, seed, duration)
			newWorld(t, seed, variant == "dataplane").run(seed, duration)
		})
	}
}

func (w *world) run(seed uint64, duration time.Duration) {
	var (
		leader, speaker history
		recoveries      []time.Duration
		earlier         []string
	)
	defer func() {
		if w.T.Failed() {
			w.T.Logf("the round before:\n%s\nround %d:\n%s", strings.Join(earlier, "\n"), w.rounds, strings.Join(w.story, "\n"))
		}
		w.T.Log(w.summary(seed, recoveries, leader, speaker))
		for _, c := range w.open {
			c.Abandon()
		}
	}()
	for len(w.services) < population {
		w.create()
	}
	w.settle()

	spared := w.leader()
	for start := time.Now(); time.Since(start) < duration; {
		earlier, w.story, w.sparing = w.story, nil, time.Since(start) < duration*2/3
		recoveries = append(recoveries, w.round())
		if w.sparing {
			w.reinstate(spared)
			leader, speaker = append(leader, w.Metrics(spared)), append(speaker, w.Metrics(w.nodes[0].Speaker))
		}
	}
	leader.requireFlat(w.T, "the leader")
	speaker.requireFlat(w.T, "a speaker")
}

// summary is one line, so that the results of many runs can be put side by side.
func (w *world) summary(seed uint64, recoveries []time.Duration, leader, speaker history) string {
	result := "passed"
	if w.T.Failed() {
		result = "FAILED"
	}
	line := fmt.Sprintf("summary: %s %s; seed %d; %d rounds", w.T.Name(), result, seed, len(recoveries))
	if len(leader) == 0 {
		return line
	}
	slices.Sort(recoveries)
	var faults []string
	for _, kind := range slices.Sorted(maps.Keys(w.counts)) {
		faults = append(faults, fmt.Sprint(kind, " ", w.counts[kind]))
	}
	return fmt.Sprintf("%s; settled after a median of %.1f s, at worst %.1f s; %d connections held, %d broken with their node or Pod; leader %s, speaker %s; faults: %s",
		line, recoveries[len(recoveries)/2].Seconds(), recoveries[len(recoveries)-1].Seconds(), w.held, w.broken, leader.memory(), speaker.memory(), strings.Join(faults, ", "))
}

// round changes Services, causes a fault or two, and mends them. It returns how long the
// cluster then took to settle.
func (w *world) round() time.Duration {
	w.rounds++
	// Half the faults strike while the daemons are still at work.
	w.churn()
	if w.IntN(2) == 0 {
		w.settle()
	}
	struck := w.strike()
	if struck.tolerates&churning != 0 {
		w.churn()
	}
	if struck.tolerates&checking != 0 && w.IntN(2) == 0 {
		w.settle()
	}
	time.Sleep(time.Duration(w.IntN(2000)) * time.Millisecond)
	struck.mend()
	w.tendDHCP()
	took := w.settle()
	w.losingReleases = w.dhcpAway > 0
	return took
}

// settle waits until all is as it should be, and requires that this lasts. It returns how long that took.
func (w *world) settle() time.Duration {
	w.T.Helper()
	start := time.Now()
	var holders map[netip.Addr]string
	w.Eventually("the cluster to settle", func() (err error) {
		if err = errors.Join(w.witness.Unchanged(), w.witness.Distinct(), w.checkUnbroken()); err != nil {
			return lab.GiveUp(err)
		}
		before := holders
		if holders, err = w.observe(); err == nil && !maps.Equal(before, holders) {
			err = errors.New("addresses are on the move")
		}
		return err
	})
	for addr, node := range holders {
		if before, known := w.holders[addr]; known && before != node {
			w.T.Fatalf("%s has moved from %s to %s for no reason", addr, before, node)
		}
	}
	w.holders = holders
	took := time.Since(start)
	w.note("settled")
	if w.steering {
		w.tendConnections()
	}
	return took
}
