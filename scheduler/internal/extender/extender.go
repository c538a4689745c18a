// Package extender speaks kube-scheduler's HTTP extender protocol.
package extender

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	configv1 "k8s.io/kube-scheduler/config/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/minicp-dev/minicp/internal/health"
	"github.com/minicp-dev/minicp/scheduler/framework"
	"github.com/minicp-dev/minicp/scheduler/internal/preemption"
)

const defaultTimeout = 5 * time.Second

// Extender is one configured extender.
type Extender struct {
	config configv1.Extender
	client *http.Client
	log    logr.Logger
}

// New checks an extender's configuration. It makes no call.
func New(config configv1.Extender, log logr.Logger) (*Extender, error) {
	if config.PrioritizeVerb != "" && config.Weight <= 0 {
		return nil, errors.New("prioritizeVerb needs a positive weight")
	}
	var settings rest.TLSClientConfig
	if t := config.TLSConfig; t != nil {
		settings = rest.TLSClientConfig{
			Insecure: t.Insecure, ServerName: t.ServerName, CertFile: t.CertFile, KeyFile: t.KeyFile, CAFile: t.CAFile,
			CertData: t.CertData, KeyData: t.KeyData, CAData: t.CAData,
		}
	}
	// This is what enableHTTPS means to kube-scheduler.
	if config.EnableHTTPS && settings.CAFile == "" && len(settings.CAData) == 0 {
		settings.Insecure = true
	}
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: settings})
	if err != nil {
		return nil, fmt.Errorf("tlsConfig: %w", err)
	}
	return &Extender{config, &http.Client{
		Transport: &http.Transport{TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: 16},
		Timeout:   cmp.Or(config.HTTPTimeout.Duration, defaultTimeout),
	}, log}, nil
}

// Name is the extender's URL.
func (e *Extender) Name() string { return e.config.URLPrefix }

// Close ends the connections that are kept open.
func (e *Extender) Close() { e.client.CloseIdleConnections() }

// Interested reports whether the pod asks for a resource that the extender manages, if it names any.
func (e *Extender) Interested(pod *corev1.Pod) bool {
	return len(e.config.ManagedResources) == 0 || slices.ContainsFunc(e.config.ManagedResources, func(managed configv1.ExtenderManagedResource) bool {
		asks := func(container corev1.Container) bool {
			_, requested := container.Resources.Requests[corev1.ResourceName(managed.Name)]
			_, limited := container.Resources.Limits[corev1.ResourceName(managed.Name)]
			return requested || limited
		}
		return slices.ContainsFunc(pod.Spec.Containers, asks) || slices.ContainsFunc(pod.Spec.InitContainers, asks)
	})
}

func call[Result, Args any](ctx context.Context, e *Extender, verb string, args Args) (result Result, err error) {
	body, err := json.Marshal(args)
	if err != nil {
		return result, err
	}
	address := strings.TrimRight(e.config.URLPrefix, "/") + "/" + verb
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	request.Header.Set("Content-Type", "application/json")
	defer health.Pause(ctx)()
	response, err := e.client.Do(request)
	if err != nil {
		return result, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return result, fmt.Errorf("failed %s with extender at URL %s, code %d", verb, address, response.StatusCode)
	}
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("reading the answer of the extender at %s: %w", address, err)
	}
	return result, nil
}

// ignoreIfIgnorable drops the error of an ignorable extender.
func (e *Extender) ignoreIfIgnorable(err error) error {
	if e.config.Ignorable {
		e.log.Error(err, "Skipping an ignorable extender", "extender", e.Name())
		return nil
	}
	return err
}

func (e *Extender) args(pod *corev1.Pod, nodes []*framework.NodeInfo) extenderv1.ExtenderArgs {
	if e.config.NodeCacheCapable {
		names := make([]string, len(nodes))
		for i, node := range nodes {
			names[i] = node.Node.Name
		}
		return extenderv1.ExtenderArgs{Pod: pod, NodeNames: &names}
	}
	list := &corev1.NodeList{Items: make([]corev1.Node, len(nodes))}
	for i, node := range nodes {
		list.Items[i] = *node.Node
	}
	return extenderv1.ExtenderArgs{Pod: pod, Nodes: list}
}

// Filter implements engine.Extender.
func (e *Extender) Filter(ctx context.Context, pod *corev1.Pod, nodes []*framework.NodeInfo) (map[string]*framework.Status, error) {
	if e.config.FilterVerb == "" {
		return nil, nil
	}
	result, err := call[extenderv1.ExtenderFilterResult](ctx, e, e.config.FilterVerb, e.args(pod, nodes))
	if err == nil && result.Error != "" {
		err = errors.New(result.Error)
	}
	if err != nil {
		return nil, e.ignoreIfIgnorable(err)
	}
	passed := sets.New[string]()
	if e.config.NodeCacheCapable && result.NodeNames != nil {
		passed.Insert(*result.NodeNames...)
	} else if result.Nodes != nil {
		for i := range result.Nodes.Items {
			passed.Insert(result.Nodes.Items[i].Name)
		}
	}
	rejected := map[string]*framework.Status{}
	for _, node := range nodes {
		name := node.Node.Name
		if passed.Has(name) {
			continue
		}
		reason, unresolvable := result.FailedAndUnresolvableNodes[name]
		reason = cmp.Or(reason, result.FailedNodes[name], "node(s) were ruled out by an extender")
		rejected[name] = &framework.Status{Reasons: []string{reason}, Unresolvable: unresolvable}
	}
	return rejected, nil
}

