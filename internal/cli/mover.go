package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/cli/fetch"
	"berthlb.io/berth/internal/cli/moves"
	"berthlb.io/berth/internal/cli/snapshot"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/iprange"
	"berthlb.io/berth/internal/kube"
)

const (
	// stepPoll is the shortest pause between two reads of the cluster. If a read takes longer, so does the pause.
	stepPoll = 200 * time.Millisecond
	// requestsAtOnce keeps a ConfigMap under its 1 MiB with the longest node names.
	requestsAtOnce = 1800

	resetWarning = "A move resets the connections that run through the old node."
	resetHelp    = "A move resets the connections that run through the old node, unless the data plane steers on both."
)

// steps is what drain, move and rebalance have done.
type steps []moves.Step

func (s steps) count(state moves.State) (n int) {
	for _, step := range s {
		if step.State == state {
			n++
		}
	}
	return n
}

// withoutAdvice drops the advice on pending steps, which have had no time to finish.
func (s steps) withoutAdvice() steps {
	for i := range s {
		if s[i].State == moves.Pending {
			s[i].Why = ""
		}
	}
	return s
}

// resets returns a sentence for each reason why planned steps reset open connections.
func (s steps) resets() (warnings []string) {
	services := map[string][]string{}
	for _, step := range s {
		for name, why := range step.Resets {
			services[why] = append(services[why], name)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(services)) {
		slices.Sort(services[why])
		warnings = append(warnings, fmt.Sprintf("Open connections to %s will be reset, because %s.", few(slices.Compact(services[why])), why))
	}
	return warnings
}

func (s steps) write(p *page) {
	rows := [][]string{{"ADDRESS", "SERVICE", "PROTOCOL", "FROM", "TO", "RESULT"}}
	for _, step := range s {
		result := string(step.State)
		if step.Why != "" {
			result += ": " + step.Why
		}
		rows = append(rows, []string{iprange.Join(step.Addresses, ","), few(step.Services), step.Protocol, step.From, cmp.Or(step.To, few(step.Via)), result})
	}
	p.listing(rows)
}

// timeoutValue is the value of --timeout.
type timeoutValue time.Duration

func (p *timeoutValue) String() string { return time.Duration(*p).String() }
func (p *timeoutValue) Type() string   { return "duration" }

func (p *timeoutValue) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err == nil && d < 0 {
		return errors.New("it must not be negative")
	}
	*p = timeoutValue(d)
	return err
}

func timeoutFlag(cmd *cobra.Command) *timeoutValue {
	timeout := new(timeoutValue(time.Minute))
	cmd.Flags().Var(timeout, "timeout", "How long to wait while nothing moves; 0 does not wait")
	return timeout
}

// mover runs a command that changes where addresses are announced.
type mover struct {
	*app
	cluster *snapshot.Cluster
	// before is the layout when the command started.
	before  *moves.Layout
	timeout time.Duration
}

// newMover reads the cluster, and checks that it has the nodes that the command names.
func (a *app) newMover(ctx context.Context, timeout timeoutValue, nodes ...string) (*mover, error) {
	cluster, err := a.readCluster(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, n := range cluster.Nodes {
		names = append(names, n.Name)
	}
	for _, node := range nodes {
		if !slices.Contains(names, node) {
			return nil, fmt.Errorf("there is no node %s; the nodes are %s", config.Quote(node), few(names))
		}
	}
	return &mover{a, cluster, moves.NewLayout(cluster.Decide()), time.Duration(timeout)}, nil
}

// await reads the cluster until no step is pending, and at least once. Each finished step restarts
// the timeout, since speakers report thousands of moves far more slowly than they make them.
// A failed read is retried, since the speakers go on without the API server.
func (m *mover) await(ctx context.Context, progress func(*moves.Layout) steps) (steps, error) {
	for deadline, fewest := time.Now().Add(m.timeout), math.MaxInt; ; {
		var result steps
		start := time.Now()
		cluster, err := fetch.Read(ctx, m.client, fetch.Options{Namespace: m.cluster.Namespace})
		if err == nil {
			result = progress(moves.NewLayout(cluster.Decide()))
			if pending := result.count(moves.Pending); pending < fewest {
				deadline, fewest = time.Now().Add(m.timeout), pending
			}
		}
		switch {
		case err == nil && m.timeout == 0:
			return result.withoutAdvice(), nil
		case err == nil && (result.count(moves.Pending) == 0 || time.Now().After(deadline)):
			return result, nil
		case ctx.Err() == nil && (time.Now().After(deadline) || apierrors.IsForbidden(err)):
			return nil, fmt.Errorf("the speakers have been asked, but the result cannot be read: %w", err)
		case !kube.Sleep(ctx, min(max(stepPoll, time.Since(start)), time.Until(deadline))):
			return nil, errors.New("interrupted; the speakers have been asked, and go on")
		}
	}
}

// execute asks for planned moves, and waits for them. It then deletes the requests,
// so that no move happens after the command has reported it as not done.
func (m *mover) execute(ctx context.Context, planned steps) (steps, error) {
	configMaps := kube.ConfigMaps.In(m.client, m.cluster.Namespace)
	var stored []*corev1.ConfigMap
	deleteRequests := func() {
		for _, cm := range stored {
			if err := configMaps.Delete(context.WithoutCancel(ctx), cm.Name, cm.UID); err != nil {
				m.notef("ConfigMap %s could not be deleted, and counts until it is %v old: %v", cm.Name, v1alpha1.MoveRequestLifetime, err)
			}
		}
	}
	for part := range slices.Chunk(planned, requestsAtOnce) {
		cm, err := configMaps.Store(ctx, requestsFor(part))
		if err != nil {
			deleteRequests()
			return nil, fmt.Errorf("asking for the moves: %w", err)
		}
		stored = append(stored, cm)
	}
	m.timeout = min(m.timeout, v1alpha1.MoveRequestLifetime)
	result, err := m.await(ctx, func(now *moves.Layout) steps {
		for i, step := range planned {
			if step.State != moves.Moved {
				planned[i] = now.Follow(step)
			}
		}
		return planned
	})
	if err == nil && (m.timeout > 0 || result.count(moves.Pending) == 0) {
		deleteRequests()
	}
	return result, err
}

func requestsFor(planned steps) *corev1.ConfigMap {
	var text strings.Builder
	for _, step := range planned {
		fmt.Fprintln(&text, v1alpha1.MoveRequest{Address: step.Addresses[0], From: step.From, To: step.To})
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "berth-move-", Labels: map[string]string{v1alpha1.LabelMoveRequests: "true"}},
		Immutable:  new(true),
		Data:       map[string]string{v1alpha1.MoveRequestsKey: text.String()},
	}
}

// finish prints a result, and fails if a step has timed out. ifPending says what becomes of such steps.
func (m *mover) finish(result any, write func(*page), done steps, ifPending string) error {
	if n := done.count(moves.Pending); n > 0 && m.timeout > 0 {
		timedOut := fmt.Errorf("%d of %d not done, and nothing has moved for %v; %s", n, len(done), m.timeout, ifPending)
		return cmp.Or(m.show(result, write), timedOut)
	}
	return m.report(result, write, done.count(moves.Refused) > 0)
}
