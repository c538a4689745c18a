package datadir

// otherOwner always returns false on Windows, where a new file inherits its directory's permissions.
func otherOwner(string) (uid, gid int, other bool) { return 0, 0, false }
