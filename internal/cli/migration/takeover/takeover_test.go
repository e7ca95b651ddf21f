package takeover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"berthlb.io/berth/internal/cli/migration"
)

func TestReadManifest(t *testing.T) {
	text, err := os.ReadFile("../../../../manifests/berth-metallb.yaml")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(text)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	for name, test := range map[string]struct{ text, refusal string }{
		"clean":            {clean, ""},
		"from PowerShell":  {utf16, ""},
		"with a BOM":       {"\ufeff" + clean, ""},
		"empty":            {"", "no Deployment"},
		"values":           {"speaker: {enabled: true}", "no Kubernetes object"},
		"MetalLB's":        {strings.ReplaceAll(clean, `name: "berth"`, "name: metallb"), "no Deployment"},
		"without programs": {strings.ReplaceAll(clean, "      containers:", "      initContainers:"), "no container"},
	} {
		m, err := ReadManifest("berth.yaml", strings.NewReader(test.text))
		if test.refusal == "" && (err != nil || m.speaker == nil || len(m.definitions) == 0) || test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// newTakeover has a cluster in which nothing but the Takeover acts.
func newTakeover(t *testing.T, text string) (*Takeover, *fake.FakeDynamicClient) {
	objects, err := decode(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	lists := map[schema.GroupVersionResource]string{}
	for _, r := range append([]ref{advertisements, pods, nodes}, statuses...) {
		plural, _ := meta.UnsafeGuessKindToResource(r.GroupVersionKind())
		lists[plural] = r.Kind + "List"
	}
	client := fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists)
	for _, o := range objects {
		if err := client.Tracker().Add(o); err != nil {
			t.Fatal(err)
		}
	}
	// The fake cannot apply an object that does not exist.
	client.PrependReactor("patch", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &unstructured.Unstructured{}, nil
	})
	return &Takeover{
		Client: client, Namespace: "lb", Timeout: time.Minute, Notef: t.Logf,
		ReadHolders: func(context.Context) (map[string]string, error) { return nil, nil },
	}, client
}

func TestAMetalLBThatIgnoresItsConfigurationIsLeftRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		take, _ := newTakeover(t, `
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {namespace: lb, name: lan}, spec: {ipAddressPoolSelectors: [{matchLabels: {a: b}}]}}
---
{apiVersion: metallb.io/v1beta1, kind: ServiceL2Status, metadata: {namespace: lb, name: l2-x}}`)
		if err := take.silence(t.Context()); !errors.Is(err, errDeaf) {
			t.Fatal("got", err)
		}
		after, err := take.advertisements(t.Context())
		if err != nil || isParked(after[0]) || after[0].Spec.IPAddressPools != nil || after[0].Spec.IPAddressPoolSelectors[0].MatchLabels["a"] != "b" {
			t.Errorf("got %+v, %v", after, err)
		}
	})
}

func TestADeadNodeDoesNotProlongTheGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		take, _ := newTakeover(t, `
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: lb, name: speaker}, spec: {selector: {matchLabels: {app: metallb}}}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: lb, name: speaker-x, labels: {app: metallb}, deletionTimestamp: "2000-01-01T00:00:00Z"}}`)
		take.Speaker = "speaker"
		start := time.Now()
		if err := take.stopSpeakers(t.Context()); err != nil || time.Since(start).Round(time.Second) != stopTime {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

// Only node a serves, and frr-k8s does not start.
func TestTheWayBackBeginsWithTheLastNodeAndWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const set = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: lb, name: %s}, spec: {selector: {matchLabels: {app: %[1]s}}}}\n---\n"
		const node = "{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: 'True'}]}}\n---\n"
		take, _ := newTakeover(t, fmt.Sprintf(set, "berth")+fmt.Sprintf(set, "speaker")+fmt.Sprintf(set, "frr")+fmt.Sprintf(node, "a")+fmt.Sprintf(node, "b")+
			"{apiVersion: v1, kind: Pod, metadata: {namespace: lb, name: x, labels: {app: speaker}}, spec: {nodeName: b}, status: {conditions: [{type: Ready, status: 'True'}]}}")
		take.Speaker, take.FRRK8s, take.Nodes, take.Installed = "speaker", "frr", []string{"a", "b"}, []ref{take.ref(daemonSets, "berth")}
		err := take.undoNodes(t.Context())
		switched, _ := take.list(t.Context(), nodes, migration.NodeLabel)
		if !strings.Contains(fmt.Sprint(err), "frr has no Pod") || len(switched) != 1 || switched[0].GetName() != "b" {
			t.Errorf("got %v, after switching %v", err, switched)
		}
	})
}

func TestTheGapOutlastsASignalAndErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		take, _ := newTakeover(t, "")
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var ran []string
		failures := 3
		run := func(name string) func(context.Context) error {
			return func(ctx context.Context) error {
				if interrupt(); name == "stop" && failures > 0 {
					failures--
					return apierrors.NewServiceUnavailable("etcd has no leader")
				}
				ran = append(ran, name)
				return ctx.Err()
			}
		}
		steps := []step{{name: "a", run: run("silence"), gap: true}, {name: "b", run: run("stop"), gap: true}, {name: "c", run: run("start")}, {name: "d", run: run("wait")}}
		take.Next = "a"
		// The fake sets no resource versions, so each record is created anew.
		take.Client.(*fake.FakeDynamicClient).PrependReactor("create", "configmaps", func(a clienttesting.Action) (bool, runtime.Object, error) {
			return true, a.(clienttesting.CreateAction).GetObject(), nil
		})
		if err := take.walk(ctx, steps, migration.StepFinish); !errors.Is(err, context.Canceled) || strings.Join(ran, " ") != "silence stop start" || take.Next != "d" {
			t.Errorf("got %v after %v, before the step %s", err, ran, take.Next)
		}
	})
}

func TestALastLineWithoutANewlineIsReadAtAnyLength(t *testing.T) {
	for _, length := range []int{4095, 4096, 8192} {
		line := "{apiVersion: v1, kind: ConfigMap, metadata: {name: last}}"
		if objects, err := decode(strings.NewReader(line + strings.Repeat(" ", length-len(line)))); len(objects) != 1 {
			t.Errorf("a line of %d bytes gives %v: %v", length, objects, err)
		}
	}
}
