package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheCollectorsPaceFollowsTheHeap(t *testing.T) {
	await := func(what string, holds func(percent uint64) bool) {
		t.Helper()
		pace := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for end := time.Now().Add(time.Minute); time.Now().Before(end); {
			runtime.GC()
			if metrics.Read(pace); holds(pace[0].Value.Uint64()) {
				return
			}
		}
		t.Fatalf("%s, and the pace is %d%%", what, pace[0].Value.Uint64())
	}
	paceGC()
	large := make([]byte, 10*gcHeadroom)
	await("the heap is large", func(percent uint64) bool { return percent == gcPercent })
	runtime.KeepAlive(large)
	await("the heap is small again", func(percent uint64) bool { return percent > gcPercent })
}
