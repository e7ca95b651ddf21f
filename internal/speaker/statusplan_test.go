package speaker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"berthlb.io/berth/api/v1alpha1"
)

func (s step) String() string {
	text := [...]string{"create", "fill", "correct", "withdraw", "evict"}[s.action]
	if s.object != nil {
		text += " " + s.object.name
	}
	for _, move := range v1alpha1.ParseMoves(s.move) {
		text += " " + string(move.Cause)
	}
	if s.delay > 0 {
		text += fmt.Sprint(" after ", s.delay)
	}
	if s.deferrable {
		text += " when idle"
	}
	return text
}

func TestPlan(t *testing.T) {
	now := time.Now()
	move := func(cause v1alpha1.MoveCause, age time.Duration) *v1alpha1.Move {
		return &v1alpha1.Move{Time: now.Add(-age), From: "b", To: "a", Cause: cause}
	}
	var (
		plain   = &announcement{}
		taken   = &announcement{move: move(v1alpha1.MoveHolderDead, 0)}
		given   = &announcement{move: move(v1alpha1.MoveDrained, 0)}
		won     = &announcement{win: move(v1alpha1.MovePartitionHealed, 0)}
		wonOnce = &announcement{win: move(v1alpha1.MovePartitionHealed, winMemory)}

		empty     = []*status{{name: "a"}}
		written   = []*status{{name: "a", written: true}}
		twice     = []*status{written[0], {name: "a2", written: true}}
		recording = func(m *v1alpha1.Move) []*status { return []*status{{name: "a", written: true, move: m.String()}} }

		fresh, eventDue, displaced = progress{fresh: true}, progress{fresh: true, eventDue: true}, progress{displaced: true}
	)
	for name, c := range map[string]struct {
		situation
		steps     string
		next      progress
		sendEvent bool
	}{
		"a first report":           {situation{announcement: plain, progress: fresh}, "create when idle", eventDue, false},
		"routes wait for it":       {situation{announcement: &announcement{awaited: true}, progress: fresh}, "create", eventDue, false},
		"its second write":         {situation{announcement: plain, progress: eventDue, own: empty}, "fill a", eventDue, false},
		"its end":                  {situation{announcement: plain, progress: eventDue, own: written}, "", progress{}, true},
		"a restart":                {situation{announcement: plain, progress: fresh, own: written}, "", progress{}, false},
		"no CRD":                   {situation{announcement: plain, progress: fresh, absent: true}, "", progress{}, true},
		"other links":              {situation{announcement: &announcement{details: []string{"eth1"}}, own: written}, "correct a", progress{}, false},
		"a duplicate":              {situation{announcement: plain, own: twice}, "withdraw a2", progress{}, false},
		"released":                 {situation{own: twice}, "withdraw a, withdraw a2", progress{}, false},
		"a takeover":               {situation{announcement: taken, progress: fresh}, "create HolderDead, evict after 3s", eventDue, false},
		"the end of a takeover":    {situation{announcement: taken, progress: eventDue, own: recording(taken.move)}, "evict", progress{}, true},
		"a handover":               {situation{announcement: given, progress: fresh}, "create Drained, evict after 10s", eventDue, false},
		"an earlier time's object": {situation{announcement: taken, progress: fresh, own: written}, "withdraw a, evict after 3s", fresh, false},
		"the end of a handover":    {situation{announcement: given, progress: eventDue, own: recording(given.move)}, "", progress{}, true},
		"after a takeover":         {situation{announcement: taken, own: recording(taken.move)}, "", progress{}, false},
		"deleted by another":       {situation{announcement: taken}, "create when idle", displaced, false},
		"and made again":           {situation{announcement: taken, progress: displaced, own: written}, "", displaced, false},
		"a win that the API saw":   {situation{announcement: won, progress: displaced, own: written}, "withdraw a", displaced, false},
		"its record":               {situation{announcement: won, progress: displaced}, "create PartitionHealed", displaced, false},
		"the end of a win":         {situation{announcement: won, progress: displaced, own: recording(won.win)}, "", progress{}, false},
		"a win that it did not":    {situation{announcement: won, own: written}, "", progress{}, false},
		"a win long ago":           {situation{announcement: wonOnce}, "create when idle", displaced, false},
	} {
		c.now = now
		steps, next, sendEvent := c.plan()
		var texts []string
		for _, s := range steps {
			texts = append(texts, s.String())
		}
		if got := strings.Join(texts, ", "); got != c.steps || next != c.next || sendEvent != c.sendEvent {
			t.Errorf("%s: got %q, %+v, %v; want %q, %+v, %v", name, got, next, sendEvent, c.steps, c.next, c.sendEvent)
		}
	}
}
