package layer2_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/e2etest/lab"
	"berthlb.io/berth/internal/cli/moves"
)

// awaitMoves waits until a Service's record is these moves, each written "from to cause".
func (n *net) awaitMoves(name string, want ...string) {
	n.T.Helper()
	n.Eventually(fmt.Sprintf("the moves %q of %s", want, name), func() error {
		svc, err := n.Kube.CoreV1().Services("app").Get(n.T.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, m := range v1alpha1.ParseMoves(svc.Annotations[v1alpha1.AnnotationMoves]) {
			got = append(got, fmt.Sprintf("%s %s %s", m.From, m.To, m.Cause))
			if age := time.Since(m.Time); age < 0 || age > 10*time.Minute {
				return fmt.Errorf("%v is not of now", m)
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("they are %q", got)
		}
		return nil
	})
}

// echoes returns how many pings the client's kernel has sent, and how many replies it has had.
// A Pinger that stops misses those that are on their way.
func (n *net) echoes() (sent, answered int) {
	counters := map[string]int{}
	var names []string
	for line := range strings.Lines(n.Run(n.client, "cat", "/proc/net/snmp", "/proc/net/snmp6")) {
		switch fields := strings.Fields(line); {
		case len(fields) == 2:
			counters[fields[0]], _ = strconv.Atoi(fields[1])
		case !strings.HasPrefix(line, "Icmp:"):
		case names == nil:
			names = fields
		default:
			for i, name := range names {
				counters[name], _ = strconv.Atoi(fields[i])
			}
		}
	}
	return counters["OutEchos"] + counters["Icmp6OutEchos"], counters["InEchoReps"] + counters["Icmp6InEchoReplies"]
}

// losslessly requires that every ping is answered while something is done.
func (n *net) losslessly(addrs []netip.Addr, do func()) {
	n.T.Helper()
	sentBefore, answeredBefore := n.echoes()
	n.Outage(n.client, time.Duration(max(5, len(addrs)))*time.Millisecond, addrs, func() error { do(); return nil })
	n.Within(steady, "a reply to every ping", func() error {
		sent, answered := n.echoes()
		if sent-sentBefore < 2*len(addrs) || sent-sentBefore != answered-answeredBefore {
			return fmt.Errorf("%d of %d were answered", answered-answeredBefore, sent-sentBefore)
		}
		return nil
	})
}

// steer runs a command that reports steps.
func (n *net) steer(status int, args ...string) []moves.Step {
	n.T.Helper()
	var result struct{ Steps []moves.Step }
	n.Must(json.Unmarshal([]byte(n.Berth(status, append(args, "-o", "json")...).Stdout), &result))
	return result.Steps
}

func (n *net) says(status int, words string, args ...string) {
	n.T.Helper()
	o := n.Berth(status, args...)
	n.T.Logf("kubectl berth %s: %s", strings.Join(args, " "), o)
	if !strings.Contains(o.Stdout+o.Stderr, words) {
		n.T.Fatalf("it does not say %q", words)
	}
}

func (n *net) restartAll() {
	n.T.Helper()
	for _, node := range n.nodes {
		node.Speaker.Kill()
	}
	for _, node := range n.nodes {
		n.Must(node.Speaker.Start())
	}
	n.awaitPeers()
}

func (n *net) requests() string {
	return n.Kubectl("get", "configmaps", "-n", lab.Namespace, "-l", v1alpha1.LabelMoveRequests, "-o", "name")
}

func TestDrainAndRebalance(t *testing.T) {
	t.Parallel()
	n := standard(t, "a b c")
	local := n.pairFor("a")
	n.expose(service{name: "local", addrs: local, local: true, endpoints: []lab.Endpoint{{Node: "a"}}})
	var addrs []netip.Addr
	for i := range 5 {
		pair := n.pairFor("a")
		n.expose(service{name: fmt.Sprint("web-", i), addrs: pair})
		addrs = append(addrs, pair...)
	}
	n.awaitStatuses("a", "a", "a", "a", "a", "a")
	controller := n.StartController("controller")
	n.awaitAnnounced("web-4", "Announced", "node a")

	n.losslessly(slices.Concat(addrs, local), func() { n.says(1, "no other node can take it: b has no endpoint", "drain", "a") })
	first := firstChoice(addrs[0], "b", "c")
	n.awaitCache(n.client.Link(), n.nodes[first].Link(), addrs[:2])
	n.awaitMetric("a", 10, "berth_layer2_addresses_released_total", "cause=HandedOver")
	n.awaitMoves("web-0", "a "+first+" Drained")
	n.awaitAnnounced("local", "RuleIgnored", "is drained")
	n.awaitReport("a", "the drain", func(r v1alpha1.SpeakerReport) bool {
		return !r.Stands && slices.Equal(r.Handicaps, []string{"Drained"})
	})

	// The mark outlasts everything, and holds for what comes later.
	controller.Kill()
	n.restartAll()
	late := n.pairFor("a")
	n.expose(service{name: "late", addrs: late})
	n.Must(controller.Start())
	n.awaitOwner(firstChoice(late[0], "b", "c"), late)
	n.awaitOwner("a", local)
	n.SetEndpoints("app/local", lab.Endpoint{Node: "a"}, lab.Endpoint{Node: "b"})
	n.awaitMoves("local", "a b Drained")
	n.says(0, "Node a is drained.", "drain", "a")

	n.says(0, "not drained", "undrain", "a")
	n.awaitReport("a", "no drain", func(r v1alpha1.SpeakerReport) bool { return r.Stands })
	n.says(0, "resets the connections", "rebalance", "--dry-run")
	planned := n.steer(0, "rebalance", "--dry-run")
	n.stays(steady/2, first, addrs[:2])
	n.awaitMoves("web-0", "a "+first+" Drained")
	n.awaitMoves("late")
	n.awaitMetric("a", 0, "metallb_speaker_announced")

	var moved []moves.Step
	n.losslessly(slices.Concat(addrs, local, late), func() { moved = n.steer(0, "rebalance") })
	if len(moved) != len(planned) || len(moved) < 2 {
		t.Fatalf("planned %+v, and made %+v", planned, moved)
	}
	for _, s := range moved {
		n.awaitOwner(s.To, s.Addresses)
	}
	for name := range n.nodes {
		if pairs := n.metric(name, "metallb_speaker_announced") / 2; pairs < 2 || pairs > 3 {
			t.Errorf("%s holds %v of 7 pairs", name, pairs)
		}
	}
	n.says(0, "No move", "rebalance")
	if left := n.requests(); left != "" {
		t.Errorf("requests are left: %s", left)
	}
}

func TestMove(t *testing.T) {
	t.Parallel()
	n := standard(t, "a b c")
	addrs := n.pairFor("a")
	n.expose(service{name: "web", addrs: addrs}, service{name: "dns", addrs: addrs, port: 53})
	controller := n.StartController("controller")
	n.awaitStatuses("a", "a")

	n.setReady("c", corev1.ConditionFalse, "")
	n.says(1, "node c is not Ready", "move", "app/web", "c")
	n.says(3, "no node", "move", "app/web", "nowhere")
	n.BerthAs(n.AsUser("tenant"), 3, "", "move", "app/web", "b")
	n.losslessly(addrs, func() { n.says(0, "Moved", "move", addrs[1].String(), "b") })
	n.awaitCache(n.client.Link(), n.nodes["b"].Link(), addrs)
	n.awaitMoves("dns", "a b Requested")

	// A request that has timed out is gone for good.
	n.nodes["a"].Speaker.Kill()
	n.says(3, "taken back", "move", "app/web", "a", "--timeout=300ms")
	n.Must(n.nodes["a"].Speaker.Start())
	n.awaitPeers()
	n.stays(steady, "b", addrs)

	// One that nobody waits for outlasts the command, the speakers and the controller. By now b has held the address for over a second.
	controller.Kill()
	n.nodes["a"].Speaker.Kill()
	n.says(0, "Pending", "move", "app/web", "a", "--timeout=0")
	n.losslessly(addrs, func() {
		n.restartAll()
		n.awaitStatuses("a", "a")
	})
	n.Must(controller.Start())
	n.awaitMoves("web", "a b Requested", "b a Requested")

	// It is spent, although it is still stored, and its old holder has the address again.
	n.failOver(addrs, n.nodes["a"].PowerOff)
	n.awaitMoves("web", "a b Requested", "b a Requested", "a b HolderDead")
	n.Must(n.nodes["a"].PowerOn())
	n.awaitPeers()
	n.stays(steady/2, "b", addrs)
	n.restartAll()
	n.stays(steady, "b", addrs)
	n.awaitMoves("web", "a b Requested", "b a Requested", "a b HolderDead")
	if n.requests() == "" {
		t.Error("the request was not there to be ignored")
	}
}

func TestMovesAreRecordedWithTheirCause(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Apply(advertisement("all", "interfaces: [eth1]"))
	n.addNodes("a b c d", n.AddSegment("management", "192.0.2.0/24"))
	links := map[string]*lab.Link{}
	for name, node := range n.nodes {
		links[name] = n.AddLink(node.Host, n.LAN)
	}
	n.startSpeakers()
	addrs := n.pairFor("a")
	on := func(nodes ...string) {
		var endpoints []lab.Endpoint
		for _, node := range nodes {
			endpoints = append(endpoints, lab.Endpoint{Node: node})
		}
		n.SetEndpoints("app/web", endpoints...)
	}
	var want []string
	moved := func(move string) {
		t.Helper()
		want = append(want, move)
		n.awaitMoves("web", want[max(0, len(want)-v1alpha1.MaxMoves):]...)
		n.awaitStatuses(strings.Fields(move)[1])
	}
	n.expose(service{name: "web", addrs: addrs, local: true, endpoints: []lab.Endpoint{{Node: "a"}}})
	n.StartController("controller")
	n.awaitAnnounced("web", "Announced", "node a")
	n.Kubectl("annotate", "-n", "app", "service/web", v1alpha1.AnnotationMoves+"=nonsense")

	on("b")
	moved("a b EndpointMoved")
	on()
	n.awaitStatuses()
	on("a")
	moved("b a EndpointMoved")
	on("a", "b")
	n.setReady("a", corev1.ConditionFalse, "")
	moved("a b NotReady")
	n.awaitReport("a", "the handicap", func(r v1alpha1.SpeakerReport) bool { return !r.Stands })
	n.setReady("a", corev1.ConditionTrue, "")
	n.awaitReport("a", "no handicap", func(r v1alpha1.SpeakerReport) bool { return r.Stands })
	n.Must(links["b"].Cut())
	moved("b a LinkLost")
	// The others notice the cut before b does, and b keeps the address if the link returns in between.
	n.awaitReport("b", "the cut link", func(r v1alpha1.SpeakerReport) bool { return r.Links[1].State == "Isolated" })
	n.Must(links["b"].Restore())
	n.awaitReport("b", "the mended link", func(r v1alpha1.SpeakerReport) bool { return r.Links[1].State == "Up" })
	n.Must(n.nodes["a"].PowerOff())
	moved("a b HolderDead")
	on("c")
	moved("b c EndpointMoved")
}

// The side that keeps the API server, which is also its router, takes the address. It loses it to the larger side.
func TestHealedPartitionIsRecorded(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	n.Apply(advertisement("all", ""))
	n.addNodes("a b c")
	n.Run(n.nodes["b"].Host, "ip", "route", "add", "default", "via", n.LAN.APILink().IPv4.String())
	n.startSpeakers()
	n.expose(service{name: "web", addrs: n.pairFor("a")})
	n.StartController("controller")
	n.awaitAnnounced("web", "Announced", "node a")
	n.Must(n.LAN.Partition(n.nodes["a"].Host, n.nodes["c"].Host, n.client))
	n.awaitMoves("web", "a b HolderDead")
	n.Must(n.LAN.Heal())
	n.awaitMoves("web", "a b HolderDead", "b a PartitionHealed")
}
