package controlplane

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// apidiff cannot compare a struct with the alias that has replaced it, so the compiler checks the released fields.
var (
	_ = Fault{
		User: "", Verb: "", Resource: "", Namespace: "", Name: "", Times: int(0), Probability: float64(0), Seed: uint64(0), Status: int(0),
		Latency: time.Second, LoseReply: true, WatchDelay: time.Second, CloseWatch: true, ExpireWatch: true,
	}
	_ = NodePool{Name: "", Count: int(0), Capacity: corev1.ResourceList{}, Labels: map[string]string{}, Taints: []corev1.Taint{}, Zones: []string{}}
)
