package kube_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"berthlb.io/berth/api/metallb/v1beta1"
	"berthlb.io/berth/internal/kube"
)

// answer is a server that gives one answer to every request.
type answer struct{ body string }

func (a *answer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(a.body))}, nil
}

func FuzzOneObjectCannotSpoilAList(f *testing.F) {
	f.Add(`{"addresses":["192.0.2.0/24"],"serviceAllocation":{"priority":1.0000000001}}`, `{}`)
	f.Add(`{"serviceAllocation":{"priority":1e400}}`, `{"conditions":[{"lastTransitionTime":"2026-01-02t03:04:05z"}]}`)
	server := &answer{}
	client, err := kube.NewClient(&rest.Config{Transport: server}, log.NewNopLogger(), prometheus.NewRegistry())
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, spec, status string) {
		if !json.Valid([]byte(spec)) || !json.Valid([]byte(status)) || len(spec)+len(status) > 9000 { // JSON may nest 10,000 deep.
			t.Skip()
		}
		const item = `{"apiVersion":"metallb.io/v1beta1","kind":"IPAddressPool","metadata":{"name":%q},"spec":%s,"status":%s}`
		server.body = fmt.Sprintf(`{"apiVersion":"metallb.io/v1beta1","kind":"IPAddressPoolList","metadata":{"resourceVersion":"1"},"items":[`+item+`,`+item+`]}`,
			"odd", spec, status, "sound", "{}", "{}")
		var names []string
		_, err := kube.IPAddressPools.In(client, "").Each(t.Context(), func(p *v1beta1.IPAddressPool) { names = append(names, p.Name) })
		if err != nil || !slices.Equal(names, []string{"odd", "sound"}) {
			t.Errorf("listed %v: %v", names, err)
		}
	})
}
