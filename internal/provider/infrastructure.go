package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"berthlb.io/berth/internal/kube"
	"berthlb.io/berth/internal/kube/machine"
)

// infrastructurePoll is short beside the minutes that a machine takes to boot.
const infrastructurePoll = 2 * time.Second

// infrastructure reads the addresses of the infrastructure machines of some Machines. It polls,
// because they can be of any kind, and each is needed only until its Machine has addresses.
type infrastructure struct {
	client *kube.Client
	// wake is the loop's, and asked says that there is something new to read.
	wake, asked kube.Signal

	mu sync.Mutex
	// wanted has nil for one that has not been read yet.
	wanted map[machine.Reference]*reading
	// changed is the namespaces with a new reading, and unread is those with a new reference.
	changed, unread map[string]bool
	// readers wakes the reader of each namespace that has one.
	readers map[string]kube.Signal
}

// reading keeps its addresses after a failure.
type reading struct {
	addresses []netip.Addr
	problem   string
}

func newInfrastructure(c *kube.Client, wake kube.Signal) *infrastructure {
	return &infrastructure{client: c, wake: wake, asked: kube.NewSignal(), changed: map[string]bool{}, unread: map[string]bool{}, readers: map[string]kube.Signal{}}
}

// want replaces the set to read.
func (in *infrastructure) want(refs []machine.Reference) {
	in.mu.Lock()
	defer in.mu.Unlock()
	old := in.wanted
	in.wanted = map[machine.Reference]*reading{}
	for _, ref := range refs {
		r, known := old[ref]
		if in.wanted[ref] = r; !known {
			in.unread[ref.Namespace] = true
			in.asked.Raise()
		}
	}
}

// takeChanges adds the namespaces that have a new reading.
func (in *infrastructure) takeChanges(namespaces map[string]bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	maps.Copy(namespaces, in.changed)
	clear(in.changed)
}

// complete returns a Machine with the addresses of its infrastructure machine, if it needs them.
func (in *infrastructure) complete(m *machine.Machine) *machine.Machine {
	in.mu.Lock()
	defer in.mu.Unlock()
	r, wanted := in.wanted[m.Infrastructure]
	if !wanted {
		return m
	}
	whole := *m
	if r != nil {
		whole.Addresses, whole.Problem = r.addresses, r.problem
	}
	// While the addresses are unknown, as after a restart, the recorded ones stand in.
	whole.Moving = m.Moving || r == nil || r.problem != "" && len(r.addresses) == 0
	return &whole
}

// run gives each namespace a reader of its own, so that many or slow machines delay no other tenant.
func (in *infrastructure) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-in.asked:
		}
		in.mu.Lock()
		for namespace := range in.unread {
			if reader := in.readers[namespace]; reader != nil {
				reader.Raise()
				continue
			}
			asked := kube.NewSignal()
			in.readers[namespace] = asked
			wg.Go(func() { in.follow(ctx, namespace, asked) })
		}
		clear(in.unread)
		in.mu.Unlock()
	}
}

// follow reads a namespace's infrastructure machines, one at a time, until none is wanted.
func (in *infrastructure) follow(ctx context.Context, namespace string, asked kube.Signal) {
	resources := map[metav1.GroupKind]resource{}
	for refs := in.nextRound(namespace); len(refs) > 0; refs = in.nextRound(namespace) {
		failed := false
		for _, ref := range refs {
			addresses, err := in.read(ctx, ref, resources)
			in.store(ref, addresses, err)
			failed = failed || err != nil
		}
		if failed {
			clear(resources) // A kind may have been installed or upgraded.
		}
		select {
		case <-ctx.Done():
			return
		case <-asked:
		case <-time.After(infrastructurePoll):
		}
	}
}

// nextRound returns what is wanted in a namespace. If that is nothing, its reader is struck off.
func (in *infrastructure) nextRound(namespace string) (refs []machine.Reference) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for ref := range in.wanted {
		if ref.Namespace == namespace {
			refs = append(refs, ref)
		}
	}
	if len(refs) == 0 {
		delete(in.readers, namespace)
	}
	return refs
}

func (in *infrastructure) store(ref machine.Reference, addresses []netip.Addr, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	old, wanted := in.wanted[ref]
	r := &reading{addresses: addresses}
	if err != nil {
		if r.problem = fmt.Sprintf("cannot read the addresses of %.63s %.253s: %.400v", ref.Kind, ref.Name, err); old != nil {
			r.addresses = old.addresses
		}
	}
	if wanted && (old == nil || old.problem != r.problem || !slices.Equal(old.addresses, r.addresses)) {
		in.wanted[ref], in.changed[ref.Namespace] = r, true
		in.wake.Raise()
	}
}

// resource is where the API server has a kind, or why that is unknown.
type resource struct {
	groupVersion, name string
	err                error
}

func (in *infrastructure) read(ctx context.Context, ref machine.Reference, known map[metav1.GroupKind]resource) ([]netip.Addr, error) {
	// Both become part of a path.
	if len(validation.IsDNS1123Subdomain(ref.Group))+len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return nil, fmt.Errorf("its name or its group %q is invalid", ref.Group)
	}
	kind := metav1.GroupKind{Group: ref.Group, Kind: ref.Kind}
	r, found := known[kind]
	if !found {
		r = in.discover(ctx, kind)
		known[kind] = r
	}
	if r.err != nil {
		return nil, r.err
	}
	obj, err := getJSON[machine.Infrastructure](ctx, in.client, r.groupVersion, "namespaces", ref.Namespace, r.name, ref.Name)
	return obj.Addresses(), err
}

// discover tries each version of a group, since many infrastructure providers share one group.
func (in *infrastructure) discover(ctx context.Context, kind metav1.GroupKind) resource {
	all, err := getJSON[metav1.APIGroupList](ctx, in.client)
	if err != nil {
		return resource{err: err}
	}
	i := slices.IndexFunc(all.Groups, func(g metav1.APIGroup) bool { return g.Name == kind.Group })
	if i < 0 {
		return resource{err: fmt.Errorf("the cluster has no group %s", kind.Group)}
	}
	for _, version := range all.Groups[i].Versions {
		list, err := getJSON[metav1.APIResourceList](ctx, in.client, version.GroupVersion)
		if err != nil {
			return resource{err: err}
		}
		for _, r := range list.APIResources {
			if r.Kind == kind.Kind && r.Namespaced && !strings.Contains(r.Name, "/") {
				return resource{groupVersion: version.GroupVersion, name: r.Name}
			}
		}
	}
	return resource{err: fmt.Errorf("the group %s has no such kind", kind.Group)}
}

func getJSON[T any](ctx context.Context, c *kube.Client, segments ...string) (obj T, err error) {
	result := c.Request(http.MethodGet, "/apis/"+path.Join(segments...)).Do(ctx)
	if err := result.Error(); err != nil {
		return obj, err
	}
	body, _ := result.Raw() // Its error is the one above.
	err = json.Unmarshal(body, &obj)
	return obj, err
}
