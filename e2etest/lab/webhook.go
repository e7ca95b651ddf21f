package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Hang is a Delay that outlasts the API server's patience with a webhook.
	Hang = time.Hour
	// Refusal is in the error of each write that a webhook refuses.
	Refusal = "the lab's webhook refuses this"
	// webhookSeconds is the longest that the API server can be told to wait.
	webhookSeconds = 30
	probePath      = "/probe"
)

// An Admission says which writes of Berth's programs a webhook troubles, and how.
// Other users' writes pass.
type Admission struct {
	Namespace string
	// Resources are of any group, and written as "services" or "services/status".
	Resources []string
	// Prefix, if set, spares objects whose names start otherwise. An Event's
	// name starts with that of its object.
	Prefix string
	// Delay is how long each write is held.
	Delay time.Duration
	// Refuse, if set, is the HTTP status with which each is then refused.
	Refuse int32
}

// A Webhook is a validating admission webhook on the control plane's host.
type Webhook struct {
	Admission
	plane  *ControlPlane
	name   string
	server *http.Server

	probed       atomic.Bool
	begun, ended atomic.Int64
	lifted       chan struct{}
	lift         sync.Once
}

// StartWebhook registers a webhook and waits until the API server calls it.
func (c *ControlPlane) StartWebhook(ctx context.Context, a Admission) (*Webhook, error) {
	pair, err := issue(&x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, c.ca)
	if err != nil {
		return nil, err
	}
	w := &Webhook{Admission: a, plane: c, name: fmt.Sprint("fault-", serial.Add(1)), lifted: make(chan struct{})}
	server, listener, err := c.serveTLS(tls.Certificate{Certificate: [][]byte{pair.cert.Raw}, PrivateKey: pair.key}, w.review)
	if err != nil {
		return nil, err
	}
	w.server = server
	if err := w.register(ctx, "https://"+listener.Addr().String()); err != nil {
		server.Close()
		return nil, fmt.Errorf("registering a webhook: %w", err)
	}
	return w, nil
}

// register adds a second hook for a probe. The API server loads the two together.
func (w *Webhook) register(ctx context.Context, url string) error {
	hook := func(name, url, namespace string, resources ...string) registrationv1.ValidatingWebhook {
		return registrationv1.ValidatingWebhook{
			Name:              name + ".lab.berthlb.io",
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &url, CABundle: w.plane.ca.certPEM},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.OperationAll},
				Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: resources},
			}},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(webhookSeconds)), AdmissionReviewVersions: []string{"v1"},
		}
	}
	_, err := w.plane.Admin.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Webhooks: []registrationv1.ValidatingWebhook{
			hook("fault", url, w.Namespace, w.Resources...),
			hook("probe", url+probePath, metav1.NamespaceDefault, probeResource),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return w.awaitCalls(ctx, true)
}

// awaitCalls waits until the API server calls the webhook, or until it does not.
func (w *Webhook) awaitCalls(ctx context.Context, want bool) error {
	return w.plane.await(ctx, func() error {
		w.probed.Store(false)
		if err := w.plane.Admin.probeAdmission(ctx, metav1.NamespaceDefault); err != nil || w.probed.Load() == want {
			return err
		}
		return fmt.Errorf("the API server calls the webhook: %v, want %v", !want, want)
	})
}

func (w *Webhook) review(out http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(out, "this is no AdmissionReview", http.StatusBadRequest)
		return
	}
	request := review.Request
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if r.URL.Path == probePath {
		w.probed.Store(true)
	} else if strings.HasPrefix(request.UserInfo.Username, berthUserPrefix) && strings.HasPrefix(request.Name, w.Prefix) && w.hold(r.Context()) {
		review.Response.Allowed, review.Response.Result = false, &metav1.Status{Code: w.Refuse, Message: Refusal}
	}
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(review) // The API server may have given up.
}

// hold delays a write, and reports whether to refuse it.
func (w *Webhook) hold(ctx context.Context) bool {
	select {
	case <-w.lifted:
		return false
	default:
	}
	w.begun.Add(1)
	defer w.ended.Add(1)
	select {
	case <-time.After(w.Delay):
		return w.Refuse != 0
	case <-w.lifted:
	case <-ctx.Done():
	}
	return false
}

// Begun counts the writes that the webhook has troubled.
func (w *Webhook) Begun() int { return int(w.begun.Load()) }

// Ended counts those of them that it has answered, or that were given up.
func (w *Webhook) Ended() int { return int(w.ended.Load()) }

// Lift lets all writes pass, those that are held too.
func (w *Webhook) Lift() { w.lift.Do(func() { close(w.lifted) }) }

// Close removes the webhook. The API server learns of that a little later, and would fail a write that finds no server.
func (w *Webhook) Close(ctx context.Context) error {
	w.Lift()
	defer w.server.Close()
	if err := w.plane.Admin.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(ctx, w.name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return w.awaitCalls(ctx, false)
}

// probeResource is one that nothing else in the lab writes.
const probeResource = "limitranges"

// probeAdmission takes an object through admission, and stores nothing.
func (c *Client) probeAdmission(ctx context.Context, namespace string) error {
	probe := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
	_, err := c.Kube.CoreV1().LimitRanges(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}
