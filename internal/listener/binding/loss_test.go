package binding

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berthlb.io/berth/api/v1alpha1"
)

func (w *world) evicts() bool {
	w.settle()
	return len(Decide(&w.Cluster, &w.Namespace, w.now).Evictions) > 0
}

func TestAPodIsToldOfALoss(t *testing.T) {
	const first, second = "203.0.113.1", "203.0.113.2"
	typo := func(w *world) { w.Claims["own"].Annotations[v1alpha1.ListenerNameKey] = "both" }
	for name, c := range map[string]struct {
		change           func(*world)
		has, lost        string
		withdrawn, evict bool
	}{
		"taken":            {change: func(w *world) { w.allocate() }, lost: first, withdrawn: true, evict: true},
		"replaced":         {change: func(w *world) { w.allocate(second) }, has: second, lost: first, evict: true},
		"given back":       {change: func(w *world) { w.allocate(); w.allocate(first) }, has: first},
		"Service deleted":  {change: func(w *world) { clear(w.Services) }, lost: first, withdrawn: true, evict: true},
		"a mistake":        {change: typo, has: first},
		"during a mistake": {change: func(w *world) { typo(w); w.allocate() }, lost: first, withdrawn: true, evict: true},
		"a new port": {change: func(w *world) {
			w.Pods["broker"].Ports = append(w.Pods["broker"].Ports, v1alpha1.ListenerPort{Name: "more", Port: 1})
		}, has: first},
		"it rereads":    {change: func(w *world) { w.Pods["broker"].Rereads = true; w.allocate() }, lost: first, withdrawn: true},
		"a bare Pod":    {change: func(w *world) { w.Pods["broker"].Controlled = false; w.allocate() }, lost: first, withdrawn: true},
		"its successor": {change: func(w *world) { w.allocate(second); w.schedule("b"); w.Pods["broker"].Controlled = true }, has: second},
		"before the upgrade": {change: func(w *world) {
			w.allocate()
			w.PodListeners[PodListenersName(w.Pods["broker"].UID)].Spec.Listeners["listener"] = v1alpha1.PodListener{ListenerName: "own", Waiting: "no address"}
		}, withdrawn: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, brokers())
			w.Pods["broker"].Controlled = true
			w.allocate(first)
			c.change(w)
			is := func(all []v1alpha1.IngressAddress, want string) bool {
				return len(all) == 0 && want == "" || len(all) == 1 && all[0].Address == want
			}
			if told := w.told(); !is(told.IngressAddresses, c.has) || !is(told.Lost, c.lost) || told.Withdrawn != c.withdrawn || w.evicts() != c.evict {
				t.Errorf("the Pod is told %+v; evicted: %v", told, w.evicts())
			}
			if stale := Count(&w.Namespace).Stale > 0; stale != (c.lost != "" && !w.Pods["broker"].Rereads) {
				t.Errorf("counted as stale: %v", stale)
			}
		})
	}
}

func TestANodePortIsPartOfTheAddress(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort})
	w.Pods["broker"].Controlled = true
	w.settle()
	w.Services["own"].Spec.Ports[0].NodePort = 31000
	if told := w.told(); format(told.Lost) != "192.0.2.1:30094" || !w.evicts() {
		t.Errorf("the Pod is told %+v", told)
	}
}

func TestAPodIsEvictedOnlyForAnAddressThatItMayHaveRead(t *testing.T) {
	const first, second, third = "203.0.113.1", "203.0.113.2", "203.0.113.3"
	start := func(w *world, ago time.Duration) { w.Pods["broker"].Started = w.now.Add(-ago); w.settle() }
	pass := func(w *world, d time.Duration) { w.now = w.now.Add(d) }
	andBack := func(w *world) { w.allocate(second); pass(w, 5*time.Second); w.allocate(first) }
	for name, c := range map[string]struct {
		story func(*world)
		evict bool
	}{
		"another and back":          {andBack, false},
		"twice":                     {func(w *world) { andBack(w); pass(w, time.Hour); andBack(w) }, false},
		"two others and back":       {func(w *world) { w.allocate(third); w.allocate(); andBack(w) }, false},
		"one more for a while":      {func(w *world) { w.allocate(first, second); pass(w, time.Hour); w.allocate(first) }, false},
		"a restart long after":      {func(w *world) { andBack(w); pass(w, time.Hour); start(w, 0) }, false},
		"a real loss afterwards":    {func(w *world) { andBack(w); w.allocate(third) }, true},
		"a start just before":       {func(w *world) { start(w, 20*time.Second); andBack(w) }, true},
		"a start in between":        {func(w *world) { w.allocate(second); pass(w, time.Hour); start(w, 0); w.allocate(first) }, true},
		"one that is reported late": {func(w *world) { andBack(w); pass(w, time.Hour); start(w, time.Hour+time.Second) }, true},
		"a start in its second time": {func(w *world) {
			andBack(w)
			pass(w, time.Hour)
			w.allocate(second)
			start(w, 0)
			w.allocate(first)
		}, true},
		"no start is known":   {func(w *world) { w.Pods["broker"].Started = time.Time{}; andBack(w) }, true},
		"its record was lost": {func(w *world) { clear(w.PodListeners); w.settle(); w.allocate(second) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, brokers())
			w.Pods["broker"].Controlled = true
			w.allocate(first)
			start(w, 0)
			pass(w, time.Hour)
			c.story(w)
			if w.evicts() != c.evict {
				t.Errorf("evicted: %v; the Pod is told %+v", !c.evict, w.told())
			}
		})
	}
}
