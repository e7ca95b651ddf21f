package speaker

import (
	"testing"
	"time"
)

func TestARequestIsSpentUnlessItIsNewerThanTheHold(t *testing.T) {
	set := requests{created: time.Unix(1000, 0)}
	for heldSince, want := range map[int64]bool{999: true, 1000: false, 1001: false} {
		if got := set.follows(time.Unix(heldSince, 0)); got != want {
			t.Errorf("held since %d, a request of 1000 counts: %v", heldSince, got)
		}
	}
}
