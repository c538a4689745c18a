package containers

import (
	"io/fs"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/hostrun"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// tokenCheckEvery is how often a container on the host has its tokens checked, on the cluster's clock. The shortest token
// is renewed two minutes before it expires.
const tokenCheckEvery = time.Minute

// volumeCopier sends a container's volumes, and a token for its kubeconfig, to the host.
type volumeCopier struct {
	*run
	session   *hostrun.Session
	token     token
	sentToken string
	sent      map[string][]hostrun.File // by mount path
	// stale has room for one signal, so changes that come during a send cause one more.
	stale chan struct{}
}

// copyVolumes sends the volumes, and then sends their changes in the background until the run ends.
func (r *run) copyVolumes(session *hostrun.Session) {
	c := &volumeCopier{run: r, session: session, token: token{lifetime: time.Hour}, sent: map[string][]hostrun.File{}, stale: make(chan struct{}, 1)}
	r.mu.Lock()
	r.copiers.Insert(c)
	r.mu.Unlock()
	c.send(true)
	r.spawn(c.follow)
}

func (c *volumeCopier) follow() {
	timer := c.Env.Clock.NewTimer(clock.Heartbeat, c.wake)
	defer timer.Stop()
	for {
		// The timer is set first, so that an advance of the clock during the send makes it fire.
		timer.Set(c.Env.Clock.Now().Add(tokenCheckEvery))
		c.send(false)
		select {
		case <-c.stale:
		case <-c.run.ctx.Done():
			c.mu.Lock()
			defer c.mu.Unlock()
			c.copiers.Delete(c)
			return
		}
	}
}

func (c *volumeCopier) wake() {
	select {
	case c.stale <- struct{}{}:
	default:
	}
}

// wakeCopiers wakes those of a namespace, or all for the empty one. The lock is held.
func (r *Runtime) wakeCopiers(namespace string) {
	for c := range r.copiers {
		if namespace == "" || namespace == c.pod.Namespace {
			c.wake()
		}
	}
}

// wakeCopiersOn follows a kind that projected volumes are made from.
func wakeCopiersOn[T kube.Pointer](r *Runtime, sources informer.Cache[T]) {
	sources.OnChange(func(old, current T) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.wakeCopiers(informer.Latest(old, current).GetNamespace())
	})
}

// send sends what has changed. A volume that the program may write to is sent only at first.
func (c *volumeCopier) send(first bool) {
	if token := c.token.current(c.Runtime, c.pod); token != c.sentToken {
		c.sentToken = token
		c.session.SetToken(token)
	}
	for _, mount := range c.spec.VolumeMounts {
		if !first && projectionOf(volumeNamed(c.pod, mount.Name)) == nil {
			continue
		}
		at := path.Join("/", mount.MountPath)
		if files := c.filesIn(at, 0); c.run.ctx.Err() == nil && !reflect.DeepEqual(files, c.sent[at]) {
			c.sent[at] = files
			c.session.SetVolume(hostrun.Volume{Path: at, Files: files})
		}
	}
}

// filesIn follows links, and leaves out a projected volume's hidden directories and what cannot be read.
func (c *volumeCopier) filesIn(name string, depth int) (files []hostrun.File) {
	const maxDepth = 16
	root := c.system.FS
	root.User = vfs.Owner{}
	info, err := root.Stat(name)
	if err != nil || depth > maxDepth || strings.HasPrefix(path.Base(name), "..") {
		return nil
	} else if !info.IsDir() {
		data, _ := root.ReadFile(name)
		return []hostrun.File{{Path: name, Mode: info.Mode().Perm(), Data: data}}
	} else if link, _ := root.Lstat(name); depth > 1 && !link.IsDir() {
		// Such a link may lead in a circle.
		return nil
	}
	files = append(files, hostrun.File{Path: name, Mode: fs.ModeDir})
	entries, _ := root.ReadDir(name)
	for _, entry := range entries {
		files = append(files, c.filesIn(path.Join(name, entry.Name()), depth+1)...)
	}
	return files
}
