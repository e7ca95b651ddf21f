package status_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/announce/status"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/kube/service"
)

func TestAServiceOnBothProtocols(t *testing.T) {
	tracker, key := status.NewTracker(), service.Key{Name: "web"}
	var in config.Input
	add := func(text string) {
		var d config.Definition
		if err := yaml.UnmarshalStrict([]byte(text), &d); err != nil {
			t.Fatal(err)
		}
		in.Documents = append(in.Documents, &config.Document{Ref: d.Ref, Versions: []*config.Version{config.NewVersion(d, config.Notes{})}})
		tracker.SetModel(config.Resolve(in))
	}
	families := []string{"IPv6"}
	report := func(state v1alpha1.PeerState, troubles ...v1alpha1.Trouble) {
		tracker.SetNodes([]*eligibility.Node{{Name: "a"}}, map[string]v1alpha1.SpeakerReport{
			"a": {Peers: []v1alpha1.PeerStatus{{Name: "tor", State: state, Families: families, LastError: "it was refused"}}, Troubles: troubles},
		})
	}
	expect := func(want string) {
		t.Helper()
		stale, v := tracker.Stale(), tracker.Verdict(key)
		if got := fmt.Sprint(v.Status, " ", v.Reason, ": ", v.Message); !strings.HasPrefix(got, want) || len(stale) != 1 {
			t.Fatalf("got  %s (stale: %v)\nwant %s", got, stale, want)
		}
	}

	add("{kind: IPAddressPool, name: p, pool: {addresses: [198.51.100.0/24]}}")
	tracker.SetService(key, &service.Service{Key: key}, []netip.Addr{netip.MustParseAddr("198.51.100.1")})
	tracker.SetSlice(nil, &inventory.Slice{Service: key, Endpoints: eligibility.Endpoints{{Ready: []string{"a"}}}})
	report(v1alpha1.PeerConnecting)
	expect("False NoAdvertisement")
	add("{kind: BGPAdvertisement, name: all, bgp: {}}")
	expect("False NoPeer")
	add("{kind: BGPPeer, name: tor, peer: {myASN: 1, peerASN: 2, peerAddress: 192.0.2.1}}")
	// The message is the same whatever the error, or a router that alternates would cause writes to every Service.
	const down = `False SessionDown: no BGP session carries it: peer "tor" takes no IPv4 routes from node a; kubectl berth peers says why`
	expect(down)
	report(v1alpha1.PeerEstablished)
	expect(down)
	report(v1alpha1.PeerRestarting)
	expect("False SessionDown")
	families = append(families, "IPv4")
	report(v1alpha1.PeerEstablished)
	expect("Unknown Pending")
	tracker.SetAnnouncer(nil, &status.Announcer{Service: key, Node: "a", BGP: true})
	expect("True Announced: announced by BGP")
	report(v1alpha1.PeerRestarting)
	expect("True Announced: announced by BGP")

	add("{kind: L2Advertisement, name: all, l2: {}}")
	tracker.SetAnnouncer(nil, &status.Announcer{Service: key, Node: "a"})
	expect("True Announced: announced from node a on layer 2; announced by BGP")
	report(v1alpha1.PeerConnecting)
	expect("True PartlyAnnounced: announced from node a on layer 2, but: no BGP session")
	report(v1alpha1.PeerEstablished, v1alpha1.Trouble{Address: "198.51.100.1", Reason: "ForeignHost", Message: "another host answers"})
	expect("False ForeignHost")

	// What a speaker has reported counts only while it renews its Lease.
	report(v1alpha1.PeerEstablished)
	expect("True Announced")
	now := time.Now()
	// The newer report of a silent speaker counts again when that comes back.
	rival, silent := &status.Announcer{Service: key, Node: "b", Created: now}, &status.Heartbeat{Node: "b", Renewed: now.Add(-time.Hour)}
	tracker.SetHeartbeat(nil, silent, now)
	tracker.ExpireHeartbeats(now)
	tracker.SetAnnouncer(nil, rival)
	expect("True Announced: announced from node a")
	if tracker.SetHeartbeat(silent, silent, now); len(tracker.Stale()) != 1 {
		t.Error("the Service is not judged again")
	}
	tracker.SetAnnouncer(rival, nil)
	expect("True Announced: announced from node a")
	beat := &status.Heartbeat{Node: "a", Renewed: now.Add(-time.Hour)}
	tracker.SetHeartbeat(nil, beat, now)
	tracker.ExpireHeartbeats(now)
	expect("Unknown SpeakerSilent: it may no longer be announced: the speaker on node a has stopped")
	// A renewal counts although the node's clock is an hour behind, and even if the Lease is then deleted.
	tracker.SetHeartbeat(beat, beat, now)
	tracker.SetHeartbeat(beat, nil, now)
	end := tracker.ExpireHeartbeats(now)
	expect("True Announced")
	if !end.Equal(now.Add(v1alpha1.HeartbeatLifetime)) || !tracker.ExpireHeartbeats(end).IsZero() {
		t.Errorf("the heartbeat ends at %v", end)
	}
	expect("Unknown SpeakerSilent")
	tracker.SetHeartbeat(nil, &status.Heartbeat{Node: "a", Renewed: end, Outdated: true}, end)
	expect("Unknown SpeakerSilent: it may no longer be announced: the speaker on node a cannot correct")
}