// Prioritize implements engine.Extender. As in Kubernetes, a failure here never stops a pod.
func (e *Extender) Prioritize(ctx context.Context, pod *corev1.Pod, nodes []*framework.NodeInfo) map[string]int64 {
	if e.config.PrioritizeVerb == "" {
		return nil
	}
	list, err := call[extenderv1.HostPriorityList](ctx, e, e.config.PrioritizeVerb, e.args(pod, nodes))
	if err != nil {
		e.log.Error(err, "Scoring without an extender", "extender", e.Name())
		return nil
	}
	scores := make(map[string]int64, len(list))
	for _, entry := range list {
		scores[entry.Host] += entry.Score * e.config.Weight * (framework.MaxScore / extenderv1.MaxExtenderPriority)
	}
	return scores
}

// Bind implements engine.Extender. If an ignorable extender fails, the default binder takes over.
func (e *Extender) Bind(ctx context.Context, pod *corev1.Pod, node string) (bool, error) {
	if e.config.BindVerb == "" || !e.Interested(pod) {
		return false, nil
	}
	result, err := call[extenderv1.ExtenderBindingResult](ctx, e, e.config.BindVerb,
		extenderv1.ExtenderBindingArgs{PodName: pod.Name, PodNamespace: pod.Namespace, PodUID: pod.UID, Node: node})
	if err == nil && result.Error != "" {
		err = errors.New(result.Error)
	}
	if err != nil && e.ignoreIfIgnorable(err) == nil {
		return false, nil
	}
	return true, err
}

// ProcessPreemption implements preemption.Extender.
func (e *Extender) ProcessPreemption(ctx context.Context, pod *corev1.Pod, candidates []*preemption.DryRun) ([]*preemption.DryRun, error) {
	if e.config.PreemptVerb == "" || !e.Interested(pod) {
		return candidates, nil
	}
	result, err := call[extenderv1.ExtenderPreemptionResult](ctx, e, e.config.PreemptVerb, e.preemptionArgs(pod, candidates))
	if err != nil {
		return candidates, e.ignoreIfIgnorable(err)
	}
	var kept []*preemption.DryRun
	var victims [][]*framework.PodInfo
	for _, candidate := range candidates {
		answer, pods := result.NodeNameToMetaVictims[candidate.Node.Node.Name], candidate.Node.Pods
		if answer == nil || len(answer.Pods) == 0 {
			continue
		}
		var chosen []*framework.PodInfo
		for _, meta := range answer.Pods {
			at := slices.IndexFunc(pods, func(other *framework.PodInfo) bool { return meta != nil && string(other.Pod.UID) == meta.UID })
			if at < 0 {
				return candidates, e.ignoreIfIgnorable(fmt.Errorf("extender %s chose a victim that is not on node %s", e.Name(), candidate.Node.Node.Name))
			}
			chosen = append(chosen, pods[at])
		}
		kept, victims = append(kept, candidate), append(victims, chosen)
	}
	for i, candidate := range kept {
		candidate.Victims, candidate.Violations = victims[i], result.NodeNameToMetaVictims[candidate.Node.Node.Name].NumPDBViolations
	}
	return kept, nil
}

func (e *Extender) preemptionArgs(pod *corev1.Pod, candidates []*preemption.DryRun) extenderv1.ExtenderPreemptionArgs {
	victims, metaVictims := map[string]*extenderv1.Victims{}, map[string]*extenderv1.MetaVictims{}
	for _, candidate := range candidates {
		name := candidate.Node.Node.Name
		victims[name] = &extenderv1.Victims{NumPDBViolations: candidate.Violations}
		metaVictims[name] = &extenderv1.MetaVictims{NumPDBViolations: candidate.Violations}
		for _, victim := range candidate.Victims {
			victims[name].Pods = append(victims[name].Pods, victim.Pod)
			metaVictims[name].Pods = append(metaVictims[name].Pods, &extenderv1.MetaPod{UID: string(victim.Pod.UID)})
		}
	}
	if e.config.NodeCacheCapable {
		return extenderv1.ExtenderPreemptionArgs{Pod: pod, NodeNameToMetaVictims: metaVictims}
	}
	return extenderv1.ExtenderPreemptionArgs{Pod: pod, NodeNameToVictims: victims}
}
