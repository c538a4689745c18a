package containers

import (
	"cmp"
	"maps"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/kubeletsim/behavior"
	"github.com/minicp-dev/minicp/kubeletsim/internal/life"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// objects are the caches that a container's environment and files come from.
type objects struct {
	pods              informer.Cache[*corev1.Pod]
	nodes             informer.Cache[*corev1.Node]
	serviceCache      informer.Cache[*corev1.Service]
	configMaps        informer.Cache[*corev1.ConfigMap]
	secrets           informer.Cache[*corev1.Secret]
	claims            informer.Cache[*corev1.PersistentVolumeClaim]
	persistentVolumes informer.Cache[*corev1.PersistentVolume]
	trustBundles      informer.Cache[*certificatesv1.ClusterTrustBundle]
}

func objectsOf(factory informers.SharedInformerFactory) objects {
	core := factory.Core().V1()
	return objects{
		informer.CacheOf[*corev1.Pod](core.Pods()), informer.CacheOf[*corev1.Node](core.Nodes()), informer.CacheOf[*corev1.Service](core.Services()),
		informer.CacheOf[*corev1.ConfigMap](core.ConfigMaps()), informer.CacheOf[*corev1.Secret](core.Secrets()),
		informer.CacheOf[*corev1.PersistentVolumeClaim](core.PersistentVolumeClaims()), informer.CacheOf[*corev1.PersistentVolume](core.PersistentVolumes()),
		informer.CacheOf[*certificatesv1.ClusterTrustBundle](factory.Certificates().V1().ClusterTrustBundles()),
	}
}

// ConfigMap implements podconfig.Getter.
func (o *objects) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return o.configMaps.Get(namespace, name)
}

// Secret implements podconfig.Getter.
func (o *objects) Secret(namespace, name string) *corev1.Secret {
	return o.secrets.Get(namespace, name)
}

// start is what a container saw when it started. It only points to objects that the caches had, so it costs a few words.
type start struct {
	container, id string
	services      []*corev1.Service
	// pinned is nil if nothing else that it uses can change.
	pinned *pinned
}

// pinned is a pod, and the ConfigMaps and Secrets that a container's variables and subpaths refer to.
type pinned struct {
	pod     *corev1.Pod
	objects []kube.Object
}

func find[T kube.Pointer](p *pinned, name string) (none T) {
	for _, obj := range p.objects {
		if typed, ok := obj.(T); ok && typed != none && typed.GetName() == name {
			return typed
		}
	}
	return none
}

func (p *pinned) ConfigMap(_, name string) *corev1.ConfigMap { return find[*corev1.ConfigMap](p, name) }

func (p *pinned) Secret(_, name string) *corev1.Secret { return find[*corev1.Secret](p, name) }

func (r *Runtime) recordStarts(pod *corev1.Pod) {
	life.VisitContainers(pod, func(spec *corev1.Container, _ behavior.Role, status *corev1.ContainerStatus) {
		known := r.starts[pod.UID]
		if status != nil && status.State.Running != nil && !slices.ContainsFunc(known, func(s start) bool { return s.id == status.ContainerID }) {
			known = slices.DeleteFunc(known, func(s start) bool { return s.container == spec.Name })
			r.starts[pod.UID] = append(known, r.capture(pod, spec, status.ContainerID))
		}
	})
}

func (r *Runtime) capture(pod *corev1.Pod, spec *corev1.Container, id string) start {
	if _, current := r.services[pod.Namespace]; !current {
		r.services[pod.Namespace] = r.serviceCache.InNamespace(pod.Namespace)
	}
	s := start{container: spec.Name, id: id, services: r.services[pod.Namespace]}
	pin := func(configMap, secret string) {
		if s.pinned == nil {
			s.pinned = &pinned{pod: pod}
		}
		if configMap != "" {
			s.pinned.objects = append(s.pinned.objects, r.ConfigMap(pod.Namespace, configMap))
		} else if secret != "" {
			s.pinned.objects = append(s.pinned.objects, r.Secret(pod.Namespace, secret))
		}
	}
	for _, from := range spec.EnvFrom {
		pin(ptr.Deref(from.ConfigMapRef, corev1.ConfigMapEnvSource{}).Name, ptr.Deref(from.SecretRef, corev1.SecretEnvSource{}).Name)
	}
	for i := range spec.Env {
		if from := spec.Env[i].ValueFrom; from != nil {
			pin(ptr.Deref(from.ConfigMapKeyRef, corev1.ConfigMapKeySelector{}).Name, ptr.Deref(from.SecretKeyRef, corev1.SecretKeySelector{}).Name)
		}
	}
	for _, mount := range spec.VolumeMounts {
		if mount.SubPath == "" && mount.SubPathExpr == "" {
			continue
		}
		for _, from := range ptr.Deref(projectionOf(volumeNamed(pod, mount.Name)), corev1.ProjectedVolumeSource{}).Sources {
			pin(ptr.Deref(from.ConfigMap, corev1.ConfigMapProjection{}).Name, ptr.Deref(from.Secret, corev1.SecretProjection{}).Name)
		}
	}
	return s
}

// startOf falls back to the present for a container that started before minicp did.
func (r *Runtime) startOf(c container) (s start) {
	if i := slices.IndexFunc(r.starts[c.pod.UID], func(s start) bool { return s.id == c.status.ContainerID }); i >= 0 {
		s = r.starts[c.pod.UID][i]
	} else {
		s = r.capture(c.pod, c.spec, c.status.ContainerID)
	}
	s.pinned = cmp.Or(s.pinned, &pinned{pod: c.pod})
	return s
}

// environment returns the variables that the kubelet sets.
func (r *Runtime) environment(box *sandbox, c container, s start) map[string]string {
	sources := podconfig.Sources{Getter: s.pinned, Node: r.nodes.Get("", c.pod.Spec.NodeName), ReadFile: func(volume, name string) []byte {
		// A variable whose file cannot be read is left out.
		data, _ := vfs.New(r.volume(box, c.pod, volume), true).ReadFile(name)
		return data
	}}
	if api := r.serviceCache.Get(metav1.NamespaceDefault, "kubernetes"); api != nil {
		sources.Services = append(sources.Services, api)
	}
	if ptr.Deref(c.pod.Spec.EnableServiceLinks, true) {
		sources.Services = append(sources.Services, s.services...)
	}
	return podconfig.Environment(s.pinned.pod, c.spec, sources)
}

// withDefaults adds the variables that an image and a container runtime would, and returns all as KEY=VALUE.
func withDefaults(variables map[string]string, hostname string, user vfs.Owner, tty bool) (entries []string) {
	all := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOSTNAME": hostname, "HOME": "/"}
	if user.UID == 0 {
		all["HOME"] = "/root"
	}
	if tty {
		all["TERM"] = "xterm"
	}
	maps.Copy(all, variables)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		entries = append(entries, name+"="+all[name])
	}
	return entries
}

// expand replaces each $(NAME) in a command.
func (r *run) expand(args ...string) (expanded []string) {
	for _, arg := range args {
		expanded = append(expanded, podconfig.Expand(arg, func(name string) (string, bool) {
			value, ok := r.variables[name]
			return value, ok
		}))
	}
	return expanded
}
