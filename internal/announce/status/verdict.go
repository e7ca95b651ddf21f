package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/announce/eligibility"
	"berthlb.io/berth/internal/bgp/routes"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube/service"
)

// Reasons of the Announced condition, besides those of packages eligibility and
// routes and the troubles that speakers report.
const (
	Announced           = "Announced"
	PartlyAnnounced     = "PartlyAnnounced"
	AnnouncedExternally = "AnnouncedExternally"
	Pending             = "Pending"
	NoAddress           = "NoAddress"
	SessionDown         = "SessionDown"
	SpeakerSilent       = "SpeakerSilent"
)

// The troubles that concern Services. Only kernelAnswers can be that of a whole node.
const foreignHost, kernelAnswers = "ForeignHost", "KernelAnswers"

// Verdict is a Service's Announced or Egress condition.
type Verdict struct {
	Status          metav1.ConditionStatus
	Reason, Message string
	// Alarming is true if the cause is no part of a Service's usual life.
	Alarming bool
}

// Unreported is the Verdict between an allocation and a speaker's report.
var Unreported = Verdict{Status: metav1.ConditionUnknown, Reason: Pending, Message: "no speaker has reported announcing it yet; if this lasts, read the speakers' logs"}

// Families is a set of a Service's addresses, indexed by iprange.Family.
type Families [2]bool

// Has reports whether the set holds the family of addr.
func (f Families) Has(addr netip.Addr) bool { return f[iprange.FamilyOf(addr)] }

// Verdict judges a Service that the Tracker has been told of.
func (t *Tracker) Verdict(key service.Key) Verdict {
	verdict, _ := t.Judge(key)
	return verdict
}

// Judge is Verdict, and also returns the addresses that clients may be using. A route alone does
// not count while layer 2 has yet to say whether another host has the address. One that no
// advertisement covers counts, because another program may announce it.
func (t *Tracker) Judge(key service.Key) (_ Verdict, working Families) {
	if t.dependsOn[key] != nil {
		t.dependsOn[key] = nil
	}
	addrs := t.sharing.Addresses(key)
	if len(addrs) == 0 {
		return Verdict{Status: metav1.ConditionFalse, Reason: NoAddress, Message: "Berth has given the Service no address; the Allocated condition says why"}, working
	}
	if t.AllocateOnly {
		return Verdict{Status: metav1.ConditionTrue, Reason: AnnouncedExternally, Message: "announced by something other than Berth, which only allocates here"}, Families{true, true}
	}
	ours := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		p := t.model.Announcing(addr)
		working[iprange.FamilyOf(addr)] = p != nil && p.AnnouncedExternally
		return working.Has(addr)
	})
	if len(ours) == 0 {
		return Verdict{Status: metav1.ConditionTrue, Reason: AnnouncedExternally, Message: "announced by something other than Berth, as a PoolPolicy says"}, working
	}

	// Each address is judged under each protocol that advertises it.
	var verdicts []Verdict
	var dependsOn []string
	var withheld Verdict
	g := t.group(key)
	for _, addr := range ours {
		onLayer2, holder := t.onLayer2(g, key, addr)
		byBGP, advertiser := t.byBGP(g, key, addr)
		dependsOn = append(dependsOn, holder, advertiser)
		if _, found := t.withheld[addr]; found && g.addresses.Serves(key, addr) {
			withheld = cmp.Or(withheld, onLayer2)
		} else if onLayer2 != Unreported {
			working[iprange.FamilyOf(addr)] = byBGP.Status == metav1.ConditionTrue || t.Holder(key) != nil && g.addresses.Serves(key, addr)
		}
		// The routes of a leased address wait until it works on layer 2, unless that is not meant to announce it.
		if byBGP == Unreported && onLayer2.Status == metav1.ConditionFalse && t.leased(addr) {
			if slices.Contains(leftToBGP, eligibility.Reason(onLayer2.Reason)) {
				working[iprange.FamilyOf(addr)] = true
			} else {
				byBGP = onLayer2
			}
		}
		// A gateway's fault is not the address's, so it has no bearing on whether that has worked.
		onLayer2, byBGP, gateways := t.throughGateway(key, addr, onLayer2, byBGP)
		dependsOn = append(dependsOn, gateways)
		some := advertised(onLayer2, byBGP)
		if len(some) == 0 {
			some = append(some, notAnnounced(t.unadvertised(addr)))
			working[iprange.FamilyOf(addr)] = true
		}
		verdicts = append(verdicts, some...)
	}
	// No node reports a Service that has a withheld address, so the other verdicts may be pending for good.
	verdict := cmp.Or(withheld, combine(verdicts))
	if verdict.Reason == Announced {
		dependsOn = append(dependsOn, t.egressDependsOn(key)...)
		// Which report counts on layer 2 depends on the heartbeat of each one's speaker.
		for _, a := range t.announcers[key] {
			if !a.BGP {
				dependsOn = append(dependsOn, a.author())
			}
		}
		slices.Sort(dependsOn)
		t.dependsOn[key] = slices.Clone(slices.DeleteFunc(slices.Compact(dependsOn), func(node string) bool { return node == "" }))
	}
	return t.forEgressAlone(key, verdict), working
}

