package cache

import "github.com/minicp-dev/minicp/scheduler/framework"

type counts struct {
	layout uint64 // changes when nodes come, go, or change labels or taints
	groups int
}

func newCounts() counts { return counts{} }

func (c *Cache) join(*framework.PodInfo, *framework.NodeInfo)  { c.groups++ }
func (c *Cache) leave(*framework.PodInfo, *framework.NodeInfo) { c.groups-- }
