package csi

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-kit/log"
	"github.com/go-kit/log/level"

	"berthlb.io/berth/internal/listener/volumedir"
)

// volumeStore is a directory with a JSON file for each published volume. It is needed because the
// kubelet does not publish again when only the driver restarts. Fields are only ever added to the files.
type volumeStore string

func (s volumeStore) file(target string) string {
	return filepath.Join(string(s), fmt.Sprintf("%x.json", sha256.Sum256([]byte(target))))
}

// load drops the records that cannot be read, and those whose volume is gone.
func (s volumeStore) load(dirs volumedir.Dirs, logger log.Logger) (map[string]*volume, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(s))
	volumes := map[string]*volume{}
	for _, e := range entries {
		file := filepath.Join(string(s), e.Name())
		v, unusable := s.read(file, dirs)
		if unusable == nil {
			volumes[v.Target] = v
			continue
		}
		level.Warn(logger).Log("msg", "dropping the record of a volume", "file", file, "err", unusable)
		err = errors.Join(err, os.Remove(file))
	}
	return volumes, err
}

func (s volumeStore) read(file string, dirs volumedir.Dirs) (v *volume, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	v = &volume{}
	if err := json.Unmarshal(text, v); err != nil {
		return nil, err
	}
	// What a crash has left half done would otherwise replace the record, and never be removed.
	if file != s.file(v.Target) {
		return nil, errors.New("the file is not named after its volume")
	}
	if state, _ := dirs.Inspect(v.Target); state == volumedir.Absent { // An error does not show that the volume is gone.
		return nil, fmt.Errorf("%s is gone", v.Target)
	}
	return v, nil
}

func (s volumeStore) put(v *volume) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	// A power loss may leave the file empty, but the kubelet then publishes again.
	file := s.file(v.Target)
	if err := os.WriteFile(file+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

func (s volumeStore) remove(target string) error {
	if err := os.Remove(s.file(target)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
