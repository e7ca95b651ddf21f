package fetch

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

// pageSize bounds how many whole objects are in memory: dashboards are large.
const pageSize = 100

// Convert copies an object to another Go type, which need have only some of its fields.
func Convert[T any](o json.Marshaler) (*T, error) {
	var typed T
	text, err := o.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &typed)
	}
	return &typed, err
}

// Each visits the objects of a kind that Berth's own client does not know.
func Each[T any](ctx context.Context, kind dynamic.ResourceInterface, opts metav1.ListOptions, visit func(*T)) error {
	for opts.Limit = pageSize; ; {
		page, err := kind.List(ctx, opts)
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			o, err := Convert[T](&item)
			if err != nil {
				return err
			}
			visit(o)
		}
		if opts.Continue = page.GetContinue(); opts.Continue == "" {
			return nil
		}
	}
}