func TestASpeakerWithoutALease(t *testing.T) {
	tracker, now := status.NewTracker(), time.Now()
	tracker.SetNodes([]*eligibility.Node{{Name: "gone"}, {Name: "older"}, {Name: "unreported"}},
		map[string]v1alpha1.SpeakerReport{"gone": {Lease: "berth-speaker-gone"}, "older": {}})
	end := tracker.ExpireHeartbeats(now)
	if why := tracker.Silence("gone"); why != "" || !end.Equal(now.Add(v1alpha1.HeartbeatLifetime)) {
		t.Fatalf("the speaker has until %v to make its Lease, and the silence is %q", end, why)
	}
	tracker.ExpireHeartbeats(end)
	for node, silent := range map[string]bool{"gone": true, "unreported": true, "older": false} {
		if why := tracker.Silence(node); (why != "") != silent {
			t.Errorf("the silence of node %s is %q", node, why)
		}
	}
}

func TestAWithheldAddress(t *testing.T) {
	tracker, key, now := status.NewTracker(), service.Key{Name: "web"}, time.Now()
	var in config.Input
	for _, text := range []string{
		"{kind: IPAddressPool, name: p, pool: {addresses: [198.51.100.0/24, '2001:db8::/64']}}", "{kind: L2Advertisement, name: all, l2: {}}",
		"{kind: BGPAdvertisement, name: all, bgp: {}}", "{kind: BGPPeer, name: tor, peer: {myASN: 1, peerASN: 2, peerAddress: 192.0.2.1}}",
	} {
		var d config.Definition
		if err := yaml.UnmarshalStrict([]byte(text), &d); err != nil {
			t.Fatal(err)
		}
		in.Documents = append(in.Documents, &config.Document{Ref: d.Ref, Versions: []*config.Version{config.NewVersion(d, config.Notes{})}})
	}
	tracker.SetModel(config.Resolve(in))
	tracker.SetService(key, &service.Service{Key: key}, []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("198.51.100.1")})
	tracker.SetSlice(nil, &inventory.Slice{Service: key, Endpoints: eligibility.Endpoints{{Ready: []string{"a"}}, {Ready: []string{"a"}}}})
	tracker.SetAnnouncer(nil, &status.Announcer{Service: key, Node: "a", BGP: true})
	report := func(ofA []v1alpha1.Trouble, ofB ...v1alpha1.Trouble) {
		tracker.SetNodes([]*eligibility.Node{{Name: "a"}, {Name: "b"}}, map[string]v1alpha1.SpeakerReport{"a": {Troubles: ofA}, "b": {Troubles: ofB}})
	}
	expect := func(want string, occupants int, working status.Families) {
		t.Helper()
		stale := tracker.Stale()
		v, works := tracker.Judge(key)
		if got := fmt.Sprint(v.Status, " ", v.Reason, ": ", v.Message); !strings.HasPrefix(got, want) || len(stale) != 1 || len(tracker.Occupants()) != occupants || works != working {
			t.Fatalf("got  %s (stale: %v, occupants: %v, working: %v)\nwant %s", got, stale, tracker.Occupants(), works, want)
		}
	}

	// The route alone shows nothing, because the link has not been asked yet.
	report(nil)
	expect("Unknown Pending", 0, status.Families{})
	byNode := v1alpha1.Trouble{Address: "198.51.100.1", Reason: "KernelAnswers", Withheld: true, Node: "a"}
	report(nil, byNode)
	expect("False KernelAnswers: 198.51.100.1 is withheld on layer 2, because node a had it first", 1, status.Families{})
	report([]v1alpha1.Trouble{{Reason: "KernelAnswers"}}, byNode)
	expect("False KernelAnswers", 0, status.Families{})
	// A node without a speaker answers like the reporter's own kernel, and is known only by its MAC.
	byMAC := v1alpha1.Trouble{Address: "198.51.100.1", Reason: "ForeignHost", Withheld: true, MAC: "02:00:00:00:00:01"}
	for _, troubles := range [][]v1alpha1.Trouble{{byMAC, {Reason: "KernelAnswers"}}, {{Reason: "KernelAnswers"}, byMAC}} {
		report(nil, troubles...)
		expect("False ForeignHost", 0, status.Families{})
		report([]v1alpha1.Trouble{byMAC}, troubles...)
		expect("False ForeignHost", 0, status.Families{})
	}

	// A report counts while no other live node announces the address, and while its speaker is heard.
	report(nil)
	holder := &status.Announcer{Service: key, Node: "a"}
	tracker.SetAnnouncer(nil, holder)
	expect("True PartlyAnnounced", 0, status.Families{true, true})
	report(nil, byMAC)
	expect("True PartlyAnnounced", 0, status.Families{true, true})
	report([]v1alpha1.Trouble{byMAC}, byMAC)
	expect("False ForeignHost", 1, status.Families{false, true})
	report(nil, byMAC)
	tracker.OccupantsChanged()
	if tracker.SetAnnouncer(holder, nil); !tracker.OccupantsChanged() {
		t.Error("the holder's withdrawal has not changed the occupants")
	}
	expect("False ForeignHost", 1, status.Families{})
	tracker.SetAnnouncer(nil, holder)
	expect("True PartlyAnnounced", 0, status.Families{true, true})
	tracker.SetHeartbeat(nil, &status.Heartbeat{Node: "a", Renewed: now, Outdated: true}, now)
	expect("False ForeignHost: 198.51.100.1 is withheld on layer 2, because the host with MAC 02:00:00:00:00:01", 1, status.Families{false, true})
	tracker.SetHeartbeat(nil, &status.Heartbeat{Node: "a", Renewed: now}, now)
	tracker.SetAnnouncer(holder, nil)
	tracker.SetHeartbeat(nil, &status.Heartbeat{Node: "b", Renewed: now.Add(-time.Hour)}, now)
	tracker.ExpireHeartbeats(now)
	expect("Unknown Pending", 0, status.Families{})
}
