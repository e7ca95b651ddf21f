//go:build soak

package soak

import (
	"fmt"
	"slices"
	"testing"

	"berthlb.io/berth/e2etest/lab"
)

// A gauge is read from /metrics. It may rise by its slack.
type gauge struct {
	name  string
	read  func(lab.Metrics) float64
	slack float64
}

var (
	resident = gauge{"resident MiB", metric("process_resident_memory_bytes", 1<<20), 6}
	gauges   = []gauge{resident, {"live heap in KiB", liveHeap, 1200}, {"goroutines", metric("go_goroutines", 1), 10}, {"open files", metric("process_open_fds", 1), 3}}
)

func metric(name string, unit float64) func(lab.Metrics) float64 {
	return func(m lab.Metrics) float64 { return m.Values(name)[0] / unit }
}

// liveHeap follows from the collector's goal and its pace.
func liveHeap(m lab.Metrics) float64 {
	return metric("go_memstats_next_gc_bytes", 1<<10)(m) / (1 + metric("go_gc_gogc_percent", 100)(m))
}

// history is the readings of one process, a round apart.
type history []lab.Metrics

// ends returns a reading from the first third, and one from the last. Each is a high one, but not
// the highest, which may be a burst.
func (h history) ends(g gauge) (first, last float64) {
	high := func(readings history) float64 {
		var values []float64
		for _, m := range readings {
			values = append(values, g.read(m))
		}
		slices.Sort(values)
		return values[(len(values)-1)*9/10]
	}
	third := len(h) / 3
	return high(h[:third+1]), high(h[2*third:])
}

func (h history) memory() string {
	first, last := h.ends(resident)
	return fmt.Sprintf("%.0f → %.0f MiB", first, last)
}

func (h history) requireFlat(t testing.TB, who string) {
	for _, g := range gauges {
		first, last := h.ends(g)
		t.Logf("%s: %s went from %.0f to %.0f", who, g.name, first, last)
		if last > first+g.slack {
			t.Errorf("that is more than %.0f higher", g.slack)
		}
	}
}
