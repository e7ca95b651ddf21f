package speaker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
)

// fakeAPI is a transport that stands in for an API server with one namespace.
type fakeAPI struct {
	mu          sync.Mutex
	objects     map[string]map[string]*unstructured.Unstructured // by resource and name
	events      []watchEvent                                     // by resource version, from 2
	writes      map[string][]string
	refused     []string
	uninstalled bool
	// unknown is a field of status that the CRDs lack.
	unknown string
	// changed is closed and replaced when a watch has something to do.
	changed chan struct{}
}

type watchEvent struct {
	resource string
	Type     string                     `json:"type"`
	Object   *unstructured.Unstructured `json:"object"`
}

var customKinds = map[string]string{l2: "ServiceL2Status", "servicebgpstatuses": "ServiceBGPStatus", "speakerstatuses": "SpeakerStatus"}

func newFakeAPI() *fakeAPI {
	return &fakeAPI{objects: map[string]map[string]*unstructured.Unstructured{}, writes: map[string][]string{}, changed: make(chan struct{})}
}

// refuse replaces the requests that are forbidden, such as "POST leases".
func (a *fakeAPI) refuse(requests ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refused = requests
}

func (a *fakeAPI) prune(field string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unknown = field
}

func (a *fakeAPI) takeWrites(resource string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer delete(a.writes, resource)
	return a.writes[resource]
}

func (a *fakeAPI) clear(resource string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, o := range a.objects[resource] {
		a.record(resource, "DELETED", o)
	}
}

// install applies or deletes the CRDs.
func (a *fakeAPI) install(installed bool) {
	for resource := range customKinds {
		a.clear(resource)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.uninstalled = !installed
	a.record("crds", "MODIFIED", &unstructured.Unstructured{})
}

func (a *fakeAPI) lease() (lease *coordinationv1.Lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, o := range a.objects["leases"] {
		_ = json.Unmarshal(toJSON(o), &lease)
	}
	return lease
}

func (a *fakeAPI) version() string { return strconv.Itoa(len(a.events) + 1) }

func (a *fakeAPI) record(resource, change string, o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	a.events = append(a.events, watchEvent{resource, change, o})
	o.SetResourceVersion(a.version())
	if a.objects[resource] == nil {
		a.objects[resource] = map[string]*unstructured.Unstructured{}
	}
	if a.objects[resource][o.GetName()] = o; change == "DELETED" {
		delete(a.objects[resource], o.GetName())
	}
	close(a.changed)
	a.changed = make(chan struct{})
	return o
}

func toJSON[V any](v V) []byte {
	data, _ := json.Marshal(v)
	return data
}

func respond(code int, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: body}
}

func matchesSelector(r *http.Request, o *unstructured.Unstructured) bool {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	return err == nil && selector.Matches(labels.Set(o.GetLabels()))
}

func (a *fakeAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	group, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/apis/"), "/namespaces/")
	parts := append(strings.Split(rest, "/"), "", "")
	resource, name := parts[1], parts[2]
	var body []byte
	var err *apierrors.StatusError
	switch {
	case r.URL.Path == "/apis":
		body = toJSON(metav1.APIGroupList{Groups: []metav1.APIGroup{{Name: "apps"}}})
	case a.uninstalled && customKinds[resource] != "":
		err = apierrors.NewNotFound(schema.GroupResource{}, "")
	case r.URL.Query().Has("watch"):
		reader, writer := io.Pipe()
		go a.watch(r, resource, writer)
		return respond(http.StatusOK, reader), nil
	case r.Method == http.MethodGet:
		list := unstructured.UnstructuredList{}
		list.SetAPIVersion(group)
		list.SetKind(customKinds[resource] + "List")
		list.SetResourceVersion(a.version())
		for _, o := range a.objects[resource] {
			if matchesSelector(r, o) {
				list.Items = append(list.Items, *o)
			}
		}
		body = toJSON(&list)
	default:
		a.writes[resource] = append(a.writes[resource], r.Method)
		body, err = a.write(r, resource, name)
	}
	if err != nil {
		err.ErrStatus.APIVersion, err.ErrStatus.Kind = "v1", "Status"
		return respond(int(err.ErrStatus.Code), io.NopCloser(bytes.NewReader(toJSON(err.ErrStatus)))), nil
	}
	return respond(http.StatusOK, io.NopCloser(bytes.NewReader(body))), nil
}

func (a *fakeAPI) write(r *http.Request, resource, name string) ([]byte, *apierrors.StatusError) {
	data, _ := io.ReadAll(r.Body)
	if resource == "leases" && r.Method == http.MethodPost {
		var lease coordinationv1.Lease
		_, _, _ = protobuf.NewSerializer(runtime.NewScheme(), runtime.NewScheme()).Decode(data, nil, &lease)
		data = toJSON(lease)
	}
	sent, kind := &unstructured.Unstructured{}, schema.GroupResource{Resource: resource}
	_ = json.Unmarshal(data, &sent.Object)
	unstructured.RemoveNestedField(sent.Object, "status", a.unknown)
	stored := a.objects[resource][cmp.Or(name, sent.GetName())]
	switch {
	case slices.Contains(a.refused, r.Method+" "+resource):
		return nil, apierrors.NewForbidden(kind, name, io.EOF)
	case resource == "events":
		return []byte("{}"), nil
	case r.Method == http.MethodPost && stored != nil:
		return nil, apierrors.NewAlreadyExists(kind, sent.GetName())
	case r.Method == http.MethodPost:
		sent.SetNamespace("berth")
		sent.SetUID(types.UID(a.version()))
		return toJSON(a.record(resource, "ADDED", sent)), nil
	case stored == nil:
		return nil, apierrors.NewNotFound(kind, name)
	case r.Method == http.MethodDelete:
		return toJSON(a.record(resource, "DELETED", stored)), nil
	case r.Method == http.MethodPut && sent.GetResourceVersion() != stored.GetResourceVersion():
		return nil, apierrors.NewConflict(kind, name, io.EOF)
	}
	next := stored.DeepCopy()
	if r.Method == http.MethodPut {
		next.Object["status"] = sent.Object["status"]
	} else {
		var patch leasePatch
		_ = json.Unmarshal(data, &patch)
		annotations := map[string]string{}
		maps.Copy(annotations, stored.GetAnnotations())
		for key, value := range patch.Metadata.Annotations {
			if delete(annotations, key); value != nil {
				annotations[key] = *value
			}
		}
		next.SetAnnotations(annotations)
		next.Object["spec"] = sent.Object["spec"]
	}
	return toJSON(a.record(resource, "MODIFIED", next)), nil
}

func (a *fakeAPI) watch(r *http.Request, resource string, w io.WriteCloser) {
	defer func() { _ = w.Close() }()
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	for end := time.After(time.Duration(seconds) * time.Second); ; {
		a.mu.Lock()
		events, changed := a.events[version-1:], a.changed
		a.mu.Unlock()
		for _, e := range events {
			if version++; e.resource == "crds" {
				return
			} else if e.resource == resource && matchesSelector(r, e.Object) {
				_, _ = w.Write(toJSON(e))
			}
		}
		select {
		case <-changed:
		case <-end:
			return
		case <-r.Context().Done():
			return
		}
	}
}
