package takeover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	streams "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"berthlb.io/berth/internal/cli/migration"
)

// The files of a backup. The way back needs only the first.
const (
	metalLBFile       = "metallb.yaml"
	configurationFile = "configuration.yaml"
	servicesFile      = "services.yaml"
	// ValuesFile has the chart's values that match MetalLB's settings.
	ValuesFile = "values.yaml"
)

// backup is the objects of MetalLB's that a takeover changes or deletes, as they were.
type backup []*unstructured.Unstructured

func (b backup) of(kind ref) backup {
	return slices.DeleteFunc(slices.Clone(b), func(o *unstructured.Unstructured) bool { return o.GetKind() != kind.Kind })
}

func (b backup) named(names ...string) backup {
	return slices.DeleteFunc(slices.Clone(b), func(o *unstructured.Unstructured) bool { return !slices.Contains(names, o.GetName()) })
}

func (t *Takeover) releaseSelector() string { return "owner=helm,name=" + t.Release }

func (t *Takeover) metalLBDefinitions(ctx context.Context) (backup, error) {
	all, err := t.list(ctx, definitions, "")
	return slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool {
		_, group, _ := strings.Cut(o.GetName(), ".")
		return group != migration.Group
	}), err
}

// collect reads what each file is to hold.
func (t *Takeover) collect(ctx context.Context) (files map[string]backup, err error) {
	all := func(r ref, selector string) backup {
		found, failure := t.list(ctx, r, selector)
		err = errors.Join(err, failure)
		return found
	}
	own, err := t.metalLBDefinitions(ctx)
	own = slices.Concat(own, all(webhooks, "").named(migration.Webhook),
		all(deployments.in(t.Namespace), "").named(t.Controller), all(daemonSets.in(t.Namespace), "").named(t.Speaker, t.FRRK8s))
	if t.Release != "" {
		own = append(own, all(secrets.in(t.Namespace), t.releaseSelector())...)
	}
	files = map[string]backup{metalLBFile: own, configurationFile: all(configMaps.in(t.Namespace), "").named(t.Values.LegacyConfigMap)}
	for _, kind := range configuration {
		files[configurationFile] = append(files[configurationFile], all(kind.in(t.Namespace), "")...)
	}
	files[servicesFile] = slices.DeleteFunc(all(services, ""), func(o *unstructured.Unstructured) bool {
		kind, _, _ := unstructured.NestedString(o.Object, "spec", "type")
		return kind != "LoadBalancer"
	})
	return files, err
}

// writeBackup makes a folder that only its owner may read, since Helm's records and BGPPeers can hold passwords.
func (t *Takeover) writeBackup(ctx context.Context) error {
	files, err := t.collect(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(t.Backup, 0o700); err != nil {
		return err
	}
	texts := map[string][]byte{}
	if texts[ValuesFile], err = yaml.Marshal(t.Values); err != nil {
		return err
	}
	for name, objects := range files {
		texts[name] = nil
		for _, o := range objects {
			text, err := yaml.Marshal(o)
			if err != nil {
				return err
			}
			texts[name] = append(append(texts[name], "---\n"...), text...)
		}
	}
	for name, text := range texts {
		if err := writeDurably(filepath.Join(t.Backup, name), text); err != nil {
			return err
		}
	}
	return nil
}

func writeDurably(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// decode has no limit on size, unlike a manifest's reader: the way back must read whatever the cluster has held.
func decode(r io.Reader) (objects backup, err error) {
	// Without a newline, the library drops a last line that ends exactly where its buffer does.
	for decoder := streams.NewYAMLToJSONDecoder(io.MultiReader(r, strings.NewReader("\n"))); ; {
		var o *unstructured.Unstructured
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		} else if o != nil {
			objects = append(objects, o)
		}
	}
}

// readBackup refuses one of another cluster, before anything is changed.
func (t *Takeover) readBackup(ctx context.Context) error {
	path := filepath.Join(t.Backup, metalLBFile)
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		t.backup, err = decode(file)
	}
	if err != nil {
		return fmt.Errorf("reading the backup, whose folder you can name with --backup: %w", err)
	}
	for _, r := range t.metalLBWorkloads() {
		live, err := get[unstructured.Unstructured](ctx, t.Client, r)
		if saved := t.backup.of(r).named(r.Name); len(saved) == 0 || err == nil && live.GetUID() != saved[0].GetUID() {
			return fmt.Errorf("%s does not hold this cluster's %s", path, r)
		} else if unlessGone(err) != nil {
			return err
		}
	}
	return nil
}

// restore puts objects back with their field managers. Otherwise the fields would be this program's,
// and Helm's next upgrade would end in a conflict.
func (t *Takeover) restore(ctx context.Context, objects backup) error {
	for _, saved := range objects {
		r, o := refOf(saved), saved.DeepCopy()
		o.SetUID("")
		o.SetResourceVersion("")
		if live, err := get[unstructured.Unstructured](ctx, t.Client, r); err == nil {
			o.SetResourceVersion(live.GetResourceVersion())
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		if _, err := put(ctx, t.Client, o); err != nil {
			return err
		}
		if err := t.patch(ctx, r, `{"metadata": {"managedFields": %s}}`, asJSON(saved.GetManagedFields())); err != nil {
			return err
		}
	}
	return nil
}
