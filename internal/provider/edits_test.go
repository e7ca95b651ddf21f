package provider

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/kube/kubetest"
	"berthlb.io/berth/internal/kube/machine"
)

func (w *world) web() *v1alpha1.LoadBalancer {
	return kubetest.Get[v1alpha1.LoadBalancer](w.server, "shop", "web")
}

func (w *world) edit(change func(*v1alpha1.LoadBalancer)) {
	w.must(kubetest.Edit(w.server, "shop", "web", change))
}

func (w *world) says(reason, words string) {
	w.Helper()
	w.within(5*time.Second, "the status says "+reason+": "+words, func() bool {
		c := meta.FindStatusCondition(w.web().Status.Conditions, v1alpha1.ConditionReady)
		return c != nil && c.Reason == reason && strings.Contains(c.Message, words)
	})
}

func (w *world) addNodePort(port int32) {
	w.must(kubetest.Create(w.server, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "edge", Name: "ingress"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 1, NodePort: port, Protocol: corev1.ProtocolTCP}}},
	}))
}

func (w *world) shutOut() {
	w.must(kubetest.Create(w.server, &v1alpha1.LoadBalancerProvider{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DefaultProvider}, Spec: v1alpha1.LoadBalancerProviderSpec{Pool: &v1alpha1.PoolProvider{}},
	}))
	time.Sleep(time.Second)
}

func TestWhatIsInForceFollowsItsBackends(t *testing.T) {
	for name, refuse := range map[string]func(*world){
		"a bad selector": func(w *world) {
			w.edit(func(lb *v1alpha1.LoadBalancer) {
				lb.Spec.Backends.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Has"}}}
			})
			w.says("Invalid", "selector")
		},
		"no Cluster API": func(w *world) {
			w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Spec.Backends.Kind = v1alpha1.BackendMachine })
			w.says("Pending", "Cluster API")
		},
		"another endpoint": func(w *world) {
			w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Spec.Endpoint.Host = "api.example.com" })
			w.says("EndpointLost", "api.example.com")
		},
		"a node port": func(w *world) {
			w.addNodePort(30080)
			w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Spec.Ports[0].TargetPort = 30080 })
			w.says("Unsupported", "a node port")
		},
		"a namespace that is shut out": func(w *world) {
			w.shutOut()
			w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Spec.Ports[0].TargetPort = 22 })
			w.says("NotAdmitted", "shop")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.serve("shop", "web")
				refuse(w)
				w.stop()
				w.start()
				close(w.die)
				w.within(2*time.Second, "the dead backend is out, and shown so", func() bool {
					return w.backends("shop", "web") == 1 && w.web().Status.Backends[1].State == v1alpha1.BackendUnhealthy
				})
				w.must(kubetest.Delete[corev1.Node](w.server, "", "192.0.2.2"))
				w.within(2*time.Second, "the deleted Node is out", func() bool { return len(w.web().Status.Backends) == 1 })
				before := w.writes.Load()
				time.Sleep(10 * time.Minute)
				if port := *kubetest.Get[discoveryv1.EndpointSlice](w.server, "shop", "lb-web").Ports[0].Port; port != 80 || w.writes.Load() != before || w.ready("shop", "web") {
					w.Errorf("the target is %d, after %d writes at rest; the status is %+v", port, w.writes.Load()-before, w.web().Status)
				}
			})
		})
	}
}

func TestARefusedTargetStaysRefusedWhileThePodsAreListed(t *testing.T) {
	simulate(t, func(w *world) {
		w.serve("shop", "web")
		w.must(kubetest.Create(w.server, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "edge", Name: "proxy"},
			Spec:       corev1.PodSpec{NodeName: "192.0.2.1", Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 8080, Protocol: corev1.ProtocolTCP}}}}},
		}))
		time.Sleep(time.Second)
		w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Spec.Ports[0].TargetPort = 8080 })
		w.says("Unsupported", "a hostPort")
		w.stop()
		w.spoil(kubetest.Fault{Delay: 4 * time.Second}, func(r kubetest.Request) bool { return r.Resource == "pods" })
		w.start()
		close(w.die)
		w.within(2*time.Second, "the dead backend is out", func() bool { return w.backends("shop", "web") == 1 })
		time.Sleep(time.Minute)
		if port := *kubetest.Get[discoveryv1.EndpointSlice](w.server, "shop", "lb-web").Ports[0].Port; port != 80 {
			w.Errorf("the target is %d, and in force is %+v", port, w.web().Status.InForce.Ports)
		}
	})
}

func TestARefusedEditStillNarrowsTheSources(t *testing.T) {
	for name, refuse := range map[string]func(*world, *corev1.Service){
		"by the core": func(_ *world, svc *corev1.Service) {
			svc.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		},
		"by the provider": func(_ *world, svc *corev1.Service) { svc.Spec.Selector = nil },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.serveService()
				for _, step := range [][2]string{{"10.1.0.0/16", "10.1.0.0/16"}, {"", "10.0.0.0/8"}, {"192.0.2.0/24", "0.0.0.0/32"}} {
					w.stop()
					w.must(kubetest.Edit(w.server, "shop", "web", func(svc *corev1.Service) {
						refuse(w, svc)
						svc.Spec.LoadBalancerSourceRanges = strings.Fields(step[0])
					}))
					w.start()
					w.admits(step[1])
				}
			})
		})
	}
}