// leftToBGP has the reasons by which a Service's own settings keep it off layer 2.
var leftToBGP = []eligibility.Reason{eligibility.NoAdvertisement, eligibility.NoLocalEndpoint, eligibility.NoCommonNode}

func (t *Tracker) leased(addr netip.Addr) bool {
	p := t.model.Announcing(addr)
	return p != nil && p.DHCP && addr.Is4() && !p.Contains(addr)
}

// unadvertised names the advertisement that seems to be meant for an address. It does not
// quote the wrong name, which may be that of another tenant's future pool.
func (t *Tracker) unadvertised(addr netip.Addr) eligibility.Finding {
	f := eligibility.Unadvertised(addr)
	if p := t.model.Announcing(addr); p != nil {
		if ref, found := t.misnamed[p.Name]; found {
			f.Message = fmt.Sprintf("no advertisement covers pool %s, which has %s; %s seems to misspell that name in ipAddressPools", config.Quote(p.Name), addr, ref)
		}
	}
	return f
}

// advertised leaves out the verdicts of protocols that are not meant to announce an address.
func advertised(verdicts ...Verdict) []Verdict {
	return slices.DeleteFunc(verdicts, func(v Verdict) bool { return v.Reason == string(eligibility.NoAdvertisement) })
}

// combine merges the verdicts on each address and protocol. The result is true if any is, and
// then says what is wrong with the others. An address conflict or a failed gateway makes it false even if BGP works.
func combine(verdicts []Verdict) Verdict {
	var good []string
	var warning, failure Verdict
	for _, v := range verdicts {
		switch {
		case v == Unreported:
			return v
		case v.Status != metav1.ConditionTrue:
			if failure.Reason == "" || v.Alarming && !failure.Alarming {
				failure = v
			}
		case v.Reason != Announced:
			warning = v
		case !slices.Contains(good, v.Message):
			good = append(good, v.Message)
		}
	}
	message := config.Summarize(good, len(good), "; ")
	switch {
	case failure.Alarming && failure.Reason != SessionDown && failure.Reason != SpeakerSilent, len(good) == 0 && warning.Reason == "":
		return failure
	case warning.Reason != "" && failure.Reason != "":
		return Verdict{metav1.ConditionTrue, warning.Reason, warning.Message + ". Also: " + failure.Message, true}
	case warning.Reason != "":
		return warning
	case failure.Reason != "":
		return Verdict{metav1.ConditionTrue, PartlyAnnounced, message + ", but: " + failure.Message, failure.Alarming}
	}
	return Verdict{Status: metav1.ConditionTrue, Reason: Announced, Message: message}
}

func notAnnounced(f eligibility.Finding) Verdict {
	return Verdict{metav1.ConditionFalse, string(f.Reason), f.Message, f.Reason == eligibility.NoCommonNode}
}

func announced(how string, f eligibility.Finding) Verdict {
	if f.Reason != "" {
		return Verdict{metav1.ConditionTrue, string(f.Reason), how + ": " + f.Message, true}
	}
	return Verdict{Status: metav1.ConditionTrue, Reason: Announced, Message: how}
}

// Service returns a Service that the Tracker has been told of, with the endpoints for whose sake it is announced.
func (t *Tracker) Service(key service.Key) eligibility.Service {
	svc, addrs := t.services[key], t.sharing.Addresses(key)
	endpoints := t.endpoints.Attracting(key, svc.Egress.Permitted(t.model, addrs))
	return eligibility.Service{Name: key, Labels: svc.Labels, Addresses: addrs, Local: svc.Local, Unsteered: svc.Unsteered, Endpoints: endpoints}
}

// Departure returns what keeps a node from announcing a Service on layer 2, or "" if nothing does.
func (t *Tracker) Departure(key service.Key, node string) v1alpha1.MoveCause {
	n := t.node(node)
	if n == nil {
		return v1alpha1.MoveDeleted
	}
	g := t.group(key)
	return g.addresses.Departure(n, g.among(anyNode, t.nodes))
}

// anyNode is not a valid node name. In dependsOn, it counts as changed whenever any node changes.
const anyNode = "*"

