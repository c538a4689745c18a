package containers

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/minicp-dev/minicp/internal/hostrun"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/thread"
)

// replacement is a minicp run that waits for its container to start again.
type replacement struct {
	// replaces is the ID of the run that has to end first.
	replaces string
	session  *hostrun.Session
	ctx      context.Context
	cancel   context.CancelCauseFunc
}

var errProgramEnded = errors.New("the program has ended")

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
	if err := context.Cause(waiting.ctx); !errors.Is(err, errProgramEnded) {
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
		return nil, fmt.Errorf("another minicp run has replaced container %s of pod %s", name, key)
	}
	waiting.replaces, box.replacements[name] = c.status.ContainerID, waiting
	return box, nil
}

// process returns the function that connects a run to the host's program.
func (w *replacement) process(r *run) func(context.Context) {
	return func(ctx context.Context) {
		r.mu.Lock()
		r.hold()
		r.mu.Unlock()
		thread.From(ctx).End()
		defer w.cancel(errProgramEnded)
		defer context.AfterFunc(r.stopping, w.session.Terminate)()
		start := hostrun.Start{Namespace: r.pod.Namespace, Pod: r.pod.Name, Container: r.spec.Name, Env: r.env, Ports: r.servedPorts()}
		for _, port := range start.Ports {
			r.forward(port, w.session)
		}
		r.copyVolumes(w.session)
		w.session.Start(start)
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
