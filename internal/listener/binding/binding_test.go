package binding

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/api/v1alpha1"
)

// world is an API server reduced to maps.
type world struct {
	*testing.T
	Cluster
	Namespace
	uids int
	now  time.Time
}

func newWorld(t *testing.T, class v1alpha1.ListenerClassSpec) *world {
	w := &world{
		T: t, now: time.Unix(1e6, 0), Cluster: Cluster{Classes: map[string]*v1alpha1.ListenerClass{"class": {Spec: class}}, Nodes: map[string]*Node{}, Domain: "cluster.local"},
		Namespace: Namespace{
			Name: "shop", Pods: map[string]*Pod{}, Claims: map[string]*corev1.PersistentVolumeClaim{}, Volumes: map[string]*corev1.PersistentVolume{},
			Listeners: map[string]*v1alpha1.Listener{}, Services: map[string]*corev1.Service{}, PodListeners: map[string]*v1alpha1.PodListeners{},
		},
	}
	for name, addr := range map[string]string{"a": "192.0.2.1", "b": "192.0.2.2"} {
		w.Nodes[name] = &Node{Addrs: []netip.Addr{netip.MustParseAddr(addr)}, Hostname: "node-" + name, Label: name}
	}
	w.claim()
	w.schedule("a")
	return w
}

func (w *world) uid() types.UID {
	w.uids++
	return types.UID(fmt.Sprint("uid-", w.uids))
}

func (w *world) claim() {
	w.Claims["own"] = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Name: "own", UID: w.uid(), Annotations: map[string]string{v1alpha1.ListenerClassKey: "class", annotationSelectedNode: "a"},
	}}
}

func (w *world) schedule(node string) {
	w.Pods["broker"] = &Pod{
		Name: "broker", Node: node, UID: w.uid(), Volumes: []Volume{{Name: "listener", Claim: "own"}},
		Ports: []v1alpha1.ListenerPort{{Name: "kafka", Port: 9094, Protocol: corev1.ProtocolTCP}}, Mounted: map[string]string{},
	}
}

func store[T metav1.Object](w *world, in map[string]T, objects ...T) {
	for _, o := range objects {
		if o.GetUID() == "" {
			o.SetUID(w.uid())
		}
		in[o.GetName()] = o
	}
}

// settle carries plans out until one is empty.
func (w *world) settle() {
	w.Helper()
	for range 10 {
		plan := Decide(&w.Cluster, &w.Namespace, w.now)
		if plan.Warnings, plan.Evictions, plan.Stranded = nil, nil, nil; reflect.DeepEqual(plan, Plan{}) {
			return
		}
		store(w, w.Listeners, plan.Listeners...)
		for _, l := range plan.Statuses {
			w.Listeners[l.Name].Status = l.Status
		}
		for _, svc := range plan.Services {
			svc.Spec.IPFamilies, svc.Spec.ClusterIPs = []corev1.IPFamily{corev1.IPv4Protocol}, []string{"10.96.0.1"}
			for i, p := range svc.Spec.Ports {
				if svc.Spec.Type == corev1.ServiceTypeNodePort && p.NodePort == 0 {
					svc.Spec.Ports[i].NodePort = 30000 + p.Port%1000
				}
			}
		}
		store(w, w.Services, plan.Services...)
		store(w, w.Volumes, plan.Volumes...)
		store(w, w.PodListeners, plan.PodListeners...)
		for _, l := range plan.LabelChanges {
			for key, value := range l.Labels {
				if delete(w.Pods[l.Pod].Mounted, key); value != nil {
					w.Pods[l.Pod].Mounted[key] = *value
				}
			}
		}
	}
	w.Fatal("the writes do not end")
}

func format(all []v1alpha1.IngressAddress) string {
	var texts []string
	for _, a := range all {
		texts = append(texts, fmt.Sprint(a.Address, ":", a.Ports["kafka"]))
	}
	return strings.Join(texts, " ")
}

func (w *world) published(reason, want string) {
	w.Helper()
	w.settle()
	status := w.Listeners["own"].Status
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready.Reason != reason || format(status.IngressAddresses) != want {
		w.Fatalf("the Listener is %s with %q; want %s with %q", ready.Reason, format(status.IngressAddresses), reason, want)
	}
}

func (w *world) told() v1alpha1.PodListener {
	w.Helper()
	w.settle()
	return w.PodListeners[PodListenersName(w.Pods["broker"].UID)].Spec.Listeners["listener"]
}

