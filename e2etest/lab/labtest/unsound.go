package labtest

import (
	"context"
	"fmt"

	"berthlb.io/berth/e2etest/lab"
)

// StartRelay puts a relay between the API server and the programs that are started afterwards.
func (l *Lab) StartRelay() *lab.Relay {
	l.T.Helper()
	relay := must(l.Lab.StartRelay())(l)
	l.T.Cleanup(relay.Close)
	return relay
}

// SnapshotEtcd copies etcd's data. What it returns takes the cluster back to that moment.
// The witnesses go back with it, and then require the addresses that the snapshot has.
func (l *Lab) SnapshotEtcd(witnesses ...*Witness) (restore func()) {
	l.T.Helper()
	var rewinds []func()
	for _, w := range witnesses {
		rewinds = append(rewinds, w.mark())
	}
	snapshot := must(l.ControlPlane.Snapshot(l.T.Context()))(l)
	return func() {
		l.T.Helper()
		for i, w := range witnesses {
			w.stop()
			rewinds[i]()
		}
		l.Must(snapshot.Restore(l.T.Context()))
		for _, w := range witnesses {
			l.watch(w)
		}
	}
}

// FreezeAPIServer stalls the API server until thaw is called. Its connections stay open.
func (l *Lab) FreezeAPIServer() (thaw func()) {
	l.T.Helper()
	l.Must(l.ControlPlane.APIServer.Freeze())
	return func() {
		l.T.Helper()
		l.Must(l.ControlPlane.APIServer.Thaw())
	}
}

// StartWebhook delays or refuses some of Berth's writes, until it is lifted or the test ends.
func (l *Lab) StartWebhook(a lab.Admission) *lab.Webhook {
	l.T.Helper()
	w := must(l.ControlPlane.StartWebhook(l.T.Context(), a))(l)
	l.T.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if err := w.Close(ctx); err != nil {
			l.T.Error(err)
		}
	})
	return w
}

// AwaitWrites waits until at least n writes have reached a webhook.
func (l *Lab) AwaitWrites(w *lab.Webhook, n int) {
	l.T.Helper()
	l.Eventually(fmt.Sprint(n, " writes to reach the webhook"), func() error {
		if got := w.Begun(); got < n {
			return fmt.Errorf("%d have", got)
		}
		return nil
	})
}

// Overtakes waits until check returns nil, and requires that before any write that
// hangs in the webhook has ended. What is checked has then not waited for one.
func (l *Lab) Overtakes(w *lab.Webhook, what string, check func() error) {
	l.T.Helper()
	l.Eventually(what, func() error {
		ended, err := w.Ended(), check()
		if ended > 0 {
			return lab.GiveUp(fmt.Errorf("it has waited until %d of %d hung writes were given up", ended, w.Begun()))
		}
		return err
	})
}

// ExhaustQuota has the API server refuse new objects of a resource, until lift is called.
func (l *Lab) ExhaustQuota(namespace, resource string) (lift func()) {
	l.T.Helper()
	quota := must(l.Client.ExhaustQuota(l.T.Context(), namespace, resource))(l)
	return func() {
		l.T.Helper()
		l.Must(quota.Remove(l.T.Context()))
	}
}
