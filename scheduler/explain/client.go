package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Path is where minicp's API server serves explanations. RBAC grants it as the
// non-resource URL "/minicp/explain/*", with the verbs get and post.
const Path = "/minicp/explain/"

// For asks a cluster about one of its pods.
func For(ctx context.Context, client kubernetes.Interface, namespace, name string) (*Pod, error) {
	return read(client.CoreV1().RESTClient().Get().AbsPath(Path).Namespace(namespace).Resource("pods").Name(name).Do(ctx))
}

// ForNew asks a cluster what would become of a pod. A dry-run create comes first,
// so that defaults, admission and the caller's permissions apply.
func ForNew(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (*Pod, error) {
	pod = pod.DeepCopy()
	pod.Namespace, pod.ResourceVersion, pod.UID = cmp.Or(pod.Namespace, metav1.NamespaceDefault), "", ""
	pods, dryRun := client.CoreV1().Pods(pod.Namespace), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	admitted, err := pods.Create(ctx, pod, dryRun)
	if apierrors.IsAlreadyExists(err) {
		// The name is taken, so explain another pod with the same spec.
		pod.Name, pod.GenerateName = "", pod.Name+"-"
		admitted, err = pods.Create(ctx, pod, dryRun)
	}
	if err != nil {
		return nil, fmt.Errorf("the pod would not be created: %w", err)
	}
	body, err := json.Marshal(admitted)
	if err != nil {
		return nil, err
	}
	return read(client.CoreV1().RESTClient().Post().AbsPath(Path).Namespace(pod.Namespace).Resource("pods").
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx))
}

func read(result rest.Result) (*Pod, error) {
	if err := result.Error(); apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		return nil, errors.New("this cluster serves no explanations: only minicp's API server does")
	} else if err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	explanation := &Pod{}
	if err := json.Unmarshal(body, explanation); err != nil {
		return nil, fmt.Errorf("reading the explanation: %w", err)
	}
	return explanation, nil
}