func TestTheFormOfAnAddress(t *testing.T) {
	for want, class := range map[string]v1alpha1.ListenerClassSpec{
		"own.shop.svc.cluster.local:9094": {ServiceType: corev1.ServiceTypeClusterIP},
		"10.96.0.1:9094":                  {ServiceType: corev1.ServiceTypeClusterIP, PreferredAddressType: v1alpha1.AddressIP},
		"192.0.2.1:30094":                 {ServiceType: corev1.ServiceTypeNodePort},
		"node-a:30094":                    {ServiceType: corev1.ServiceTypeNodePort, PreferredAddressType: v1alpha1.AddressHostname},
	} {
		w := newWorld(t, class)
		w.published(reasonReady, want)
		delete(w.Classes, "class")
		w.published(reasonClassNotFound, want)
		if got := format(w.told().IngressAddresses); got != want {
			t.Errorf("the Pod is told %q; want %q", got, want)
		}
	}
}

func TestAPodWaitsForTheLoadBalancer(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeLoadBalancer, Pool: "brokers"})
	w.published(reasonPending, "")
	svc := w.Services["own"]
	svc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionAllocated, Status: metav1.ConditionFalse, Reason: "PoolFull", Message: "it is full"}}
	w.published("PoolFull", "")
	if told := w.told(); !strings.Contains(told.Waiting, "it is full") || svc.Annotations["metallb.io/address-pool"] != "brokers" {
		t.Fatalf("the Pod is told %+v, and the Service has %v", told, svc.Annotations)
	}

	svc.Status.LoadBalancer.Ingress, svc.Annotations["theirs"] = []corev1.LoadBalancerIngress{{IP: "203.0.113.1"}}, "kept"
	w.Classes["class"].Spec.Pool = ""
	w.Listeners["own"].Annotations = map[string]string{v1alpha1.ListenerRenumberKey: token(new(decider{cluster: &w.Cluster}).addressingOf("class", &w.Classes["class"].Spec))}
	w.schedule("b")
	w.published(reasonReady, "203.0.113.1:9094")
	if got := w.Services["own"].Annotations; got["metallb.io/address-pool"] != "" || got["theirs"] != "kept" {
		t.Errorf("the Service has %v", got)
	}
}

func TestANodePortStaysUntilThePodLandsElsewhere(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort})
	w.published(reasonReady, "192.0.2.1:30094")
	clear(w.Pods)
	w.published(reasonReady, "192.0.2.1:30094")
	w.schedule("")
	w.published(reasonReady, "192.0.2.1:30094")
	w.schedule("b")
	w.published(reasonReady, "192.0.2.2:30094")
	clear(w.Pods)
	w.published(reasonReady, "192.0.2.2:30094")
	delete(w.Nodes, "b")
	w.published(reasonNoPod, "")
}

func TestOwnershipGoesByUID(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeClusterIP})
	w.settle()
	theirs := w.Services["own"]
	clear(w.Listeners)
	w.published(reasonNameTaken, "")
	if w.Services["own"] != theirs {
		t.Error("an earlier Listener's Service has been written")
	}
	w.claim()
	if told := w.told(); !strings.Contains(told.Waiting, "is not this volume's") {
		t.Errorf("a new claim of the same name is told %+v", told)
	}
}

func TestARestoredClaimKeepsItsVolume(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeClusterIP})
	volume := w.told().VolumeID
	clear(w.Listeners)
	clear(w.Services)
	w.claim()
	w.Claims["own"].Spec.VolumeName = volume
	w.schedule("b")
	if told := w.told(); told.VolumeID != w.Volumes[volume].Spec.CSI.VolumeHandle || told.Waiting != "" || len(w.Volumes) != 1 {
		t.Errorf("the Pod is told %+v", told)
	}
}

func TestPodsOfOneClaimGetAllTheirPorts(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeClusterIP})
	w.settle()
	old := w.Pods["broker"]
	old.Name, old.Ports, w.Pods["old"] = "old", append(old.Ports, v1alpha1.ListenerPort{Name: "legacy", Port: 1}), old
	w.schedule("b")
	w.Pods["broker"].Created, w.Pods["broker"].Ports = time.Unix(1, 0), []v1alpha1.ListenerPort{{Name: "admin", Port: 2}, {Name: "kafka", Port: 3}}
	if got := fmt.Sprint(w.told().IngressAddresses[0].Ports); got != "map[admin:2 kafka:3 legacy:1]" {
		t.Errorf("the new Pod is told %s", got)
	}
}

