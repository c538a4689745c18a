// Package containers is the simulated container runtime. It has each container's environment and files, and runs scripts,
// programs, probes and hooks on them. It is not part of minicp's stable API.
//
// Nothing is built for a container until something runs in it. The kubelets ask for that with tasks, and clients with exec
// or a connection. A run is one start of a container, and ends when the pod's status no longer shows it as running.
package containers

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/component"
	"github.com/minicp-dev/minicp/internal/imported"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podnet"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/commands"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// Config connects a Runtime to its cluster.
type Config struct {
	Env       component.Env
	Behaviors cache.SharedIndexInformer
	Network   *podnet.Network
	Programs  *Programs
	// Token issues a token that is bound to a pod. An empty audience is the API server.
	Token func(pod *corev1.Pod, audience string, expires time.Time) (string, error)
}

// Kubelets are those whose containers a Runtime runs.
type Kubelets struct {
	// Sync queues a pod, because a process or a check has ended.
	Sync func(pod kube.Key)
	// Running reports whether a node's kubelet is one of them, and is not stopped.
	Running func(node string) bool
}

// Runtime holds what runs in a cluster's containers.
type Runtime struct {
	Config
	objects
	kubelets Kubelets
	rules    behavior.Rules
	files    vfs.Store
	throttle shell.Throttle
	ctx      context.Context
	stop     context.CancelFunc
	// goroutines counts those that Close waits for.
	goroutines activity.Counter

	mu        sync.Mutex
	sandboxes map[types.UID]*sandbox
	starts    map[types.UID][]start
	// services has each namespace's Services. A slice is replaced, never changed, and is dropped when it is out of date.
	services map[string][]*corev1.Service
	// shared has the volumes that outlive pods, by the UID of their PersistentVolume or Node.
	shared map[types.UID]*vfs.Volume
	// copiers has one for each minicp run.
	copiers sets.Set[*volumeCopier]
}

// sandbox is the state of a pod in which something has run.
type sandbox struct {
	volumes map[string]*vfs.Volume
	// own are the volumes that end with the pod.
	own          []*vfs.Volume
	runs         map[string]*run // by container ID
	replacements map[string]*replacement
}

// New returns a runtime in which nothing runs, and makes it answer for the network's pods.
func New(config Config) *Runtime {
	r := &Runtime{
		Config: config, objects: objectsOf(config.Env.Informers), files: vfs.Store{Now: config.Env.Clock.Now},
		kubelets:  Kubelets{Sync: func(kube.Key) {}, Running: func(string) bool { return false }},
		sandboxes: map[types.UID]*sandbox{}, starts: map[types.UID][]start{}, services: map[string][]*corev1.Service{}, shared: map[types.UID]*vfs.Volume{},
		copiers: sets.New[*volumeCopier](),
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.rules.Commands = commands.New(func(image string) bool { return config.Programs.find(image) != nil })
	config.Network.Answers = r.answers
	informer.CacheFor[*behavior.PodBehavior](config.Behaviors).OnChange(r.rules.Follow)
	r.pods.OnChange(r.podChanged)
	r.serviceCache.OnChange(func(old, current *corev1.Service) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.services, informer.Latest(old, current).Namespace)
	})
	freeWith(r, r.persistentVolumes)
	freeWith(r, r.nodes)
	wakeCopiersOn(r, r.configMaps)
	wakeCopiersOn(r, r.secrets)
	wakeCopiersOn(r, r.trustBundles)
	return r
}

