package speaker

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/dhcp/lease"
	"berthlb.io/berth/internal/kube/inventory"
	"berthlb.io/berth/internal/layer2/neighbor"
)

// FuzzLeaseStatus requires of any stored status that a speaker writes back what it has read, that the
// controller knows each address that a speaker uses, and that the DHCP client does not spin.
func FuzzLeaseStatus(f *testing.F) {
	const times = `"answeredAt": "2030-01-01T00:00:00.000000Z", "renewAt": "2030-01-01T00:01:00Z", "rebindAt": "2030-01-01T00:01:45Z", "endsAt": "2030-01-01T00:02:00Z"`
	const lan = `"address": "192.0.2.7", "server": "192.0.2.1", "serverMAC": "02:00:00:00:00:01", "transaction": "0000beef"`
	f.Add(`{"state": "Bound", "durationSeconds": 120, ` + lan + ", " + times + "}")
	f.Add(`{"state": "Overdue", ` + lan + ", " + times + "}")
	f.Add(`{"state": "Ended", "declines": 2, ` + lan + "}")
	f.Add(`{"state": "Seeking", "message": "no server"}`)
	f.Add(`{"state": "Ended", "address": "192.0.2.7", ` + times + "}")
	f.Fuzz(func(t *testing.T, text string) {
		var object v1alpha1.AddressLease
		if json.Unmarshal([]byte(text), &object.Status) != nil {
			return
		}
		stored := recordFrom(&object.Status)
		written := statusFrom(&stored, "a")
		if again := recordFrom(&written); !reflect.DeepEqual(statusFrom(&again, "a"), written) {
			t.Fatalf("%+v came back as %+v", stored, again)
		}
		if seen := inventory.LeaseOf(&object); stored.State.HasAddress() && seen.Addr != stored.Addr || !utf8.ValidString(seen.Message) {
			t.Fatalf("a speaker reads %+v, and the controller %+v", stored, seen)
		}

		m, now := lease.New("a", func() uint32 { return 1 }), time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC)
		m.SetLinks([]lease.Link{{Name: "eth0"}})
		m.Set(now, neighbor.MAC{2}, lease.Spec{Allows: func(string) bool { return true }, Held: stored.Addr, Object: "first", Stored: stored})
		for range 20 {
			out, next := m.Step(now)
			if next.IsZero() {
				return
			}
			if len(out) > 2 || !next.After(now) {
				t.Fatalf("%d packets, and the next step is in %v", len(out), next.Sub(now))
			}
			now = next
		}
	})
}
