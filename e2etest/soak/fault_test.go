//go:build soak

package soak

import (
	"slices"
)

// activity is what a round may do while a fault lasts.
type activity uint8

const (
	churning activity = 1 << iota
	checking
)

type fault struct {
	tolerates activity
	mend      func()
}

// strike causes one fault, or two in different parts of the cluster. They are mended in reverse.
func (w *world) strike() fault {
	all := fault{churning | checking, func() {}}
	// Faults that wait for the controller come before those that end it. Those that
	// take long come before the speakers', whose addresses wait for 30 s only.
	parts := []struct {
		weight int
		// endsTerm is set if the faults may cost the leader its term.
		endsTerm bool
		faults   []func() fault
	}{
		{4, false, []func() fault{
			w.editPool, w.shrinkPool, w.breakPool, w.prunePool, w.breakAdvertisement, w.changeCommunity,
			w.tenantErrs, w.tenantFloods, w.tenantClaims, w.tenantHangs,
		}},
		{1, false, []func() fault{w.stopDHCP}},
		{6, false, []func() fault{
			w.losePower, w.partition, w.dropCarrier, w.restartSpeakers, w.drain,
			w.dieBehindSwitch, w.stallBehindSwitch, w.deafen, w.degrade,
		}},
		{2, true, []func() fault{w.restartControllers, w.freezeLeader}},
		{1, false, []func() fault{w.restartRouter}},
		// This goes last: the others need the API server.
		{3, true, []func() fault{
			w.restartAPIServer, w.freezeAPIServer, w.answerNotFound,
			func() fault { return w.refuseWrites(all.tolerates) },
			func() fault { return w.restoreEtcd(all.tolerates) },
		}},
	}
	var weighted []int
	for i, part := range parts {
		weighted = append(weighted, slices.Repeat([]int{i}, part.weight)...)
	}
	chosen := []int{pick(w, weighted...)}
	if w.IntN(2) == 0 {
		chosen = append(chosen, pick(w, weighted...))
	}
	slices.Sort(chosen)
	for _, part := range slices.Compact(chosen) {
		w.shaken[w.rounds] = w.shaken[w.rounds] || parts[part].endsTerm
		f, earlier := w.deal(part, parts[part].faults)(), all.mend
		all = fault{all.tolerates & f.tolerates, func() { f.mend(); earlier() }}
	}
	return all
}

// deal draws a part's faults like cards, so that a long run has each of them.
func (w *world) deal(part int, faults []func() fault) func() fault {
	if len(w.decks[part]) == 0 {
		w.decks[part] = w.Perm(len(faults))
	}
	card := w.decks[part][0]
	w.decks[part] = w.decks[part][1:]
	return faults[card]
}
