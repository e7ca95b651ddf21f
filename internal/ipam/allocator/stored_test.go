package allocator_test

import (
	"testing"

	"berthlb.io/berth/internal/ipam/allocator"
)

// What is read of the two stored lists is written and read again without a change.
func FuzzStoredLists(f *testing.F) {
	f.Add("192.0.2.1 shop/web\r\n2001:db8::1 /\nnonsense\n")
	f.Add(`{"address":"192.0.2.1","mac":"02:00:00:00:00:01","seen":"2026-01-02T03:04:05Z","retries":3}`)
	f.Fuzz(func(t *testing.T, text string) {
		freed := allocator.FormatFreed(allocator.ParseFreed(text))
		if again := allocator.FormatFreed(allocator.ParseFreed(freed)); again != freed {
			t.Errorf("%q became %q", freed, again)
		}
		occupied := allocator.FormatOccupied(allocator.ParseOccupied(text))
		if again := allocator.FormatOccupied(allocator.ParseOccupied(occupied)); again != occupied {
			t.Errorf("%q became %q", occupied, again)
		}
	})
}
