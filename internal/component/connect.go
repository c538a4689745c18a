package component

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/minicp-dev/minicp/internal/activity"
	"github.com/minicp-dev/minicp/internal/clock"
	"github.com/minicp-dev/minicp/internal/kube"
	"github.com/minicp-dev/minicp/internal/recorder"
)

// Connect returns the Env of a component that runs outside a control plane, against any API server. The caller starts
// the informers and runs the recorder.
//
// CatchUp does nothing in this Env, so the component may plan from stale caches. Use it only for components whose
// writes are all safe to repeat, such as the kubelets.
func Connect(config *rest.Config, component string, log logr.Logger) (env Env, err error) {
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent = -1, component
	env = Env{Component: component, Config: config, Log: log, Activity: &activity.Counter{}, CatchUp: func(context.Context) error { return nil }}
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return env, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return env, err
	}
	env.Client = func() kubernetes.Interface { return typed }
	env.API = kube.NewRESTAPI(env.Client, client, nil)
	env.Informers = informers.NewSharedInformerFactory(typed, 0)
	env.Clock = clock.New(env.Activity, 0)
	env.Events = recorder.New(env.API, env.Clock, env.Activity)
	return env, nil
}
