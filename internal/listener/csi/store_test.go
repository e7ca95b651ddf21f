package csi

import (
	"os"
	"testing"

	"github.com/go-kit/log"

	"berthlb.io/berth/internal/listener/volumedir"
)

// present has every volume.
type present struct{ volumedir.Dirs }

func (present) Inspect(string) (volumedir.State, error) { return volumedir.Written, nil }

func FuzzStore(f *testing.F) {
	f.Add(`{"target": "/a", "id": "pvc-1", "namespace": "shop", "name": "pod-1", "shown": [{"address": "192.0.2.1", "addressType": "IP", "ports": {"a": 1}}]}`)
	f.Add(`{"target": "/b"}`)
	f.Add("null")
	f.Fuzz(func(t *testing.T, text string) {
		s := volumeStore(t.TempDir())
		if err := os.WriteFile(s.file("/a"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		// A spoilt record neither stops the driver, nor outlasts the removal of its volume.
		volumes, err := s.load(present{}, log.NewNopLogger())
		for target := range volumes {
			if err == nil {
				err = s.remove(target)
			}
		}
		if left, _ := os.ReadDir(string(s)); err != nil || len(left) > 0 {
			t.Errorf("%d files are left: %v", len(left), err)
		}
	})
}
