package twin

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/version"

	"github.com/minicp-dev/minicp/controlplane/internal/emulation"
	"github.com/minicp-dev/minicp/internal/features"
)

const versionTimeout = 5 * time.Second

// UseVersion chooses the version of Kubernetes that is simulated, such as "1.35", with its default gates. The empty string is
// the source's version, if that is known and minicp serves it.
//
// The version is the whole process's, so call this before the first question and before any cluster starts. Without it a twin
// has the version of the process's clusters, or else the newest.
func (t *Twin) UseVersion(ctx context.Context, text string) error {
	minor, err := emulation.ParseVersion(text)
	if text == "" {
		minor = t.sourceVersion(ctx)
	}
	if err != nil || minor < features.Oldest || minor > features.Newest {
		return err
	}
	return emulation.Adopt(features.Defaults(minor))
}

// sourceVersion is zero if it is not known. The question that follows reports a source that cannot be read.
func (t *Twin) sourceVersion(ctx context.Context) features.Minor {
	if t.live == nil {
		d, err := t.read(ctx)
		if err != nil {
			return 0
		}
		return d.KubernetesVersion()
	}
	body, _ := t.live.client.Discovery().RESTClient().Get().AbsPath("/version").Timeout(versionTimeout).DoRaw(ctx)
	var info version.Info
	_ = json.Unmarshal(body, &info)
	minor, emulates := emulation.ParseMinor(info.EmulationMajor + "." + info.EmulationMinor)
	if !emulates {
		minor, _ = emulation.ParseMinor(info.GitVersion)
	}
	return minor
}
