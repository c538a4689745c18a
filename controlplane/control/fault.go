package control

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/minicp-dev/minicp/internal/strictjson"
)

// Fault makes the API server fail, delay or drop chosen requests, until it is deleted or the process ends.
// +k8s:openapi-gen=true
type Fault struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`
	// Which requests are affected, and how.
	Spec FaultSpec `json:"spec"`
	// Set by the server.
	// +optional
	Status FaultStatus `json:"status"`
}

// FaultSpec selects requests, of which an empty field matches all, and says what happens to them. It needs one effect.
// +k8s:openapi-gen=true
type FaultSpec struct {
	// A user's name, such as admin or system:serviceaccount:NAMESPACE:NAME.
	User string `json:"user,omitempty"`
	// get, list, watch, create, update, patch, delete or deletecollection.
	Verb string `json:"verb,omitempty"`
	// A plural, with an optional group and subresource: pods, deployments/status, widgets.example.com.
	Resource string `json:"resource,omitempty"`
	// The object's namespace.
	Namespace string `json:"namespace,omitempty"`
	// The object's name.
	Name string `json:"name,omitempty"`
	// Affect only this many requests.
	Times int `json:"times,omitempty"`
	// Affect only this share of the requests, from 0 to 1.
	Probability float64 `json:"probability,omitempty"`
	// Chooses that share.
	Seed uint64 `json:"seed,omitempty"`
	// Respond with this HTTP status, without executing the request.
	Status int `json:"status,omitempty"`
	// Delay the request by this much wall time, such as 200ms.
	Latency time.Duration `json:"latency,string,omitempty"`
	// Execute the request, and then abort the response.
	LoseReply bool `json:"loseReply,omitempty"`
	// Delay a watch's events, such as by 2s. Like the next two, it also affects watches that are already open.
	WatchDelay time.Duration `json:"watchDelay,string,omitempty"`
	// End a watch as a timeout does.
	CloseWatch bool `json:"closeWatch,omitempty"`
	// End a watch with 410 Gone, so that the client has to list again.
	ExpireWatch bool `json:"expireWatch,omitempty"`
}

// FaultStatus counts a fault's effects.
// +k8s:openapi-gen=true
type FaultStatus struct {
	// How many requests it has affected.
	// +optional
	Fired int `json:"fired"`
}

// FaultList is a list of Faults.
// +k8s:openapi-gen=true
type FaultList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// The Faults.
	Items []Fault `json:"items"`
}

// plainFaultSpec has no JSON methods.
type plainFaultSpec FaultSpec

// faultJSON is a FaultSpec whose durations are written with their units. metav1.Duration's errors would not name the field.
type faultJSON struct {
	*plainFaultSpec
	Latency    string `json:"latency,omitempty"`
	WatchDelay string `json:"watchDelay,omitempty"`
}

func textOf(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func parseDuration(field, text string) (time.Duration, error) {
	d, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil {
		return 0, fmt.Errorf("spec.%s: %w", field, err)
	}
	return d, nil
}

// MarshalJSON implements json.Marshaler.
func (s FaultSpec) MarshalJSON() ([]byte, error) {
	return json.Marshal(faultJSON{(*plainFaultSpec)(&s), textOf(s.Latency), textOf(s.WatchDelay)})
}

// UnmarshalJSON implements json.Unmarshaler. It refuses unknown keys, because a misspelt one would widen the fault.
func (s *FaultSpec) UnmarshalJSON(data []byte) error {
	decoded := faultJSON{plainFaultSpec: (*plainFaultSpec)(s)}
	if err := strictjson.Decode(data, &decoded); err != nil {
		return err
	}
	latency, badLatency := parseDuration("latency", decoded.Latency)
	watchDelay, badDelay := parseDuration("watchDelay", decoded.WatchDelay)
	s.Latency, s.WatchDelay = latency, watchDelay
	return cmp.Or(badLatency, badDelay)
}

// String lists the fields that are set, as JSON.
func (s FaultSpec) String() string {
	// Only a probability of NaN fails, and no such fault is stored.
	text, _ := json.Marshal(s)
	return string(text)
}
