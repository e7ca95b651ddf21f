package takeover

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"sigs.k8s.io/yaml"

	"berthlb.io/berth/internal/cli/migration"
)

const smallManifest = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: a, name: c, labels: {app.kubernetes.io/component: controller}},
  spec: {selector: {}, template: {spec: {containers: [{name: c, args: [--port=1]}]}}}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: a, name: s, labels: {app.kubernetes.io/component: speaker}}, spec: {template: {spec: {containers: [{}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: a, name: r}, subjects: [{namespace: a}]}`

func FuzzManifest(f *testing.F) {
	f.Add(smallManifest)
	f.Add(strings.Replace(smallManifest, "selector: {}, ", "", 1))
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ReadManifest("berth.yaml", strings.NewReader(text))
		if err != nil || m.Carry("lb", migration.Values{NetworkPolicies: migration.NetworkPolicyValues{Enabled: true}}) != nil {
			return
		}
		for _, args := range [][]string{m.controller.Spec.Template.Spec.Containers[0].Args, m.speaker.Spec.Template.Spec.Containers[0].Args} {
			if !slices.Contains(args, "--namespace=lb") {
				t.Error("the flags are", args)
			}
		}
	})
}

func FuzzBackup(f *testing.F) {
	f.Add(smallManifest)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := decode(strings.NewReader(text)) // A text with an error has none.
		for _, o := range objects {
			saved, err := yaml.Marshal(o)
			if err != nil {
				return // The backup fails, before anything is changed.
			}
			if again, err := decode(strings.NewReader("---\n" + string(saved))); err != nil || len(again) != 1 || refOf(again[0]) != refOf(o) {
				t.Errorf("%s is read as %v: %v", saved, again, err)
			}
		}
	})
}

// Whatever the record says, the way back through the speakers ends with success or an error.
func FuzzRecord(f *testing.F) {
	f.Add(`{"speaker": "s", "nodeByNode": true, "nodes": ["a"], "installed": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "b"}]}`)
	f.Add(`{"speaker": "s", "nodeByNode": true}`)
	f.Fuzz(func(t *testing.T, record string) {
		synctest.Test(t, func(t *testing.T) {
			take, _ := newTakeover(t, fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "lb", "name": "berth-migration"}, "data": {"step": "UndoSpeakers", "record": %+q}}`, strings.ToValidUTF8(record, "")))
			if take.Notef = func(string, ...any) {}; take.Load(t.Context()) != nil {
				return
			}
			if steps := take.back(); steps[0].name != take.Next {
				t.Fatal("the step is lost")
			} else if err := steps[0].run(t.Context()); err != nil {
				t.Log(err)
			}
		})
	})
}

func FuzzParked(f *testing.F) {
	f.Add(`{"ipAddressPools": ["lan"], "ipAddressPoolSelectors": [{"matchLabels": {"a": "b"}}]}`)
	f.Fuzz(func(t *testing.T, annotation string) {
		take, _ := newTakeover(t, fmt.Sprintf(`{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {namespace: lb, name: lan, annotations: {%s: %+q}}}`,
			parkedAnnotation, strings.ToValidUTF8(annotation, "")))
		if take.setParked(t.Context(), false) != nil {
			return
		}
		before, _ := take.advertisements(t.Context())
		_, _ = take.setParked(t.Context(), true), take.setParked(t.Context(), false) // An error shows in the result.
		if after, err := take.advertisements(t.Context()); err != nil || isParked(after[0]) || !reflect.DeepEqual(asJSON(before[0].Spec), asJSON(after[0].Spec)) {
			t.Errorf("%+v has become %+v: %v", before[0], after, err)
		}
	})
}
