package controller_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/internal/kube/kubetest"
)

// A new holder deletes only the report of the node that it took the address from, and only once.
func TestOnlyTheHoldersReportLasts(t *testing.T) {
	onLAN(t, func(l *lan) {
		report := func(node string, written bool) {
			labels := map[string]string{v1beta1.LabelServiceNamespace: "blue", v1beta1.LabelServiceName: "web"}
			l.must(kubetest.Create(l.api, &v1beta1.ServiceL2Status{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: node, Labels: labels}}))
			if written {
				l.must(kubetest.EditStatus(l.api, home, node, func(s *v1beta1.ServiceL2Status) { s.Status.Node = node }))
			}
		}
		expect := func(reports int) {
			t.Helper()
			if all := kubetest.List[v1beta1.ServiceL2Status](l.api); len(all) != reports {
				t.Fatalf("there are %d reports, want %d", len(all), reports)
			}
		}
		l.start("")
		l.expose("blue/web")
		report("earlier", true)
		l.pass(time.Minute)
		expect(1)

		l.run(3 * time.Second)
		report("unfinished", false)
		l.pass(5 * time.Second)
		expect(3)
		l.pass(10 * time.Second)
		expect(1)
		if kubetest.Get[v1beta1.ServiceL2Status](l.api, home, "blue-web") == nil {
			t.Fatal("the holder's report is gone")
		}
	})
}
