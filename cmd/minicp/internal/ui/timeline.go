package ui

import (
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/minicp-dev/minicp/controlplane/control"
	"github.com/minicp-dev/minicp/internal/podsummary"
)

// Timeline has a lane for each object. An owner's lane is followed by those of what it owns.
type Timeline struct {
	Lanes []*Lane `json:"lanes,omitempty"`
	// Missing says why there is no history.
	Missing string `json:"missing,omitempty"`
}

// Lane is the life of one object.
type Lane struct {
	// ID differs for two objects of the same name.
	ID        string            `json:"id"`
	Resource  string            `json:"resource"`
	Namespace string            `json:"namespace,omitempty"`
	Name      string            `json:"name"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Depth is the number of its owners, direct or not.
	Depth int    `json:"depth"`
	Marks []Mark `json:"marks,omitempty"`

	owner *metav1.OwnerReference
	owned []*Lane
	// builtIn is set while only bootstrapUsers have written the object.
	builtIn bool
}

// Mark is a write, and the state that it left.
type Mark struct {
	Sequence int64 `json:"sequence"`
	Revision int64 `json:"revision,omitempty"`
	// Time is in milliseconds since 1970.
	Time   float64           `json:"time"`
	Action string            `json:"action"`
	Status string            `json:"status,omitempty"`
	Health podsummary.Health `json:"health,omitempty"`
	// Restarted is set if a container restarted, and Rejected if the request was.
	Restarted bool `json:"restarted,omitempty"`
	Rejected  bool `json:"rejected,omitempty"`

	restarts int32
}

func timelineOf(writes []control.Write) (t Timeline) {
	var (
		lanes  []*Lane
		byID   = map[string]*Lane{}
		byName = map[control.Object]*Lane{}
	)
	for _, w := range writes {
		name := control.Object{Resource: w.Object.Resource, Namespace: w.Object.Namespace, Name: w.Object.Name}
		lane, id := byName[name], name.String()
		if w.State != nil {
			id = string(w.State.UID)
			lane = byID[id]
		}
		if lane == nil {
			lane = &Lane{ID: id, Resource: name.Resource, Namespace: name.Namespace, Name: name.Name, builtIn: true}
			lanes, byID[id], byName[name] = append(lanes, lane), lane, lane
		}
		lane.add(w)
	}
	for _, lane := range group(lanes, byID) {
		t.append(lane, 0)
	}
	return t
}

func (l *Lane) add(w control.Write) {
	var last Mark
	if len(l.Marks) > 0 {
		last = l.Marks[len(l.Marks)-1]
	}
	mark := Mark{
		Sequence: w.Sequence, Revision: w.Revision, Time: float64(w.Time.UnixMicro()) / 1000, Action: strings.TrimSpace(w.Verb + " " + w.Object.Subresource),
		Status: last.Status, Health: last.Health, restarts: last.restarts,
	}
	if w.Code == http.StatusConflict {
		// Controllers meet these all the time, and try again.
		mark.Action += " (conflict)"
	} else {
		mark.Rejected = w.Code != 0
	}
	if s := w.State; s != nil {
		mark.Status, mark.Health, mark.restarts, mark.Restarted = s.Status, podsummary.Health(s.Health), s.Restarts, s.Restarts > last.restarts && len(l.Marks) > 0
		l.Labels, l.owner = s.Labels, s.Owner
	}
	l.Marks, l.builtIn = append(l.Marks, mark), l.builtIn && slices.Contains(bootstrapUsers, strings.TrimPrefix(w.User, "system:serviceaccount:kube-system:"))
}

// bootstrapUsers are the users that write what every cluster and every namespace has.
var bootstrapUsers = []string{user.APIServerUser, "service-account-controller", "root-ca-cert-publisher", "clusterrole-aggregation-controller", "service-cidrs-controller"}

// group gives each lane to its owner's, and returns the rest: workloads and pods first, and of those the newest. An owner
// that has left the history gets an empty lane. What every cluster has is left out.
func group(lanes []*Lane, byID map[string]*Lane) (roots []*Lane) {
	for _, lane := range lanes {
		if lane.builtIn {
			continue
		} else if lane.owner == nil {
			roots = append(roots, lane)
			continue
		}
		id := string(lane.owner.UID)
		if byID[id] == nil || byID[id].builtIn {
			byID[id] = &Lane{ID: id, Resource: strings.ToLower(lane.owner.Kind), Namespace: lane.Namespace, Name: lane.owner.Name}
			roots = append(roots, byID[id])
		}
		if owner := byID[id]; lane.owns(owner) {
			roots = append(roots, lane)
		} else {
			owner.owned = append(owner.owned, lane)
		}
	}
	slices.Reverse(roots)
	withPods := slices.DeleteFunc(slices.Clone(roots), func(l *Lane) bool { return !l.hasPods() })
	return append(withPods, slices.DeleteFunc(roots, (*Lane).hasPods)...)
}

// owns keeps a circle of owners from becoming one of lanes.
func (l *Lane) owns(other *Lane) bool {
	return l == other || slices.ContainsFunc(l.owned, func(child *Lane) bool { return child.owns(other) })
}

func (l *Lane) hasPods() bool {
	return l.Resource == "pods" || slices.ContainsFunc(l.owned, (*Lane).hasPods)
}

func (t *Timeline) append(lane *Lane, depth int) {
	lane.Depth, t.Lanes = depth, append(t.Lanes, lane)
	for _, child := range lane.owned {
		t.append(child, depth+1)
	}
}
