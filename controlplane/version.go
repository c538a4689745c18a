package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagemigrationv1 "k8s.io/api/storagemigration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/minicp-dev/minicp/controlplane/internal/apiserver"
	"github.com/minicp-dev/minicp/controlplane/internal/emulation"
	"github.com/minicp-dev/minicp/internal/features"
)

const (
	// versionFile has the version of Kubernetes that a data dir last served.
	versionFile = "kubernetes-version"
	// unrecordedVersion is that of the data dirs and snapshots that do not name theirs.
	unrecordedVersion features.Minor = 37
)

// CheckKubernetes checks KubernetesVersion, FeatureGates and RuntimeConfig as Start would, and changes nothing.
// It returns the version that would be served, such as "1.35", and the warnings about what minicp cannot honour.
func (c Config) CheckKubernetes() (version string, warnings []string, _ error) {
	set, warnings, err := c.resolveFeatures()
	return set.Version().String(), warnings, err
}

func (c Config) resolveFeatures() (set features.Set, warnings []string, _ error) {
	minor, err := c.resolveVersion()
	if err != nil {
		return set, nil, err
	}
	if set, warnings, err = emulation.Resolve(minor, c.FeatureGates); err != nil {
		return set, nil, err
	}
	if gates := apiserver.GatesWithoutAPI(&set); len(gates) > 0 {
		warnings = append(warnings, fmt.Sprintf("in Kubernetes %s the resources of these feature gates are alpha or beta, and minicp does not serve them: %s",
			minor, strings.Join(gates, ", ")))
	}
	more, err := apiserver.RuntimeConfig(c.RuntimeConfig).Check(&set)
	return set, append(warnings, more...), err
}

// resolveVersion keeps a data dir at its version unless a later one is asked for.
func (c Config) resolveVersion() (features.Minor, error) {
	wanted, err := emulation.ParseVersion(c.KubernetesVersion)
	if err != nil || c.DataDir == "" {
		return wanted, err
	}
	switch stored, err := storedVersion(c.DataDir); {
	case err != nil || stored == 0:
		return wanted, err
	case stored > features.Newest:
		return 0, fmt.Errorf("data dir %s has Kubernetes %s, and this minicp serves up to %s: upgrade minicp, or choose another data dir", c.DataDir, stored, features.Newest)
	case c.KubernetesVersion == "" && stored < features.Oldest:
		return 0, fmt.Errorf("data dir %s has Kubernetes %s, which this minicp no longer serves: upgrade it by asking for %s or later", c.DataDir, stored, features.Oldest)
	case c.KubernetesVersion == "":
		return stored, nil
	case wanted < stored:
		return 0, fmt.Errorf("data dir %s has Kubernetes %s, and cannot go down to %s: use another name or data dir, or restore a snapshot of %[3]s", c.DataDir, stored, wanted)
	}
	return wanted, nil
}

// storedVersion returns a data dir's version, or zero if it has not completed a start.
func storedVersion(dataDir string) (features.Minor, error) {
	if _, err := os.Lstat(filepath.Join(dataDir, startedFile)); err != nil {
		return 0, nil // Opening the directory reports what else is wrong with it.
	}
	path := filepath.Join(dataDir, versionFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return unrecordedVersion, nil
	} else if err != nil {
		return 0, err
	}
	minor, ok := emulation.ParseMinor(string(text))
	if !ok {
		return 0, fmt.Errorf("%s is damaged: write the cluster's version of Kubernetes in it, such as %s", path, features.Newest)
	}
	return minor, nil
}

// saveVersion runs before the version writes its first object.
func (c *Cluster) saveVersion() error {
	if c.dir.Temporary() {
		return nil
	}
	// Another process may have upgraded the directory before this one locked it.
	stored, err := storedVersion(c.dir.Path())
	switch served := features.Version(); {
	case err != nil || stored == served:
		return err
	case stored > served:
		return fmt.Errorf("data dir %s has just been upgraded to Kubernetes %s: start the cluster again", c.dir.Path(), stored)
	}
	return c.dir.WriteFile(versionFile, fmt.Appendln(nil, features.Version()))
}

// snapshotVersion reads the version in a snapshot's header. Its errors complete a sentence that starts with the file's name.
func snapshotVersion(text string) (features.Minor, error) {
	minor, ok := emulation.ParseMinor(cmp.Or(text, unrecordedVersion.String()))
	if !ok || minor > features.Newest {
		return 0, fmt.Errorf("has Kubernetes %q, and this minicp serves up to %s: upgrade minicp", text, features.Newest)
	}
	return minor, nil
}

// stopUnserved switches off the controllers whose resource is not served, so that what is stored of it lies idle.
func (c *Cluster) stopUnserved(on map[string]bool) {
	apps, batch, core := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion, corev1.SchemeGroupVersion
	endpointSlices := discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	for name, resource := range map[string]schema.GroupVersionResource{
		"cronjob":                  batch.WithResource("cronjobs"),
		"daemonset":                apps.WithResource("daemonsets"),
		"deployment":               apps.WithResource("deployments"),
		"disruption":               policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
		"endpoints":                core.WithResource("endpoints"),
		"endpointslice":            endpointSlices,
		"endpointslice-mirroring":  endpointSlices,
		"horizontalpodautoscaling": autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"),
		"job":                      batch.WithResource("jobs"),
		"replicaset":               apps.WithResource("replicasets"),
		"replicationcontroller":    core.WithResource("replicationcontrollers"),
		"statefulset":              apps.WithResource("statefulsets"),
		"storage-version-migrator": storagemigrationv1.SchemeGroupVersion.WithResource("storageversionmigrations"),
		"ttl-after-finished":       batch.WithResource("jobs"),
	} {
		on[name] = on[name] && c.server.Serves(resource)
	}
}
