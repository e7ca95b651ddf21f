//go:build soak

package soak

import (
	"fmt"
	"time"

	"berthlb.io/berth/e2etest/lab"
)

// harmless is the fault of a configuration that must change nothing, and that text mends.
func (w *world) harmless(text string) fault {
	return fault{churning | checking, func() { w.Apply(text) }}
}

func (w *world) editPool() fault {
	p := pick(w, lan, routed, small)
	w.did("pool edit", "%s", p.name)
	w.Apply(p.object(pick(w, "autoAssign: false", "serviceAllocation: {priority: 5}", "serviceAllocation: {namespaces: [app]}")))
	return w.harmless(p.object(""))
}

// shrinkPool is a typo that excludes most holders, and is mended before they are renumbered.
func (w *world) shrinkPool() fault {
	w.did("shrunk pool", "%s", lan.name)
	edited := *lan
	for _, edited.ranges = range []string{`198.19.1.0/30, "2001:db8::1:0/126"`, `198.19.1.128/25, 198.19.1.0-198.19.1.127, "2001:db8::1:0/120"`} {
		w.Apply(edited.object(""))
		time.Sleep(time.Duration(w.IntN(1000)) * time.Millisecond)
	}
	return w.harmless(lan.object(""))
}

func (w *world) breakPool() fault {
	p := pick(w, lan, routed, small, teams)
	w.did("invalid pool", "%s", p.name)
	broken := *p
	broken.ranges = pick(w, "198.19.1.300", "198.19.0.0/16", "198.19.9.9-198.19.9.1")
	w.Apply(broken.object(""))
	return w.harmless(p.object(""))
}

func (w *world) prunePool() fault {
	text := pick(w, lan.object(""), routed.object(""), small.object(""), teams.object(""), ownPool)
	w.did("deleted pool", "%q", text)
	w.Delete(text)
	// New Services wait meanwhile.
	return fault{churning, w.harmless(text).mend}
}

func (w *world) breakAdvertisement() fault {
	w.did("invalid advertisement", "")
	w.Apply(object(pick(w, "L2Advertisement", "BGPAdvertisement"), pick(w, "lan", "routed"), "nodeSelectors: [{matchExpressions: [{key: a, operator: Near}]}]"))
	return fault{churning | checking, func() {
		w.Apply(onLayer2 + w.byBGP())
		w.Kubectl("delete", "-n", lab.Namespace, "--ignore-not-found", "l2advertisement/routed", "bgpadvertisement/lan")
	}}
}

func (w *world) changeCommunity() fault {
	w.community = fmt.Sprint("64512:", 1+w.IntN(1000))
	w.did("new community", "%s", w.community)
	w.Apply(w.byBGP())
	return fault{churning | checking, func() {}}
}