func TestASharedListenerListsEveryClaim(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{ServiceType: corev1.ServiceTypeNodePort})
	store(w, w.Listeners, &v1alpha1.Listener{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: v1alpha1.ListenerSpec{ClassName: "class", Ports: w.Pods["broker"].Ports}})
	w.Claims["own"].Annotations = map[string]string{v1alpha1.ListenerNameKey: "own"}
	store(w, w.Claims, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "second", Annotations: w.Claims["own"].Annotations}})
	w.Pods["second"] = &Pod{Name: "second", Node: "b", UID: w.uid(), Volumes: []Volume{{Name: "listener", Claim: "second"}}, Mounted: map[string]string{}}
	w.published(reasonReady, "192.0.2.1:30094 192.0.2.2:30094")
	if got := format(w.told().IngressAddresses); got != "192.0.2.1:30094" || !reflect.DeepEqual(w.Pods["second"].Mounted, w.Services["own"].Spec.Selector) {
		t.Errorf("one Pod is told %s, and the other has the labels %v", got, w.Pods["second"].Mounted)
	}
	delete(w.Pods, "second")
	w.published(reasonReady, "192.0.2.1:30094 192.0.2.2:30094")
	delete(w.Claims, "second")
	w.published(reasonReady, "192.0.2.1:30094")
}

func TestEveryFieldReachesTheService(t *testing.T) {
	w := newWorld(t, v1alpha1.ListenerClassSpec{
		ServiceType: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: "other", LoadBalancerAllocateNodePorts: new(false),
		ServiceAnnotations: map[string]string{"a": "b"}, ServiceExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
	})
	w.settle()
	spec := &w.Listeners["own"].Spec
	spec.PublishNotReadyAddresses, spec.ExtraPodSelectorLabels = new(false), map[string]string{"role": "broker"}
	w.Refusals = map[Ref]string{{KindService, "own"}: "exceeded quota"}
	if ready := Decide(&w.Cluster, &w.Namespace, time.Now()).Statuses[0].Status.Conditions[0]; ready.Reason != reasonServiceRefused || !strings.Contains(ready.Message, "exceeded quota") {
		t.Errorf("a refusal shows as %v", ready)
	}
	w.settle()
	svc := w.Services["own"]
	got := fmt.Sprintln(*svc.Spec.LoadBalancerClass, *svc.Spec.AllocateLoadBalancerNodePorts, svc.Annotations["a"], svc.Spec.ExternalTrafficPolicy, svc.Spec.PublishNotReadyAddresses, svc.Spec.Selector["role"])
	if got != "other false b Local false broker\n" {
		t.Error(got)
	}
}

func TestAFinishedPodCountsForNothing(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}}}
	for phase, counts := range map[corev1.PodPhase]bool{corev1.PodPending: true, corev1.PodRunning: true, corev1.PodSucceeded: false, corev1.PodFailed: false} {
		if pod.Status.Phase = phase; (PodFrom(pod) != nil) != counts {
			t.Errorf("a Pod that is %s: want %v", phase, counts)
		}
	}
}

func TestAnyNameBecomesADistinctServiceName(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"a-b", "a.b", "0", "1", "0.odd", strings.Repeat("a", 64), strings.Repeat("a", 65), strings.Repeat("a-", 100) + "a"} {
		short := ShortName(name)
		if faults := validation.IsDNS1035Label(short); len(faults) > 0 || seen[short] {
			t.Errorf("%s becomes %s: %v", name, short, faults)
		}
		seen[short] = true
	}
}

func TestEveryPortIsServed(t *testing.T) {
	type ports = []corev1.ContainerPort
	unnamed, named := corev1.ContainerPort{ContainerPort: 80}, corev1.ContainerPort{Name: "port-80", ContainerPort: 8080}
	for want, declared := range map[string]ports{
		"[{port-80 8080 TCP} {port-80-2 80 TCP}]":                      {named, unnamed, unnamed},
		"[{port-80 80 TCP} {port-8080 8080 TCP}]":                      {unnamed, named},
		"[{port-80 8080 TCP} {port-80-2 81 TCP} {port-80-3 80 TCP}]":   {named, unnamed, {Name: "port-80-2", ContainerPort: 81}},
		"[{port-80 8080 TCP} {port-80-2 80 TCP} {web 81 TCP}]":         {named, {Name: "web", ContainerPort: 81}, {Name: "web", ContainerPort: 80}},
		"[{port-80 80 TCP} {port-80-udp 80 UDP} {port-8080 8080 TCP}]": {unnamed, named, {ContainerPort: 80, Protocol: corev1.ProtocolUDP}},
	} {
		if got := fmt.Sprint(portsOf(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Ports: declared}}}})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
