package containers

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/podstate"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/internal/shell"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

func volumeNamed(pod *corev1.Pod, name string) *corev1.Volume {
	if i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return &pod.Spec.Volumes[i]
	}
	return &corev1.Volume{}
}

func fsGroup(pod *corev1.Pod) *int64 {
	return ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}).FSGroup
}

// diskType is the file system of a volume that would be on a disk.
const diskType = "ext4"

// volume returns one of a pod's volumes. A hostPath is a directory of its node's own volume, which is in memory like any other.
func (r *Runtime) volume(box *sandbox, pod *corev1.Pod, name string) *vfs.Volume {
	if box.volumes[name] != nil {
		return box.volumes[name]
	}
	source, key := volumeNamed(pod, name), kube.KeyOf(pod)
	claim, _ := podstate.Claim(pod, source, r.claims.Get)
	var volume *vfs.Volume
	switch {
	case projectionOf(source) != nil:
		volume = r.projected(pod, source, &r.objects, func() *corev1.Pod { return cmp.Or(r.pods.Get(key.Namespace, key.Name), pod) })
	case source.HostPath != nil && r.nodes.Get("", pod.Spec.NodeName) != nil:
		volume = r.sharedVolume(r.nodes.Get("", pod.Spec.NodeName).UID, nil)
		createMissing(volume, "/etc/hosts", "127.0.0.1\tlocalhost "+pod.Spec.NodeName+"\n")
		if ptr.Deref(source.HostPath.Type, "") == corev1.HostPathFileOrCreate {
			createMissing(volume, source.HostPath.Path, "")
		}
	case claim != nil && r.persistentVolumes.Get("", claim.Spec.VolumeName) != nil:
		volume = r.sharedVolume(r.persistentVolumes.Get("", claim.Spec.VolumeName).UID, func() bool { return r.claimHasOpaqueWriter(kube.KeyOf(claim)) })
	case source.EmptyDir != nil:
		volume = r.emptyDir(key, source)
		box.own = append(box.own, volume)
	default:
		volume = r.files.NewVolume(diskType, vfs.MaxVolumeBytes)
		// Of an image, a repository, an NFS export or an inline CSI volume, the content is not known.
		volume.Opaque = func() bool { return true }
		box.own = append(box.own, volume)
	}
	if group := fsGroup(pod); group != nil && source.HostPath == nil {
		volume.SetGroup(*group)
	}
	box.volumes[name] = volume
	return volume
}

func (r *Runtime) emptyDir(pod kube.Key, source *corev1.Volume) *vfs.Volume {
	dir, volume := source.EmptyDir, r.files.NewVolume(diskType, vfs.MaxVolumeBytes)
	volume.Opaque = func() bool { return r.hasOpaqueWriter(r.pods.Get(pod.Namespace, pod.Name), source.Name) }
	if dir.SizeLimit != nil && dir.SizeLimit.Sign() > 0 {
		// A resize may change it.
		volume.SizeLimit = func() int64 {
			if current := r.pods.Get(pod.Namespace, pod.Name); current != nil {
				if resized := volumeNamed(current, source.Name).EmptyDir; resized != nil && resized.SizeLimit != nil {
					return saturate.Value(*resized.SizeLimit)
				}
			}
			return saturate.Value(*dir.SizeLimit)
		}
	}
	if dir.Medium == corev1.StorageMediumMemory {
		volume.Type = "tmpfs"
	}
	if dir.Mode != nil && features.Enabled(features.EmptyDirVolumeMode) {
		volume.SetMode(*dir.Mode)
	}
	return volume
}

// createMissing leaves the volume as it is if that is full, or has something in the way.
func createMissing(volume *vfs.Volume, name, content string) {
	files := vfs.New(volume, false)
	if _, err := files.Lstat(name); err != nil && files.MkdirAll(path.Dir(name), 0o755) == nil {
		_ = files.WriteFile(name, []byte(content), 0o644)
	}
}

func (r *Runtime) sharedVolume(owner types.UID, opaque func() bool) *vfs.Volume {
	if r.shared[owner] == nil {
		r.shared[owner] = r.files.NewVolume(diskType, vfs.MaxVolumeBytes)
		r.shared[owner].Opaque = opaque
	}
	return r.shared[owner]
}

