package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Dir {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows keeps open files from being removed, and has other owners")
	}
	d, err := Open(path)
	must(t, err)
	return d
}

func TestRemoveLeavesWhatIsTheUsers(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Skip(err)
	}
	d := open(t, link)
	stays := map[string]bool{
		"minicp-notes.log": true, ".tmp-notes1": true, "etcd.before-restore.mine": true,
		"minicp-2026-01-02T03-04-05.678.log": false, ".tmp-up.json123": false, "etcd.before-restore.2": false,
	}
	for name := range stays {
		must(t, d.WriteFile(name, nil))
	}
	must(t, d.Remove())
	for name, want := range stays {
		if d.Has(name) != want {
			t.Errorf("%s stays: %t", name, !want)
		}
	}
}

func TestDirStaysHeldWithoutItsLockFile(t *testing.T) {
	d := open(t, t.TempDir())
	must(t, os.Remove(d.Path(lockFile)))
	if pid, held, err := Holder(d.path); pid != os.Getpid() || !held || err != nil {
		t.Errorf("Holder gives %d, %t, %v", pid, held, err)
	}
	_, err := Open(d.path)
	if _, inUse := errors.AsType[*InUseError](err); !inUse {
		t.Errorf("a second Open gives %v", err)
	}
	must(t, d.Close())
}

func TestRemovedDirLeavesItsSuccessorAlone(t *testing.T) {
	first := open(t, t.TempDir())
	must(t, os.RemoveAll(first.path))
	second := open(t, first.path)
	must(t, first.Remove())
	if !second.Has(pidFile) || !second.Has(formatFile) {
		t.Error("the first removed the second's files")
	}
	must(t, second.Close())
}

func TestReclaimLeavesADataDirOfATemporaryName(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	d := open(t, filepath.Join(os.TempDir(), temporaryPrefix+"mine"))
	must(t, d.lock.release())
	if removeAbandoned(); !d.Has(formatFile) {
		t.Error("it was removed")
	}
}

func TestRootKeepsTheOwnerOfAUsersDir(t *testing.T) {
	path := t.TempDir()
	if os.Chown(path, 4242, 4242) != nil {
		t.Skip("only root can give files away")
	}
	d := open(t, path)
	must(t, os.MkdirAll(d.Path("etcd", "member"), 0o700))
	must(t, d.WriteFile("up.json", nil))
	must(t, d.Close())
	must(t, Replace(d.Path("up.json"), nil))
	for _, name := range []string{"up.json", lockFile, "etcd/member"} {
		if uid, _, _ := otherOwner(d.Path(name)); uid != 4242 {
			t.Errorf("%s belongs to %d", name, uid)
		}
	}
}
