package admit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/minicp-dev/minicp/controlplane/internal/kinds/core"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/podspec"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/internal/podrefs"
)

const (
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount"
	// defaultAccountTimeout is how long a pod waits for a new namespace's default account.
	defaultAccountTimeout = 2 * time.Second
)

type accounts struct {
	cache informer.Cache[*corev1.ServiceAccount]

	mu      sync.Mutex
	created chan struct{} // closed and replaced when a service account is created
}

func serviceAccount(c Cluster) (plugin, error) {
	a := &accounts{cache: informer.CacheOf[*corev1.ServiceAccount](c.Informers.Core().V1().ServiceAccounts()), created: make(chan struct{})}
	a.cache.OnChange(func(old, _ *corev1.ServiceAccount) {
		if old == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			close(a.created)
			a.created = make(chan struct{})
		}
	})
	checkSecrets := func(w write[corev1.Pod], spec *corev1.PodSpec) error {
		if w.old != nil && w.obj.Spec.ServiceAccountName == "" {
			return nil
		}
		account, err := a.waitFor(w.ctx, w.GetNamespace(), w.obj.Spec.ServiceAccountName)
		if err != nil {
			return err
		}
		return checkMountableSecrets(spec, account)
	}
	return plugin{
		mutate: onCreate(func(w write[corev1.Pod]) error {
			if isMirror(w.obj) {
				return checkMirrorPodCredentials(&w.obj.Spec)
			}
			spec := &w.obj.Spec
			if spec.ServiceAccountName == "" {
				spec.ServiceAccountName, spec.DeprecatedServiceAccount = "default", "default"
			}
			account, err := a.waitFor(w.ctx, w.GetNamespace(), spec.ServiceAccountName)
			if err != nil {
				return err
			}
			if automount := cmp.Or(spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken); automount == nil || *automount {
				mountToken(spec, c.Seed.Suffix(tokenVolumePrefix))
			}
			if len(spec.ImagePullSecrets) == 0 {
				spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
			}
			return nil
		}),
		validate: sequence(onCreate(func(w write[corev1.Pod]) error {
			if isMirror(w.obj) {
				return checkMirrorPodCredentials(&w.obj.Spec)
			}
			return checkSecrets(w, &w.obj.Spec)
		}), on(func(w write[corev1.Pod]) error {
			if err := checkSecrets(w, &corev1.PodSpec{EphemeralContainers: w.obj.Spec.EphemeralContainers}); err != nil {
				return internalError{err}
			}
			return nil
		}, "ephemeralcontainers")),
	}, nil
}

func checkMirrorPodCredentials(spec *corev1.PodSpec) error {
	switch {
	case spec.ServiceAccountName != "":
		return errors.New("a mirror pod may not reference service accounts")
	case len(podrefs.Secrets(spec)) > 0:
		return errors.New("a mirror pod may not reference secrets")
	case slices.ContainsFunc(podrefs.Projections(spec), func(source corev1.VolumeProjection) bool { return source.ServiceAccountToken != nil }):
		return errors.New("a mirror pod may not use ServiceAccountToken volume projections")
	}
	return nil
}

// checkMountableSecrets rejects Secrets that the account does not list, if its annotation asks for that.
func checkMountableSecrets(spec *corev1.PodSpec, account *corev1.ServiceAccount) error {
	if annotation := account.Annotations[core.EnforceMountableSecrets]; annotation == "" {
		return nil
	} else if enforced, _ := strconv.ParseBool(annotation); !enforced {
		return nil
	}
	unlisted := func(name string) bool {
		return !slices.ContainsFunc(account.Secrets, func(ref corev1.ObjectReference) bool { return ref.Name == name })
	}
	const because = "is not allowed because service account %s does not reference that secret"
	for _, v := range spec.Volumes {
		if v.Secret != nil && unlisted(v.Secret.SecretName) {
			return fmt.Errorf("volume with secret.secretName=%q "+because, v.Secret.SecretName, account.Name)
		}
	}
	position := 0
	for c := range podspec.Containers(spec) {
		noun := "container"
		if position++; position <= len(spec.InitContainers) {
			noun = "init container"
		} else if position > len(spec.InitContainers)+len(spec.Containers) {
			noun = "ephemeral container"
		}
		for _, env := range c.Env {
			if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil && unlisted(from.SecretKeyRef.Name) {
				return fmt.Errorf("%s %s with envVar %s referencing secret.secretName=%q "+because, noun, c.Name, env.Name, from.SecretKeyRef.Name, account.Name)
			}
		}
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil && unlisted(from.SecretRef.Name) {
				return fmt.Errorf("%s %s with envFrom referencing secret.secretName=%q "+because, noun, c.Name, from.SecretRef.Name, account.Name)
			}
		}
	}
	for i, ref := range spec.ImagePullSecrets {
		if !slices.Contains(account.ImagePullSecrets, ref) {
			return fmt.Errorf("imagePullSecrets[%d].name=%q is not allowed because service account %s does not reference that imagePullSecret", i, ref.Name, account.Name)
		}
	}
	return nil
}

func isMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

func (a *accounts) waitFor(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	if account := a.cache.Get(namespace, name); account != nil {
		return account, nil
	}
	ctx, cancel := context.WithTimeout(ctx, defaultAccountTimeout)
	defer cancel()
	for name == "default" && ctx.Err() == nil {
		a.mu.Lock()
		created := a.created
		a.mu.Unlock()
		if account := a.cache.Get(namespace, name); account != nil {
			return account, nil
		}
		select {
		case <-created:
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("error looking up service account %s/%s: %s", namespace, name,
		apierrors.NewNotFound(corev1.Resource("serviceaccount"), name).Error())
}

// mountToken mounts the token volume in each container that has no other mount at that path.
func mountToken(spec *corev1.PodSpec, suffix string) {
	existing := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	mount := corev1.VolumeMount{Name: tokenVolumePrefix + suffix, ReadOnly: true, MountPath: tokenMountPath}
	if existing >= 0 {
		mount.Name = spec.Volumes[existing].Name
	}
	mounted := false
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			mounts := &containers[i].VolumeMounts
			if !slices.ContainsFunc(*mounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
				*mounts, mounted = append(*mounts, mount), true
			}
		}
	}
	if !mounted || existing >= 0 {
		return
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		},
	}}})
}