// opaque reports whether a container stands for a program that does not run, or ended before minicp last started.
// Either way, files that it would have written are missing.
func (r *Runtime) opaque(c container) bool {
	if c.status == nil || c.status.ContainerID == "" {
		return false
	}
	script, state := r.scriptOf(c), r.Process(c.pod, c.spec.Name, c.status.ContainerID)
	forgotten := script.Live && !state.Started && c.status.State.Terminated != nil
	return forgotten || !script.Predicted && !script.Live || state.Assumed || state.OnHost
}

func (r *Runtime) hasOpaqueWriter(pod *corev1.Pod, volume string) bool {
	return pod != nil && slices.ContainsFunc(containersOf(pod), func(c container) bool {
		return slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly }) && r.opaque(c)
	})
}

func (r *Runtime) claimHasOpaqueWriter(claim kube.Key) bool {
	return slices.ContainsFunc(r.pods.InNamespace(claim.Namespace), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return podstate.ClaimName(pod, &v) == claim.Name && r.hasOpaqueWriter(pod, v.Name)
		})
	})
}

// fileSystem builds a run's files. What cannot be mounted is reported in its log.
func (r *run) fileSystem(box *sandbox, s start) vfs.FS {
	files := []vfs.File{
		{Path: "etc/hosts", Data: r.host.HostsFile(), Mode: 0o644}, {Path: "etc/resolv.conf", Data: r.host.ResolvConf(), Mode: 0o644},
		{Path: "etc/hostname", Data: r.host.Hostname() + "\n", Mode: 0o644},
	}
	for _, setting := range ptr.Deref(r.pod.Spec.SecurityContext, corev1.PodSecurityContext{}).Sysctls {
		files = append(files, vfs.File{Path: shell.SysctlPath(setting.Name), Data: setting.Value + "\n", Mode: 0o444})
	}
	// A runtime mounts these two, so they can be written on a read-only root.
	writable := r.files.NewRoot([]vfs.File{{Path: "termination-log", Mode: 0o666}})
	r.layers = []*vfs.Volume{writable, r.files.NewRoot(append(files, vfs.File{Path: r.spec.WorkingDir, Mode: fs.ModeDir}))}
	for _, layer := range r.layers {
		layer.Opaque = func() bool { return r.opaque(r.container) }
	}
	root := vfs.New(r.layers[1], ptr.Deref(ptr.Deref(r.spec.SecurityContext, corev1.SecurityContext{}).ReadOnlyRootFilesystem, false))
	err := root.Mount("/dev/shm", writable, "dev/shm", false)
	if r.spec.TerminationMessagePath != "" {
		err = cmp.Or(err, root.Mount(r.spec.TerminationMessagePath, writable, "termination-log", false))
	}
	for _, mount := range r.spec.VolumeMounts {
		source, volume := volumeNamed(r.pod, mount.Name), r.volume(box, r.pod, mount.Name)
		subPath := mount.SubPath + r.expand(mount.SubPathExpr)[0]
		if subPath != "" && projectionOf(source) != nil {
			volume = r.projected(r.pod, source, s.pinned, func() *corev1.Pod { return s.pinned.pod })
		} else if source.HostPath != nil {
			subPath = path.Join(source.HostPath.Path, subPath)
		}
		err = cmp.Or(err, root.Mount(mount.MountPath, volume, subPath, mount.ReadOnly))
		if features.Enabled(features.VolumeBindMountOptions) {
			root.SetOptions(mount.MountPath, mount.BindMountOptions)
		}
		if source.HostPath != nil && !startsEmpty(source.HostPath) {
			root.MarkPartial(mount.MountPath)
		}
	}
	if err != nil {
		r.note(err.Error())
	}
	if root.Dir = path.Join("/", r.spec.WorkingDir); r.status.User != nil && r.status.User.Linux != nil {
		user := r.status.User.Linux
		root.User, root.Groups = vfs.Owner{UID: user.UID, GID: user.GID}, user.SupplementalGroups
	}
	return root
}

// startsEmpty tells a hostPath that the pod makes for itself from one that has the node's own files.
func startsEmpty(source *corev1.HostPathVolumeSource) bool {
	return ptr.Deref(source.Type, "") == corev1.HostPathDirectoryOrCreate || strings.HasPrefix(source.Path, "/tmp/")
}
