package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/cli/migration"
	"berthlb.io/berth/internal/config/installation"
)

// This file switches the speakers node by node, so that a router always has the other nodes' routes. A label on each Node
// says whose speaker runs there. Neither Pod template changes meanwhile, so no speaker restarts out of turn.

// watchTime lets a write reach the DaemonSet controller.
const watchTime = time.Second

func (t *Takeover) label(ctx context.Context, node string, metalLBs bool) error {
	var value *string
	if metalLBs {
		value = new("true")
	}
	return t.patch(ctx, nodes.named(node), `{"metadata": {"labels": {%s: %s}}}`, asJSON(migration.NodeLabel), asJSON(value))
}

func (t *Takeover) divideNodes(ctx context.Context) error {
	running, err := t.podsOf(ctx, t.ref(daemonSets, t.Speaker), "")
	t.Nodes = nil
	for _, p := range running {
		if t.Nodes = append(t.Nodes, nodeOf(p)); err == nil {
			err = t.label(ctx, nodeOf(p), true)
		}
	}
	slices.Sort(t.Nodes)
	if err != nil {
		return err
	}
	// The DaemonSet controller must have seen the labels before it sees the selector, and it has a watch for each.
	return sleep(ctx, watchTime)
}

func (t *Takeover) switchNodes(ctx context.Context) error {
	for _, r := range t.metalLBSpeakers() {
		const confine = `{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}, "template": {"spec": {"nodeSelector": {%s: "true"}}}}}`
		if err := t.patch(ctx, r, confine, asJSON(migration.NodeLabel)); err != nil {
			return err
		}
	}
	speaker := t.manifest.speaker.DeepCopy()
	avoidLabel(&speaker.Spec.Template.Spec)
	if err := t.fence(ctx, &speaker.Spec.Template, t.ref(daemonSets, t.Speaker), oneNode); err != nil {
		return err
	}
	if err := t.apply(ctx, speaker); err != nil {
		return err
	}
	return t.eachNode(ctx, t.Nodes, false, t.metalLBSpeakers(), refOf(speaker), t.hasSessions)
}

// avoidLabel adds to each term, since a node needs to match only one.
func avoidLabel(pod *corev1.PodSpec) {
	affinity := cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: migration.NodeLabel, Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	pod.Affinity.NodeAffinity, affinity.RequiredDuringSchedulingIgnoredDuringExecution = affinity, required
}

// eachNode gives each node to one side. It touches no node before the last one serves, and routers have had their pause.
func (t *Takeover) eachNode(ctx context.Context, order []string, toMetalLB bool, from []ref, to ref, serves func(ctx context.Context, node string) error) error {
	for i, name := range order {
		node, err := get[corev1.Node](ctx, t.Client, nodes.named(name))
		if err != nil {
			if err = unlessGone(err); err != nil {
				return err
			}
			continue
		}
		if _, metalLBs := node.Labels[migration.NodeLabel]; metalLBs != toMetalLB {
			if err := sleep(ctx, t.Pause*time.Duration(min(i, 1))); err != nil {
				return err
			}
			t.Notef("      node %s (%d of %d)", name, i+1, len(t.Nodes))
			if err := t.label(ctx, name, toMetalLB); err != nil {
				return err
			}
		}
		if err := t.awaitEnd(ctx, name, from...); err != nil {
			return err
		}
		if err := t.reschedule(ctx, to, name); err != nil {
			return err
		}
		if err := t.await(ctx, func() error {
			return t.unlessDown(ctx, name, cmp.Or(t.podsAre(ctx, to, name, anyReady), serves(ctx, name)))
		}); err != nil {
			return err
		}
	}
	return nil
}

// hasSessions checks that Berth's speaker on a node has a session with each of its peers.
func (t *Takeover) hasSessions(ctx context.Context, node string) error {
	cluster, err := t.ReadCluster(ctx)
	if err != nil {
		return err
	}
	d, reported := cluster.Decide(), cluster.Speakers[node].Peers
	for _, n := range d.Nodes {
		for _, peer := range d.Model.Peers {
			if n.Name != node || !peer.Nodes.Allows(n.Labels) || slices.Contains(t.SkippedPeers, peer.Name) {
				continue
			}
			switch i := slices.IndexFunc(reported, func(s v1alpha1.PeerStatus) bool { return s.Name == peer.Name }); {
			case i < 0:
				return pendingf("node %s has not reported on BGPPeer %s", node, peer.Name)
			case reported[i].State != v1alpha1.PeerEstablished:
				return pendingf("node %s has no session with BGPPeer %s (--skip-peer goes on without one): %s", node, peer.Name, cmp.Or(reported[i].LastError, "it is not up yet"))
			}
		}
	}
	return nil
}

// undoNodes first gives MetalLB's DaemonSets their own templates again, so that each of their Pods starts only once.
// The fence keeps its speakers off Berth's nodes. The last node goes first, since it may be the one that has no session.
func (t *Takeover) undoNodes(ctx context.Context) error {
	installed := t.installed(daemonSets)
	if len(installed) == 0 {
		return fmt.Errorf("ConfigMap %s names no DaemonSet of Berth's", installation.MigrationConfigMap)
	}
	berths := installed[0]
	switched, err := t.podsOf(ctx, berths, "")
	for _, p := range switched {
		// frr-k8s has no fence. Without a configuration it opens no session, until MetalLB's speaker writes one.
		if t.FRRK8s != "" && err == nil {
			err = t.delete(ctx, t.ref(kind("frrk8s.metallb.io/v1beta1", "FRRConfiguration"), "metallb-"+nodeOf(p)))
		}
	}
	if err != nil {
		return err
	}
	if err := t.restore(ctx, t.backup.of(daemonSets)); err != nil {
		return err
	}
	if _, err = get[workload](ctx, t.Client, berths); err == nil {
		order := slices.Clone(t.Nodes)
		slices.Reverse(order)
		err = t.eachNode(ctx, order, true, []ref{berths}, t.ref(daemonSets, t.Speaker), t.hasFRR)
	}
	if err = unlessGone(err); err != nil {
		return err
	}
	if err := t.remove(ctx, berths); err != nil {
		return err
	}
	// The DaemonSet controller must have seen MetalLB's templates before the labels go.
	if err := sleep(ctx, watchTime); err != nil {
		return err
	}
	labelled, err := t.list(ctx, nodes, migration.NodeLabel)
	for _, node := range labelled {
		err = cmp.Or(err, t.label(ctx, node.GetName(), false))
	}
	return cmp.Or(err, t.deleteBerthsStatuses(ctx))
}

// hasFRR checks what can be seen of MetalLB's sessions. Only the pause covers their coming up.
func (t *Takeover) hasFRR(ctx context.Context, node string) error {
	if t.FRRK8s == "" {
		return nil
	}
	return t.podsAre(ctx, t.ref(daemonSets, t.FRRK8s), node, anyReady)
}

// deleteBerthsStatuses leaves MetalLB's, which its Pods own.
func (t *Takeover) deleteBerthsStatuses(ctx context.Context) error {
	for _, kind := range statuses {
		found, err := t.list(ctx, kind.in(t.Namespace), "")
		for _, o := range found {
			if len(o.GetOwnerReferences()) == 0 && err == nil {
				err = t.delete(ctx, refOf(o))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
