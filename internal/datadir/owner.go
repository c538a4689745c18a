package datadir

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// returnToOwner changes the owner of the files that root wrote in a user's data dir back to that user, who could not
// read them otherwise.
func (d *Dir) returnToOwner() error {
	uid, gid, other := otherOwner(d.path)
	if !other {
		return nil
	}
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return err
	}
	return errors.Join(fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if top, _, _ := strings.Cut(name, "/"); err == nil && owned(top) {
			// Some file systems do not support ownership.
			_ = root.Lchown(name, uid, gid)
		}
		return nil
	}), root.Close())
}
