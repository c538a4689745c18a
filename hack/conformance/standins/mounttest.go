package standins

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// mountTest reports on files, and makes some.
func mountTest(c call) func(context.Context) error {
	type step struct {
		path *string
		do   func(ctx context.Context, path string) error
	}
	var steps []step
	on := func(flag string, do func(context.Context, string) error) {
		steps = append(steps, step{c.flags.String(flag, "", ""), do})
	}
	onStat := func(flag string, describe func(path string, info fs.FileInfo)) {
		on(flag, func(_ context.Context, path string) error {
			info, err := c.FS().Stat(path)
			if err == nil {
				describe(path, info)
			}
			return err
		})
	}
	retryFor, stopAtExpected := c.flags.Int("retry-time", 180, ""), c.flags.Bool("break-on-expected-content", true, "")

	on("fs-type", c.printMountType)
	for _, mode := range []fs.FileMode{0o644, 0o666, 0o660, 0o777} {
		on(fmt.Sprintf("new-file-%04o", mode), func(ctx context.Context, path string) error {
			if err := c.FS().WriteFile(path, []byte(newFileContent), mode); err != nil {
				return err
			}
			return c.printContent(ctx, path)
		})
	}
	onStat("file-mode", func(path string, info fs.FileInfo) { printf(c.Stdout, "mode of file %q: %v\n", path, info.Mode()) })
	onStat("file-perm", func(path string, info fs.FileInfo) {
		printf(c.Stdout, "perms of file %q: %v\n", path, info.Mode().Perm())
	})
	onStat("file-owner", func(path string, info fs.FileInfo) {
		owner := info.Sys().(program.Owner)
		printf(c.Stdout, "owner UID of %q: %d\nowner GID of %[1]q: %[3]d\n", path, owner.UID, owner.GID)
	})
	on("file-content", c.printContent)
	on("file-content-in-loop", func(ctx context.Context, path string) error {
		for until := c.Now().Add(time.Duration(*retryFor) * time.Second); c.Now().Before(until); {
			if data, err := c.FS().ReadFile(path); err != nil {
				printf(c.Stdout, "Error reading file %s: %v, retrying\n", path, err)
			} else if printf(c.Stdout, contentLine, path, data); *stopAtExpected && string(data) == newFileContent {
				break
			}
			if err := c.Sleep(ctx, 2*time.Second); err != nil {
				return err
			}
		}
		return nil
	})
	return func(ctx context.Context) (err error) {
		for _, s := range steps {
			if *s.path != "" {
				err = errors.Join(err, s.do(ctx, *s.path))
			}
		}
		return err
	}
}

const newFileContent, contentLine = "mount-tester new file\n", "content of file %q: %s\n"

func (c call) printContent(_ context.Context, path string) error {
	data, err := c.FS().ReadFile(path)
	if err == nil {
		printf(c.Stdout, contentLine, path, data)
	}
	return err
}

func (c call) printMountType(ctx context.Context, path string) error {
	printf(c.Stdout, "mount type of %q: ", path)
	return c.Exec(ctx, program.Process{Args: []string{"stat", "-f", "-c", "%T", path}, Stdout: c.Stdout, Stderr: c.Stderr})
}
