package containers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/hostrun"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// refreshEvery is how often the projected volumes of a container on the host are compared with their copies.
const refreshEvery = 500 * time.Millisecond

// replacement is a minicp run that waits for its container to start again.
type replacement struct {
	// replaces is the ID of the run that has to end first.
	replaces string
	session  *hostrun.Session
	ctx      context.Context
	cancel   context.CancelCauseFunc
}

var errPlayed = errors.New("the program has ended")

// RunOnHost starts a container again, with the session's program in its place. It returns when that has ended.
func (r *Runtime) RunOnHost(ctx context.Context, key kube.Key, name string, session *hostrun.Session) error {
	waiting := &replacement{session: session}
	waiting.ctx, waiting.cancel = context.WithCancelCause(ctx)
	defer waiting.cancel(nil)
	box, err := r.enqueue(key, name, waiting)
	if err != nil {
		return err
	}
	r.kubelets.Sync(key)
	<-waiting.ctx.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	if box.replacements[name] == waiting {
		delete(box.replacements, name)
	}
	if err := context.Cause(waiting.ctx); !errors.Is(err, errPlayed) {
		return err
	}
	return nil
}

func (r *Runtime) enqueue(key kube.Key, name string, waiting *replacement) (*sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := r.pods.Get(key.Namespace, key.Name)
	if pod == nil {
		return nil, fmt.Errorf("there is no pod %s", key)
	}
	c, err := findContainer(pod, name)
	switch {
	case err != nil:
		return nil, err
	case podstate.Finished(pod) || pod.DeletionTimestamp != nil:
		return nil, fmt.Errorf("pod %s has ended, so none of its containers can start again", key)
	case c.status == nil || c.status.ContainerID == "":
		return nil, fmt.Errorf("container %s of pod %s has not started yet: minicp explain pod/%s says why", name, key, pod.Name)
	case c.role == behavior.Ephemeral || c.role == behavior.Init && !c.running() && c.status.Ready:
		return nil, fmt.Errorf("container %s of pod %s cannot start again", name, key)
	case !r.kubelets.Running(pod.Spec.NodeName):
		return nil, fmt.Errorf("node %s has no running kubelet in this process", pod.Spec.NodeName)
	}
	box := r.sandboxOf(pod)
	if current := box.runs[c.status.ContainerID]; box.replacements[name] != nil || current != nil && current.state.OnHost && current.ctx.Err() == nil {
		return nil, fmt.Errorf("another minicp run plays container %s of pod %s", name, key)
	}
	waiting.replaces, box.replacements[name] = c.status.ContainerID, waiting
	return box, nil
}

// claim returns the process of the run that the host's program plays.
func (w *replacement) claim(r *run) func(context.Context) {
	return func(ctx context.Context) {
		r.mu.Lock()
		r.hold()
		r.mu.Unlock()
		thread.From(ctx).End()
		defer w.cancel(errPlayed)
		defer context.AfterFunc(r.stopping, w.session.Terminate)()
		start := hostrun.Start{Namespace: r.pod.Namespace, Pod: r.pod.Name, Container: r.spec.Name, Env: r.env, Ports: r.servedPorts()}
		for _, port := range start.Ports {
			r.forward(port, w.session)
		}
		copier := volumeCopier{run: r, session: w.session, token: token{lifetime: time.Hour}, sent: map[string][]hostrun.File{}}
		copier.send(true)
		w.session.Start(start)
		r.spawn(copier.keepUp)
		survive := context.AfterFunc(r.ctx, func() { w.cancel(errors.New("its container has been killed")) })
		code := w.session.Wait(r.log.writer(false), r.log.writer(true))
		survive()
		r.end(life.Process{ExitCode: int32(code)})
	}
}

// servedPorts are the container's TCP ports, and those that Services send to its pod and no other container declares.
func (r *run) servedPorts() []int32 {
	ports := sets.New[int32]()
	for _, service := range r.serviceCache.InNamespace(r.pod.Namespace) {
		for _, port := range service.Spec.Ports {
			if port.Protocol == corev1.ProtocolTCP && len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(r.pod.Labels)) {
				ports.Insert(podstate.TargetPort(r.pod, port))
			}
		}
	}
	for _, c := range containersOf(r.pod) {
		for _, port := range c.spec.Ports {
			if ports.Delete(port.ContainerPort); c.spec.Name == r.spec.Name && port.Protocol == corev1.ProtocolTCP {
				ports.Insert(port.ContainerPort)
			}
		}
	}
	return sets.List(ports.Delete(0))
}

func (r *run) forward(port int32, session *hostrun.Session) {
	listener, err := r.listenWith(r.host.ListenForOutside, "tcp", ":"+strconv.Itoa(int(port)))
	if err != nil {
		r.note(err.Error())
		return
	}
	r.spawn(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.spawn(func() {
				defer conn.Close()
				session.Forward(port, conn)
			})
		}
	})
}

// volumeCopier sends a container's volumes, and a token for its kubeconfig, to the host.
type volumeCopier struct {
	*run
	session   *hostrun.Session
	token     token
	sentToken string
	sent      map[string][]hostrun.File // by mount path
}

func (c *volumeCopier) keepUp() {
	for {
		select {
		case <-time.After(refreshEvery):
			c.send(false)
		case <-c.run.ctx.Done():
			return
		}
	}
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
