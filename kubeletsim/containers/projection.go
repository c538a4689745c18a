package containers

import (
	"cmp"
	"encoding/pem"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/internal/features"
	"github.com/minicp-dev/minicp/internal/podconfig"
	"github.com/minicp-dev/minicp/internal/saturate"
	"github.com/minicp-dev/minicp/kubeletsim/internal/vfs"
)

// projectionOf returns a ConfigMap, Secret or downward API volume as the projected volume that it equals, and nil for any other.
func projectionOf(v *corev1.Volume) *corev1.ProjectedVolumeSource {
	only := func(mode *int32, user *int64, source corev1.VolumeProjection) *corev1.ProjectedVolumeSource {
		return &corev1.ProjectedVolumeSource{DefaultMode: mode, DefaultUser: user, Sources: []corev1.VolumeProjection{source}}
	}
	switch c, s, d := v.ConfigMap, v.Secret, v.DownwardAPI; {
	case c != nil:
		return only(c.DefaultMode, c.DefaultUser, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: c.LocalObjectReference, Items: c.Items, Optional: c.Optional}})
	case s != nil:
		return only(s.DefaultMode, s.DefaultUser, corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: s.SecretName}, Items: s.Items, Optional: s.Optional}})
	case d != nil:
		return only(d.DefaultMode, d.DefaultUser, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: d.Items}})
	}
	return v.Projected
}

// projection renders a projected volume. The file store's lock guards it.
type projection struct {
	*Runtime
	source  *corev1.ProjectedVolumeSource
	objects podconfig.Getter
	tokens  map[string]*token // by path
	// last is kept while an object that the volume needs is missing, as a kubelet keeps it.
	last       []vfs.File
	incomplete atomic.Bool
}

func (r *Runtime) projected(pod *corev1.Pod, source *corev1.Volume, objects podconfig.Getter, current func() *corev1.Pod) *vfs.Volume {
	p := &projection{Runtime: r, source: projectionOf(source), objects: objects, tokens: map[string]*token{}}
	// Rendering it now keeps the files of an object that is deleted later.
	p.render(pod)
	volume := r.files.NewProjected(func() []vfs.File { return p.render(current()) })
	volume.Opaque = p.incomplete.Load
	return volume
}

func (p *projection) render(pod *corev1.Pod) []vfs.File {
	var (
		files    []vfs.File
		complete = true
	)
	add := func(name, data string, mode *int32, user *int64) {
		file := vfs.File{Path: name, Data: data, Mode: fs.FileMode(ptr.Deref(cmp.Or(mode, p.source.DefaultMode), 0o644)).Perm()}
		if features.Enabled(features.AtomicWriteVolumeUserFields) {
			file.UID = ptr.Deref(cmp.Or(user, p.source.DefaultUser), 0)
		}
		if group := fsGroup(pod); group != nil {
			file.GID, file.Mode = *group, file.Mode|0o440
		}
		files = append(files, file)
	}
	addKeys := func(ref podconfig.Ref, items []corev1.KeyToPath, optional *bool) {
		data := ref.Files(p.objects, pod.Namespace)
		complete = complete && (data != nil || ptr.Deref(optional, false))
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if len(items) == 0 {
				add(key, data[key], nil, nil)
			}
		}
		for _, item := range items {
			if value, found := data[item.Key]; found {
				add(item.Path, value, item.Mode, item.User)
			} else {
				complete = complete && ptr.Deref(optional, false)
			}
		}
	}
	for _, from := range p.source.Sources {
		switch {
		case from.ConfigMap != nil:
			addKeys(podconfig.Ref{Name: from.ConfigMap.Name}, from.ConfigMap.Items, from.ConfigMap.Optional)
		case from.Secret != nil:
			addKeys(podconfig.Ref{Secret: true, Name: from.Secret.Name}, from.Secret.Items, from.Secret.Optional)
		case from.DownwardAPI != nil:
			for _, item := range from.DownwardAPI.Items {
				add(item.Path, p.downward(pod, item), item.Mode, item.User)
			}
		case from.ServiceAccountToken != nil:
			add(from.ServiceAccountToken.Path, p.token(pod, from.ServiceAccountToken), nil, from.ServiceAccountToken.User)
		case from.ClusterTrustBundle != nil:
			add(from.ClusterTrustBundle.Path, p.trustAnchors(from.ClusterTrustBundle), nil, from.ClusterTrustBundle.User)
		case from.PodCertificate != nil:
			complete = false
		}
	}
	if complete || p.last == nil || p.incomplete.Load() {
		p.last = files
		p.incomplete.Store(!complete)
	}
	return p.last
}

func (p *projection) downward(pod *corev1.Pod, item corev1.DownwardAPIVolumeFile) string {
	if item.ResourceFieldRef != nil {
		return podconfig.ResourceValue(pod, "", p.nodes.Get("", pod.Spec.NodeName), item.ResourceFieldRef)
	}
	return podconfig.FieldValue(pod, ptr.Deref(item.FieldRef, corev1.ObjectFieldSelector{}).FieldPath)
}

func (p *projection) token(pod *corev1.Pod, source *corev1.ServiceAccountTokenProjection) string {
	if p.tokens[source.Path] == nil {
		p.tokens[source.Path] = &token{audience: source.Audience, lifetime: saturate.Seconds(ptr.Deref(source.ExpirationSeconds, 3600))}
	}
	return p.tokens[source.Path].current(p.Runtime, pod)
}

// token is renewed after four fifths of its lifetime, as by a kubelet.
type token struct {
	audience, text string
	lifetime       time.Duration
	renewAt        time.Time
}

func (t *token) current(r *Runtime, pod *corev1.Pod) string {
	if now := r.Env.Clock.Now(); !now.Before(t.renewAt) {
		// The old token stays if the service account is gone.
		if text, err := r.Token(pod, t.audience, now.Add(t.lifetime)); err == nil {
			t.text, t.renewAt = text, now.Add(t.lifetime/5*4)
		}
	}
	return t.text
}

// trustAnchors joins the certificates of the selected bundles, each once.
func (p *projection) trustAnchors(source *corev1.ClusterTrustBundleProjection) string {
	anchors := sets.New[string]()
	for _, bundle := range p.trustBundles.List() {
		if !podconfig.SelectsBundle(source, bundle) {
			continue
		}
		for block, rest := pem.Decode([]byte(bundle.Spec.TrustBundle)); block != nil; block, rest = pem.Decode(rest) {
			anchors.Insert(string(pem.EncodeToMemory(block)))
		}
	}
	return strings.Join(sets.List(anchors), "")
}