// onLayer2 also returns the node that the Verdict depends on. If the holder is eligible,
// no other node is checked.
func (t *Tracker) onLayer2(g *group, key service.Key, addr netip.Addr) (Verdict, string) {
	f, used := g.addresses.Use(key, addr)
	if !used {
		return notAnnounced(f), ""
	}
	if w, withheld := t.withheld[addr]; withheld {
		return w.verdict(), ""
	}
	latest := t.Holder(key)
	if latest != nil && t.node(latest.Node) != nil {
		if alone := g.among(latest.Node, []*eligibility.Node{t.node(latest.Node)}); len(alone) > 0 {
			f = eligibility.Despite(addr, alone[0].Conditions)
		}
	}
	fit := f.Announceable && f.Reason == ""
	if !fit {
		f = g.addresses.Explain(key, addr, t.nodes, g.among(anyNode, t.nodes))
	}
	switch {
	case !f.Announceable:
		return notAnnounced(f), ""
	case latest == nil:
		return Unreported, ""
	case t.Silence(latest.Node) != "":
		return silent(t.Silence(latest.Node)), ""
	}
	from := holderPrefix + latest.Node + holderSuffix
	for _, trouble := range t.reports[latest.Node].Troubles {
		if trouble.Address == addr.String() || answersForAll(trouble, addr) {
			return Verdict{metav1.ConditionFalse, trouble.Reason, from + ", but: " + trouble.Message, true}, ""
		}
	}
	if !fit {
		return announced(from, f), anyNode
	}
	return announced(from, f), latest.Node
}

// byBGP also returns one node that advertises. Its message names no node while all is well,
// so that nodes can come and go without a write to every Service. A ServiceBGPStatus
// outlives its session for a while, so the speaker's report on the session takes precedence.
func (t *Tracker) byBGP(g *group, key service.Key, addr netip.Addr) (Verdict, string) {
	sessions, f := routes.Explain(t.model, t.Routed(key), addr, t.RoutingNodes())
	if f.Reason == eligibility.NoLocalEndpoint {
		if _, f = routes.Explain(t.model, t.Service(key), addr, t.nodes); f.Announceable {
			f = eligibility.Finding{Reason: eligibility.NoCommonNode, Message: fmt.Sprintf(
				"externalTrafficPolicy is Local, and no node that may advertise %s has endpoints of all the Services that share it; %s", addr, eligibility.SteeringAdvice)}
		}
	}
	if !f.Announceable {
		return notAnnounced(f), ""
	}
	var failure, silence, doubt string
	awaited := false
	for s := range sessions {
		switch why := FailureOf(t.reports[s.Node].Peers, s.Peer, iprange.FamilyOf(addr)); {
		case t.Silence(s.Node) != "":
			silence = cmp.Or(silence, t.Silence(s.Node))
		case why != "":
			if failure == "" {
				// The error itself may change with every attempt, and each change would be a write to every Service.
				failure = fmt.Sprintf("peer %s takes no %s routes from node %s; kubectl berth peers says why", config.Quote(s.Peer), iprange.FamilyOf(addr), s.Node)
			}
		case t.doubtful(s, addr):
			doubt = cmp.Or(doubt, fmt.Sprintf("the speaker on node %s is restarting, and peer %s may have dropped its routes when BFD stopped", s.Node, config.Quote(s.Peer)))
		case !t.Advertises(key, s.Node):
			awaited = true
		case g.sharers != nil && g.sharers.HasStandIns(key, addr):
			return announced("announced by BGP", f), anyNode
		default:
			return announced("announced by BGP", f), s.Node
		}
	}
	if awaited {
		return Unreported, ""
	}
	if silence != "" {
		return silent(silence), ""
	}
	if doubt != "" {
		return Verdict{Status: metav1.ConditionUnknown, Reason: Pending, Message: doubt}, ""
	}
	return Verdict{metav1.ConditionFalse, SessionDown, "no BGP session carries it: " + failure, true}, ""
}

func (t *Tracker) doubtful(s routes.Session, addr netip.Addr) bool {
	peering, _ := t.node(s.Node).PeeringWith(s.Peer, iprange.FamilyOf(addr))
	return peering.Doubtful
}

// FailureOf says why a session carries no routes of a family, if that is known.
func FailureOf(peers []v1alpha1.PeerStatus, name string, f iprange.Family) string {
	i := slices.IndexFunc(peers, func(p v1alpha1.PeerStatus) bool { return p.Name == name })
	switch {
	case i < 0:
		return ""
	case !peers[i].State.HasRoutes():
		return peers[i].LastError
	case !slices.Contains(peers[i].Families, f.String()):
		return cmp.Or(peers[i].Warning, fmt.Sprintf("the router takes no %s routes", f))
	}
	return ""
}
