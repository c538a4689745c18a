// Package streams serves the subresources that lead into a pod: log, exec, attach, portforward and the proxies.
package streams

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/minicp-dev/minicp/controlplane/internal/registry"
	"github.com/minicp-dev/minicp/internal/informer"
	"github.com/minicp-dev/minicp/kubeletsim/containers"
)

// Declarations lists the subresources. runtime is called only when a request is served.
func Declarations(runtime func() *containers.Runtime) []registry.Declaration {
	core := func(plural string, wire func(backend) map[string]rest.Storage) registry.Declaration {
		return registry.Virtual{GroupVersion: corev1.SchemeGroupVersion, Plural: plural, Storages: func(host *registry.Host) map[string]rest.Storage {
			core := host.Informers.Core().V1()
			return wire(backend{runtime, host.Authorizer, informer.CacheOf[*corev1.Pod](core.Pods()), informer.CacheOf[*corev1.Service](core.Services()), informer.CacheOf[*corev1.Node](core.Nodes())})
		}}
	}
	return []registry.Declaration{
		core("pods", func(b backend) map[string]rest.Storage {
			return map[string]rest.Storage{
				"log": newLogs(b), "exec": connecter[*corev1.PodExecOptions]{b.exec}, "attach": connecter[*corev1.PodAttachOptions]{b.attach},
				"portforward": connecter[*corev1.PodPortForwardOptions]{b.portForward}, "proxy": proxyConnecter[*corev1.PodProxyOptions](b.podProxy),
			}
		}),
		core("services", func(b backend) map[string]rest.Storage {
			return map[string]rest.Storage{"proxy": proxyConnecter[*corev1.ServiceProxyOptions](b.serviceProxy)}
		}),
		core("nodes", func(b backend) map[string]rest.Storage {
			return map[string]rest.Storage{"proxy": proxyConnecter[*corev1.NodeProxyOptions](b.nodeProxy)}
		}),
	}
}

type backend struct {
	runtime    func() *containers.Runtime
	authorizer authorizer.UnconditionalAuthorizer
	pods       informer.Cache[*corev1.Pod]
	services   informer.Cache[*corev1.Service]
	nodes      informer.Cache[*corev1.Node]
}

func (b backend) pod(ctx context.Context, name string) (*corev1.Pod, error) {
	if pod := b.pods.Get(request.NamespaceValue(ctx), name); pod != nil {
		return pod, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
}

// containerName applies the default of a request that names none.
func containerName(pod *corev1.Pod, given string) (string, error) {
	var names []string
	for _, container := range pod.Spec.Containers {
		names = append(names, container.Name)
	}
	if given == "" && len(names) != 1 {
		return "", apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", pod.Name, names))
	}
	return cmp.Or(given, names[0]), nil
}

type connectFunc[O runtime.Object] func(ctx context.Context, name string, options O, responder rest.Responder) (http.Handler, error)

// connecter is a rest.Connecter with options of type O.
type connecter[O runtime.Object] struct{ connect connectFunc[O] }

func (connecter[O]) New() runtime.Object {
	return reflect.New(reflect.TypeFor[O]().Elem()).Interface().(O)
}

func (connecter[O]) Destroy() {}

func (connecter[O]) ConnectMethods() []string { return []string{http.MethodGet, http.MethodPost} }

func (c connecter[O]) NewConnectOptions() (runtime.Object, bool, string) { return c.New(), false, "" }

func (c connecter[O]) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	return c.connect(ctx, name, options.(O), responder)
}

// withPath is a connecter that takes any method, and the rest of the path.
type withPath[O runtime.Object] struct{ connecter[O] }

func proxyConnecter[O runtime.Object](connect connectFunc[O]) rest.Storage {
	return withPath[O]{connecter[O]{connect}}
}

func (withPath[O]) ConnectMethods() []string {
	return []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions}
}

func (c withPath[O]) NewConnectOptions() (runtime.Object, bool, string) { return c.New(), true, "path" }
