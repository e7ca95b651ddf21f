package daemon

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// gcPercent is well under Go's 100. The heap is mostly a view of the cluster that
	// lasts, and memory is reserved on every node while CPU is needed only in bursts.
	gcPercent = 25
	// gcHeadroom is the least that the heap may grow between two collections. Without it,
	// a third of a starting speaker's CPU goes to collecting a heap that is still small.
	gcHeadroom = 4 << 20
)

// paceGC sets the collector's pace from the heap's size, now and after each collection.
func paceGC() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(gcPercent, int(100*gcHeadroom/max(live[0].Value.Uint64(), gcHeadroom))))
	// It holds a pointer, so that it does not share a block with objects that live longer.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceGC() }, struct{}{})
}
