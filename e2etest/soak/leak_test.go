//go:build soak

package soak

import (
	"fmt"
	"slices"
	"testing"

	"berthlb.io/berth/e2etest/lab"
)

// gauges are read from /metrics, in MiB, KiB and pieces. Each may rise by its slack.
var gauges = []struct {
	metric      string
	unit, slack float64
}{
	{"process_resident_memory_bytes", 1 << 20, 6},
	{"go_memstats_next_gc_bytes", 1 << 10, 1536}, // in proportion to the live heap,
	{"go_goroutines", 1, 10},
	{"process_open_fds", 1, 3},
}

// history is the readings of one process, a round apart.
type history []lab.Metrics

// ends returns a reading from the first third, and one from the last. Each is a high one, but not
// the highest, which may be a burst.
func (h history) ends(metric string, unit float64) (first, last float64) {
	high := func(readings history) float64 {
		var values []float64
		for _, m := range readings {
			values = append(values, m.Values(metric)[0]/unit)
		}
		slices.Sort(values)
		return values[(len(values)-1)*9/10]
	}
	third := len(h) / 3
	return high(h[:third+1]), high(h[2*third:])
}

func (h history) memory() string {
	first, last := h.ends(gauges[0].metric, gauges[0].unit)
	return fmt.Sprintf("%.0f → %.0f MiB", first, last)
}

func (h history) requireFlat(t testing.TB, who string) {
	for _, g := range gauges {
		first, last := h.ends(g.metric, g.unit)
		t.Logf("%s: %s went from %.0f to %.0f", who, g.metric, first, last)
		if last > first+g.slack {
			t.Errorf("that is more than %.0f higher", g.slack)
		}
	}
}
