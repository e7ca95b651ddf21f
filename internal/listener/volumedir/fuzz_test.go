package volumedir

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzAdmit(f *testing.F) {
	f.Add("own/volumes/kubernetes.io~csi/pvc-1/mount")
	f.Add("../volumes/kubernetes.io~csi/../mount")
	w := Writer{Pods: f.TempDir()}
	f.Fuzz(func(t *testing.T, path string) {
		if w.admit(w.Pods+"/"+path) != nil {
			return
		}
		if steps := strings.Split(filepath.Clean(path), "/"); !filepath.IsLocal(path) || len(steps) != 5 || steps[2] != "kubernetes.io~csi" {
			t.Error("it is admitted")
		}
	})
}
