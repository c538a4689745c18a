package control

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/minicp-dev/minicp/internal/term"
)

// Write is one entry of a cluster's history: a write, or a request that was rejected.
// +k8s:openapi-gen=true
type Write struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// The entry's position in the history, counted from 1.
	Sequence int64 `json:"sequence"`
	// When it happened, on the cluster's clock.
	Time metav1.MicroTime `json:"time"`
	// The resourceVersion that it produced. It is 0 if nothing was stored.
	Revision int64 `json:"revision,omitempty"`
	// Who sent the request.
	User string `json:"user"`
	// The request's verb.
	Verb string `json:"verb"`
	// What the request was about.
	Object Object `json:"object"`
	// The fields that changed. A creation, a final deletion and a write that changed nothing have none.
	// +listType=atomic
	Changes []Change `json:"changes,omitempty"`
	// The HTTP status of a rejected request.
	Code int32 `json:"code,omitempty"`
	// For a built-in component's write, the change that it reacted to.
	Cause *Cause `json:"cause,omitempty"`
	// The object as the write left it. A request that stored nothing has none.
	State *State `json:"state,omitempty"`
}

// State is what a timeline shows of an object.
// +k8s:openapi-gen=true
type State struct {
	// The object's UID.
	UID types.UID `json:"uid"`
	// Its controller, or else its first owner.
	Owner *metav1.OwnerReference `json:"owner,omitempty"`
	// Its labels.
	Labels map[string]string `json:"labels,omitempty"`
	// Its status in a few words, such as Running or 2/3 ready.
	Status string `json:"status,omitempty"`
	// Waiting, Unready, Ready, Failed, Done, Ending or Gone. It is empty if the object's status says nothing of that.
	Health string `json:"health,omitempty"`
	// How often a pod's containers have restarted.
	Restarts int32 `json:"restarts,omitempty"`
}

// Object names the subject of a request.
// +k8s:openapi-gen=true
type Object struct {
	// The resource, as PLURAL.GROUP.
	Resource string `json:"resource"`
	// The subresource, such as status.
	Subresource string `json:"subresource,omitempty"`
	// The namespace, if the resource has them.
	Namespace string `json:"namespace,omitempty"`
	// The name. A rejected request may have none.
	Name string `json:"name,omitempty"`
}

// Change is a change of one field.
// +k8s:openapi-gen=true
type Change struct {
	// The field's path, such as spec.containers[app].image.
	Field string `json:"field"`
	// The value before, as JSON cut at 200 bytes. It is empty if the field was unset, and for Secrets and last-applied-configuration.
	Old string `json:"old,omitempty"`
	// The value afterwards, written as old is.
	New string `json:"new,omitempty"`
}

// Cause is the change that a built-in component reacted to.
// +k8s:openapi-gen=true
type Cause struct {
	// The change's resourceVersion.
	Revision int64 `json:"revision"`
	// Who made it, if it is still in the history.
	User string `json:"user,omitempty"`
	// What it changed, if it is still in the history.
	// +optional
	Object Object `json:"object,omitzero"`
}

// WriteList is a list of Writes.
// +k8s:openapi-gen=true
type WriteList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The Writes.
	Items []Write `json:"items"`
}

// String gives the object as RESOURCE/NAMESPACE/NAME/SUBRESOURCE, without the parts that it lacks.
func (o Object) String() string { return path.Join(o.Resource, o.Namespace, o.Name, o.Subresource) }

// IsRoutine is true for Leases and Events, which even an idle controller writes.
func (w Write) IsRoutine() bool {
	return slices.Contains([]string{"leases.coordination.k8s.io", "events", "events.events.k8s.io"}, w.Object.Resource)
}

// shownChanges is how many changes String lists.
const shownChanges = 8

// String gives one line, with control characters escaped: time, user, verb, object, and the changes or the rejection's status.
func (w Write) String() string {
	var details []string
	for _, c := range w.Changes[:min(len(w.Changes), shownChanges)] {
		details = append(details, c.String())
	}
	switch {
	case len(w.Changes) > shownChanges:
		details = append(details, fmt.Sprintf("and %d more", len(w.Changes)-shownChanges))
	case w.Code != 0:
		details = append(details, fmt.Sprintf("rejected: %d %s", w.Code, http.StatusText(int(w.Code))))
	case w.Revision == 0:
		details = append(details, "no change")
	}
	line := fmt.Sprintf("%s  %s  %s  %s  %s", w.Time.UTC().Format("2006-01-02T15:04:05.000Z"), w.User, w.Verb, w.Object, strings.Join(details, ", "))
	if line = strings.TrimSpace(line); w.Cause != nil && w.Cause.User != "" {
		line += fmt.Sprintf("  (after a write of %s)", w.Cause.Object)
	}
	return term.Escape(line)
}

// String gives the field, with its values if they are short.
func (c Change) String() string {
	if c.Old+c.New == "" || len(c.Old)+len(c.New) > 60 {
		return c.Field
	}
	return fmt.Sprintf("%s: %s -> %s", c.Field, cmp.Or(c.Old, "unset"), cmp.Or(c.New, "unset"))
}

// Query selects writes. The zero value selects all.
type Query struct {
	// Resource is PLURAL.GROUP, or PLURAL for the core group.
	Resource, Namespace, Name string
	// Owned adds the writes of all that the selected objects own, directly or not.
	Owned bool
	User  string
	// After selects only writes with a higher Sequence.
	After int64
}

// The field selectors of writes.
const (
	resourceField  = "object.resource"
	namespaceField = "object.namespace"
	nameField      = "object.name"
	userField      = "user"
	ownedField     = "owned"
)

// FieldSelector returns the selector that asks the API server for the same writes, After aside.
func (q Query) FieldSelector() string {
	set := fields.Set{resourceField: q.Resource, namespaceField: q.Namespace, nameField: q.Name, userField: q.User}
	if q.Owned {
		set[ownedField] = "true"
	}
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	return fields.SelectorFromSet(set).String()
}

// QueryOf is the reverse of Query.FieldSelector.
func QueryOf(selector fields.Selector) (q Query, _ error) {
	var owned string
	targets := map[string]*string{resourceField: &q.Resource, namespaceField: &q.Namespace, nameField: &q.Name, userField: &q.User, ownedField: &owned}
	for _, r := range selector.Requirements() {
		if targets[r.Field] == nil || r.Operator == selection.NotEquals {
			return q, fmt.Errorf("writes can be selected only with = on %s", strings.Join(slices.Sorted(maps.Keys(targets)), ", "))
		}
		*targets[r.Field] = r.Value
	}
	q.Owned = owned == "true"
	return q, nil
}