func TestSourcesAreNarrowedInAWriteOfTheirOwn(t *testing.T) {
	simulate(t, func(w *world) {
		w.serveService()
		writes := 0
		quota := apierrors.NewForbidden(corev1.Resource("services"), "svc-web", errors.New("no more ports"))
		w.spoil(kubetest.Fault{Refuse: quota}, func(r kubetest.Request) bool {
			if !r.Writes() || r.Name != "svc-web" {
				return false
			}
			writes++
			return writes > 1
		})
		w.must(kubetest.Edit(w.server, "shop", "web", func(svc *corev1.Service) {
			svc.Spec.LoadBalancerSourceRanges, svc.Spec.Ports[0].Port = []string{"10.1.0.0/16"}, 81
		}))
		w.admits("10.1.0.0/16")
		if port := kubetest.Get[corev1.Service](w.server, "shop", "svc-web").Spec.Ports[0].Port; port != 80 {
			w.Errorf("the first write has also set the port %d", port)
		}
	})
}

func (w *world) serveService() {
	w.must(kubetest.Create(w.server, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(v1alpha1.ProviderPrefix + v1alpha1.DefaultProvider),
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Selector: map[string]string{"app": "web"},
			Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}, LoadBalancerSourceRanges: []string{"10.0.0.0/8"},
		},
	}))
	w.admits("10.0.0.0/8")
	time.Sleep(time.Second)
}

func (w *world) admits(sources ...string) {
	w.Helper()
	w.within(2*time.Second, "the sources are "+sources[0], func() bool {
		svc := kubetest.Get[corev1.Service](w.server, "shop", "svc-web")
		return svc != nil && slices.Equal(svc.Spec.LoadBalancerSourceRanges, sources)
	})
}

func TestARefusalNamesNothingOfAnotherNamespace(t *testing.T) {
	simulate(t, func(w *world) {
		w.addNodePort(80)
		w.create("shop", "web")
		w.says("Unsupported", "a node port")
		time.Sleep(time.Second)
		for _, secret := range []string{"edge", "ingress"} {
			if c := w.web().Status.Conditions[0]; strings.Contains(c.Message, secret) || w.told("Unsupported", secret) {
				w.Errorf("the status says: %s", c.Message)
			}
		}
	})
}

func TestAHostPortIsRefusedByName(t *testing.T) {
	simulate(t, func(w *world) {
		w.must(kubetest.Create(w.server, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "proxy"},
			Spec:       corev1.PodSpec{NodeName: "192.0.2.1", Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80, Protocol: corev1.ProtocolTCP}}}}},
		}))
		w.create("shop", "web")
		w.says("Unsupported", "hostPort of Pod shop/proxy")
		if kubetest.Get[corev1.Service](w.server, "shop", "lb-web") != nil {
			w.Error("it has a balancer")
		}
		w.must(kubetest.Edit(w.server, "shop", "proxy", func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }))
		w.allocate("shop", "web")
		w.says("Ready", "2 of 2")
	})
}

// dependents counts the parts of the balancer that the garbage collector takes with the LoadBalancer.
func (w *world) dependents() int {
	return len(kubetest.Get[corev1.Service](w.server, "shop", "lb-web").OwnerReferences) +
		len(kubetest.Get[discoveryv1.EndpointSlice](w.server, "shop", "lb-web").OwnerReferences)
}

func TestAKeptBalancerIsNobodysDependent(t *testing.T) {
	for name, c := range map[string]struct {
		annotation string
		want       int
	}{
		"kept": {v1alpha1.AnnotationKeepBalancer, 0},
		// The other cluster is about to announce the address.
		"moved": {machine.DeleteForMove, 2},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.serve("shop", "web")
				w.edit(func(lb *v1alpha1.LoadBalancer) {
					lb.Annotations, lb.DeletionTimestamp = map[string]string{c.annotation: ""}, new(metav1.Now())
				})
				w.within(2*time.Second, "it is released", func() bool { return w.released("shop", "web") })
				if got := w.dependents(); got != c.want {
					w.Errorf("%d objects are its dependents", got)
				}
			})
		})
	}
}

// clusterctl marks the object, strips its finalizers and deletes it, without a pause.
func TestAKeptBalancerLeavesWithAMovedOwner(t *testing.T) {
	for name, end := range map[string]func(*world){
		"at once": func(w *world) {
			w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Finalizers = nil })
			w.must(kubetest.Delete[v1alpha1.LoadBalancer](w.server, "shop", "web"))
		},
		"with its finalizer": func(w *world) { w.remove("shop", "web") },
		"not yet":            func(*world) {},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.serve("shop", "web")
				w.edit(func(lb *v1alpha1.LoadBalancer) {
					lb.Annotations = map[string]string{v1alpha1.AnnotationKeepBalancer: ""}
				})
				w.within(time.Second, "it is kept", func() bool { return w.dependents() == 0 })
				w.edit(func(lb *v1alpha1.LoadBalancer) { lb.Annotations[machine.DeleteForMove] = "" })
				end(w)
				w.within(2*time.Second, "it goes with its owner", func() bool { return w.dependents() == 2 })
			})
		})
	}
}
