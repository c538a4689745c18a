package hostprocess

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/minicp-dev/minicp/internal/hostrun"
)

func TestVolumesStayInThePrivateDirectory(t *testing.T) {
	outside := t.TempDir()
	r, err := newRoot()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.remove() }()
	if err := os.Symlink(outside, filepath.Join(r.files(), "link")); err != nil {
		t.Skip(err)
	}
	if err := r.setVolume(hostrun.Volume{Path: "/link", Files: []hostrun.File{{Path: "/link/a", Mode: 0o644}}}); err == nil {
		t.Error("a file was written through a link that leads out")
	}
	for _, names := range [][]string{{"/v/old", "/../../v/kept"}, {"/v/new", "/../../v/kept"}} {
		if err := r.setVolume(hostrun.Volume{Path: "/v", Files: []hostrun.File{{Path: names[0], Mode: 0o400}, {Path: names[1], Mode: 0o400}}}); err != nil {
			t.Fatal(err)
		}
	}
	leaked, _ := os.ReadDir(outside)
	if inside, _ := fs.Glob(r.container.FS(), "v/*"); len(leaked) > 0 || !slices.Equal(inside, []string{"v/kept", "v/new"}) {
		t.Errorf("the volume has %v, and %v leaked", inside, leaked)
	}
}