// freeWith frees a shared volume when the object that it belongs to is deleted.
func freeWith[T kube.Pointer](r *Runtime, owners informer.Cache[T]) {
	var none T
	owners.OnChange(func(old, current T) {
		if current != none {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if volume := r.shared[old.GetUID()]; volume != nil {
			volume.Free()
			delete(r.shared, old.GetUID())
		}
	})
}

// Connect makes the runtime work for a fleet, and returns what that needs to know of commands. Call it before either is used.
func (r *Runtime) Connect(kubelets Kubelets) behavior.Commands {
	r.kubelets = kubelets
	return r.rules.Commands
}

// closeGrace is how long Close waits for a program that ignores its context.
const closeGrace = 5 * time.Second

// Close kills all that runs.
func (r *Runtime) Close() {
	r.mu.Lock()
	r.stop()
	for _, box := range r.sandboxes {
		for _, run := range box.runs {
			run.kill()
		}
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if r.goroutines.Wait(ctx) != nil {
		r.Env.Log.Info("A program has not returned after its context ended")
	}
}

func (r *Runtime) spawn(do func()) {
	r.goroutines.Begin()
	go func() {
		defer r.goroutines.End()
		do()
	}()
}

func (r *Runtime) podChanged(old, pod *corev1.Pod) {
	latest := informer.Latest(old, pod)
	if latest.Status.StartTime == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod == nil || podstate.Finished(pod) {
		delete(r.starts, latest.UID)
	} else if old != nil {
		r.recordStarts(pod)
	}
	if box := r.sandboxes[latest.UID]; box != nil {
		r.wakeCopiers(latest.Namespace)
		if box.reap(pod); pod == nil {
			delete(r.sandboxes, latest.UID)
		} else if old != nil && podstate.Ready(old) != podstate.Ready(pod) {
			r.Network.OnChange()
		}
	}
}

// reap kills the runs that the status does not show as running, and forgets those whose log nobody can ask for.
func (box *sandbox) reap(pod *corev1.Pod) {
	running, logged := sets.New[string](), sets.New[string]()
	if pod != nil {
		life.VisitContainers(pod, func(_ *corev1.Container, _ behavior.Role, status *corev1.ContainerStatus) {
			if status == nil {
				return
			} else if logged.Insert(status.ContainerID); status.State.Running != nil && !podstate.Finished(pod) {
				running.Insert(status.ContainerID)
			}
			if last := status.LastTerminationState.Terminated; last != nil {
				logged.Insert(last.ContainerID)
			}
		})
	}
	for id, run := range box.runs {
		if !running.Has(id) {
			run.kill()
		}
		if !logged.Has(id) {
			delete(box.runs, id)
		}
	}
	if pod == nil || podstate.Finished(pod) {
		for _, volume := range box.own {
			volume.Free()
		}
		for _, waiting := range box.replacements {
			waiting.cancel(errors.New("the pod has ended"))
		}
	}
}

func (r *Runtime) sandboxOf(pod *corev1.Pod) *sandbox {
	if r.sandboxes[pod.UID] == nil {
		r.sandboxes[pod.UID] = &sandbox{volumes: map[string]*vfs.Volume{}, runs: map[string]*run{}, replacements: map[string]*replacement{}}
	}
	return r.sandboxes[pod.UID]
}

// container is one container of a pod. status is nil until the kubelet has written one.
type container struct {
	pod    *corev1.Pod
	spec   *corev1.Container
	role   behavior.Role
	status *corev1.ContainerStatus
}

func containersOf(pod *corev1.Pod) (all []container) {
	life.VisitContainers(pod, func(spec *corev1.Container, role behavior.Role, status *corev1.ContainerStatus) {
		all = append(all, container{pod, spec, role, status})
	})
	return all
}

func findContainer(pod *corev1.Pod, name string) (container, error) {
	for _, c := range containersOf(pod) {
		if c.spec.Name == name {
			return c, nil
		}
	}
	return container{}, fmt.Errorf("container %s is not valid for pod %s", name, pod.Name)
}

func (c container) running() bool {
	return c.status != nil && c.status.State.Running != nil && !podstate.Finished(c.pod)
}

// scriptOf is empty for a pod that stays as it was imported, so that a request for its log starts nothing in it.
func (r *Runtime) scriptOf(c container) behavior.Script {
	if imported.Frozen(c.pod) && c.pod.DeletionTimestamp == nil {
		return behavior.Script{}
	}
	return r.rules.Script(c.pod, c.spec, c.role)
}

// ensure returns the present run of a container, and starts its process if it should have one.
func (r *Runtime) ensure(key kube.Key, name string) (*run, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The pod is read under the lock, so that podChanged sees, and can reap, a run of an older status.
	pod := r.pods.Get(key.Namespace, key.Name)
	if pod == nil || r.ctx.Err() != nil {
		return nil, fmt.Errorf("pod %s is gone", key)
	}
	c, err := findContainer(pod, name)
	switch {
	case err != nil:
		return nil, err
	case !c.running():
		return nil, fmt.Errorf("container not found (%q)", name)
	case !r.kubelets.Running(pod.Spec.NodeName):
		return nil, fmt.Errorf("node %s has no running kubelet in this process", pod.Spec.NodeName)
	}
	box := r.sandboxOf(pod)
	current := box.runs[c.status.ContainerID]
	if current == nil {
		current = r.newRun(box, c)
		box.runs[c.status.ContainerID] = current
	}
	if !current.state.Started {
		current.start(box, c)
	}
	return current, nil
}

// Process implements life.Runtime.
func (r *Runtime) Process(pod *corev1.Pod, name, id string) (state life.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	box := r.sandboxes[pod.UID]
	if box == nil {
		return state
	}
	if run := box.runs[id]; run != nil {
		state = run.state
	}
	if waiting := box.replacements[name]; waiting != nil {
		state.Superseded, state.OnHost = id == waiting.replaces, id != waiting.replaces
	}
	return state
}

// Do carries out a kubelet's task, unless its run is over.
func (r *Runtime) Do(pod kube.Key, task life.Task) {
	switch run, err := r.ensure(pod, task.Container); {
	case err != nil || run.status.ContainerID != task.ID:
	case task.Check != 0:
		run.startCheck(task)
	case task.Terminate:
		run.terminate()
	}
}
