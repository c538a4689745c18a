package claimstate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/minicp-dev/minicp/internal/plantest"
)

func TestWhichVolumesMatchAClaim(t *testing.T) {
	claim := plantest.Object[corev1.PersistentVolumeClaim](`{metadata: {name: c}, spec: {storageClassName: fast,
  selector: {matchLabels: {tier: gold}}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}`)
	reserved := `spec: {claimRef: {name: c, namespace: "` + claim.Namespace + `"}}`
	for name, c := range map[string]struct {
		edits             []string
		matches, preBound bool
	}{
		"available":                  {nil, true, false},
		"not yet marked Available":   {[]string{`status: {phase: Pending}`}, true, false},
		"released, claimRef removed": {[]string{`status: {phase: Released}`}, true, false},
		"too small":                  {[]string{`spec: {capacity: {storage: 1Gi}}`}, false, false},
		"other class":                {[]string{`spec: {storageClassName: slow}`}, false, false},
		"other label":                {[]string{`metadata: {labels: {tier: tin}}`}, false, false},
		"other access mode":          {[]string{`spec: {accessModes: [ReadOnlyMany]}`}, false, false},
		"block":                      {[]string{`spec: {volumeMode: Block}`}, false, false},
		"being deleted":              {[]string{`metadata: {deletionTimestamp: "2026-06-01T12:00:00Z"}`}, false, false},
		"reserved for another":       {[]string{`spec: {claimRef: {name: other}}`}, false, false},
		"reserved, of another class": {[]string{reserved, `spec: {storageClassName: slow}`}, false, true},
		"reserved, too small":        {[]string{reserved, `spec: {capacity: {storage: 1Gi}}`}, false, false},
		"reserved for an older UID":  {[]string{reserved, `spec: {claimRef: {uid: old}}`}, false, false},
	} {
		volume := plantest.Object[corev1.PersistentVolume](append([]string{`{metadata: {name: v, labels: {tier: gold}}, status: {phase: Available},
  spec: {storageClassName: fast, capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce]}}`}, c.edits...)...)
		if matches, preBound := Matcher(claim)(volume), PreBound(volume, claim); matches != c.matches || preBound != c.preBound {
			t.Errorf("%s: matches is %t and PreBound is %t", name, matches, preBound)
		}
	}
}
