package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	lockTimeout = 10 * time.Second
	// lockMark is what minicp writes in a lock file, with its process and host. kubectl writes nothing.
	lockMark = "minicp %d on %s\n"
)

var errKubeconfigLocked = errors.New("another program has locked the kubeconfig")

// lockKubeconfig locks a kubeconfig against kubectl and other clusters, with the lock file that kubectl uses. link is
// empty, or another path to the same file.
func lockKubeconfig(ctx context.Context, file, link string) (unlock func(), err error) {
	var held []string
	unlock = func() {
		for _, path := range held {
			_ = os.Remove(path)
		}
	}
	for _, path := range []string{file, link} {
		lock := path + ".lock"
		if path == "" || len(held) > 0 && sameFile(held[0], lock) {
			continue
		}
		if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, lockTimeout, true, func(context.Context) (bool, error) {
			err := createLock(lock)
			if err == nil {
				held = append(held, lock)
			}
			// Go on without a lock if none can be created, as in a read-only directory. Nobody else can hold one there
			// either.
			return !errors.Is(err, fs.ErrExist), nil
		}); err != nil {
			unlock()
			return nil, fmt.Errorf("%w with %s: try again, or remove that file if the program has ended", errKubeconfigLocked, lock)
		}
	}
	return unlock, nil
}

// createLock creates a lock file. It removes an existing one only if a killed minicp left it.
func createLock(path string) error {
	host, _ := os.Hostname()
	if text, err := os.ReadFile(path); err == nil {
		var (
			pid   int
			where string
		)
		if _, err := fmt.Sscanf(string(text), lockMark, &pid, &where); err == nil && where == host && hasEnded(pid) {
			// Read it again: since the first read, its holder may have released it and another process may have taken
			// it.
			if again, _ := os.ReadFile(path); bytes.Equal(again, text) {
				_ = os.Remove(path)
			}
		}
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	// Ignore the error: the file works as a lock even without the mark.
	_, _ = fmt.Fprintf(file, lockMark, os.Getpid(), host)
	_ = file.Close()
	return nil
}

func hasEnded(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return true
	}
	defer func() { _ = process.Release() }()
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
