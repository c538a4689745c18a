// Package standins implements the images that Kubernetes' end-to-end specs run. Each is an ordinary program on minicp's public
// API, written from the image's manual and from the output that the specs match on.
package standins

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane"
	"github.com/minicp-dev/minicp/kubeletsim/program"
)

// Programs returns a program for each image.
func Programs() []controlplane.Program {
	const images = "registry.k8s.io/e2e-test-images/"
	return []controlplane.Program{
		{Image: images + "agnhost", Run: agnhost},
		{Image: images + "nautilus", Run: pictureServer("nautilus.jpg")},
		{Image: images + "kitten", Run: pictureServer("kitten.jpg")},
		{Image: images + "nginx", Run: withEntrypoint(nginx)},
		{Image: images + "nonewprivs", Run: withEntrypoint(noNewPrivs)},
		{Image: "registry.k8s.io/pause", Run: pauseImage},
	}
}

// withEntrypoint runs the container's command in place of the entrypoint, if it has one.
func withEntrypoint(entrypoint program.Func) program.Func {
	return func(ctx context.Context, c *program.Container) error {
		if len(c.Command) == 0 {
			return entrypoint(ctx, c)
		}
		process := c.Process
		process.Args = slices.Concat(c.Command, c.Args)
		return c.Exec(ctx, process)
	}
}

func pauseImage(ctx context.Context, c *program.Container) error {
	c.HandleExec("pause", func(ctx context.Context, _ *program.Process) error { return untilStopped(ctx) })
	return withEntrypoint(func(ctx context.Context, _ *program.Container) error { return untilStopped(ctx) })(ctx, c)
}

func untilStopped(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// unpack writes a file of the image. A container that may not write there goes without it.
func unpack(c *program.Container, name, content string) {
	if _, err := c.FS().Stat(name); err != nil {
		_ = c.FS().MkdirAll(path.Dir(name), 0o755)
		_ = c.FS().WriteFile(name, []byte(content), 0o644)
	}
}

// pictureServer is the web server of an image that names its picture in /data.json.
func pictureServer(picture string) program.Func {
	return withEntrypoint(func(ctx context.Context, c *program.Container) error {
		unpack(c, "/data.json", fmt.Sprintf("{\"image\": %q}\n", picture))
		return c.Serve(ctx, ":80", fileServer(c, "/"))
	})
}

func nginx(ctx context.Context, c *program.Container) error {
	const documents = "/usr/share/nginx/html"
	unpack(c, documents+"/index.html", "<h1>A stand-in for nginx</h1>\n")
	return c.Serve(ctx, ":80", fileServer(c, documents))
}

func fileServer(c *program.Container, dir string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Join(dir, path.Clean("/"+r.URL.Path))
		entries, err := c.FS().ReadDir(name)
		if err == nil {
			name = path.Join(name, "index.html")
		}
		if data, missing := c.FS().ReadFile(name); missing == nil {
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
		} else if err != nil {
			http.NotFound(w, r)
		} else {
			w.Header().Set("Content-Type", "text/plain")
			for _, entry := range entries {
				printf(w, "%s\n", entry.Name())
			}
		}
	})
}

// noNewPrivs is a program with the setuid bit, which belongs to root. The bit has no effect without privilege escalation.
func noNewPrivs(ctx context.Context, c *program.Container) error {
	i := slices.IndexFunc(c.Pod.Spec.Containers, func(spec corev1.Container) bool { return spec.Name == c.Name })
	var user strings.Builder
	if i < 0 || ptr.Deref(ptr.Deref(c.Pod.Spec.Containers[i].SecurityContext, corev1.SecurityContext{}).AllowPrivilegeEscalation, true) {
		user.WriteString("0\n")
	} else if err := c.Exec(ctx, program.Process{Args: []string{"id", "-u"}, Stdout: &user}); err != nil {
		return err
	}
	printf(c.Stdout, "Effective uid: %s", user.String())
	return nil
}

// printf writes to a log or a client, whose end is not the program's concern.
func printf(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(data)
}
