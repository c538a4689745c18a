package life

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/podconfig"
)

// subPathProblem returns why one of a container's subPathExprs gives no valid path, or "".
func (p *pod) subPathProblem(spec *corev1.Container) string {
	for _, mount := range spec.VolumeMounts {
		if mount.SubPathExpr == "" {
			continue
		}
		environment := podconfig.Environment(p.Pod, spec, podconfig.Sources{Getter: p.Cluster, Node: p.Node})
		var missing []string
		subPath := podconfig.Expand(mount.SubPathExpr, func(name string) (string, bool) {
			if environment[name] == "" {
				missing = append(missing, name)
			}
			return environment[name], true
		})
		switch slices.Sort(missing); {
		case len(missing) > 0:
			return "missing value for " + strings.Join(slices.Compact(missing), ", ")
		case path.IsAbs(subPath):
			return fmt.Sprintf("error SubPath `%s` must not be an absolute path", subPath)
		case slices.Contains(strings.Split(subPath, "/"), ".."):
			return fmt.Sprintf("unable to provision SubPath `%s`: must not contain '..'", subPath)
		}
	}
	return ""
}
