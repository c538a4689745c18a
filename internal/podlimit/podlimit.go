// Package podlimit bounds the number of pods in a cluster, and with it the memory that one workload can take.
package podlimit

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Default is the most pods that Kubernetes supports in one cluster.
const Default = 150_000

// Max is a limit on the number of pods. Zero means Default.
type Max int

func (m Max) String() string {
	return fmt.Sprintf("the cluster's limit of %d pods (--pod-limit)", cmp.Or(m, Default))
}

// Check rejects a workload that asks for more pods than the whole cluster may have.
func (m Max) Check(pods int32) error {
	if Max(pods) > cmp.Or(m, Default) {
		return fmt.Errorf("%d is more than %s, and a workload of that size creates no new pods", pods, m)
	}
	return nil
}

// OfJob is how many pods a Job asks for at once.
func OfJob(spec *batchv1.JobSpec) int32 {
	return min(ptr.Deref(spec.Parallelism, 1), ptr.Deref(spec.Completions, math.MaxInt32))
}

// Counter enforces the limit, even under concurrent creates.
type Counter struct {
	Max Max

	mu       sync.Mutex
	stored   int
	creating map[types.UID]struct{}
	rejected bool // since the last deletion
	retries  []func()
}

// Reserve counts a pod that is about to be created, or fails at the limit. Call Release when the request has ended.
func (c *Counter) Reserve(pod types.UID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if Max(c.stored+len(c.creating)) >= cmp.Or(c.Max, Default) {
		c.rejected = true
		return fmt.Errorf("exceeded %s", c.Max)
	}
	if c.creating == nil {
		c.creating = map[types.UID]struct{}{}
	}
	c.creating[pod] = struct{}{}
	return nil
}

// Release ends a reservation, whether or not the pod was stored.
func (c *Counter) Release(pod types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.creating, pod)
}

// Added counts a stored pod.
func (c *Counter) Added(pod types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.creating, pod)
	c.stored++
}

// Deleted counts a pod that is gone.
func (c *Counter) Deleted() {
	c.mu.Lock()
	c.stored--
	rejected, retries := c.rejected, c.retries
	c.rejected = false
	c.mu.Unlock()
	if rejected {
		for _, retry := range retries {
			retry()
		}
	}
}

// OnDeletion calls retry at the first deletion after a pod was rejected. retry must not block.
func (c *Counter) OnDeletion(retry func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retries = append(c.retries, retry)
}
