package operator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// adminPort is where a member takes orders.
const adminPort = 8008

// adminTimeout bounds a call, so that a member which hangs does not hold up the operator.
const adminTimeout = 5 * time.Second

// Failover keeps one Ready member of each Database the primary, by calling its admin port.
type Failover struct {
	client client.Client
	// admin must reach the pods: in a cluster that is http.DefaultClient, and in a test cp.HTTPClient().
	admin *http.Client
}

// SetupFailover adds the failover controller to a manager.
func SetupFailover(manager ctrl.Manager, admin *http.Client) error {
	databaseOf := func(_ context.Context, pod client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: pod.GetLabels()[databaseLabel]}}}
	}
	return ctrl.NewControllerManagedBy(manager).Named("failover").For(&Database{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(databaseOf)).Complete(&Failover{manager.GetClient(), admin})
}

// Reconcile implements reconcile.Reconciler.
func (f *Failover) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db, pods := &Database{}, &corev1.PodList{}
	if err := f.client.Get(ctx, request.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	} else if err := f.client.List(ctx, pods, client.InNamespace(db.Namespace), client.MatchingLabels{databaseLabel: db.Name}); err != nil {
		return ctrl.Result{}, err
	}
	ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
	if len(ready) == 0 {
		return ctrl.Result{}, nil
	}
	if i := slices.IndexFunc(ready, func(pod corev1.Pod) bool { return pod.Name == db.Status.Primary }); i >= 0 {
		// A member that has restarted has forgotten its role, so it is told again.
		return ctrl.Result{}, f.promote(ctx, &ready[i])
	}
	// The choice is stored before it is acted on, so that an operator that crashes cannot promote two members.
	db.Status.Primary = slices.MinFunc(ready, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) }).Name
	return ctrl.Result{}, f.client.Status().Update(ctx, db)
}

func (f *Failover) promote(ctx context.Context, member *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+net.JoinHostPort(member.Status.PodIP, strconv.Itoa(adminPort))+"/promote", nil)
	if err != nil {
		return err
	}
	response, err := f.admin.Do(request)
	if err != nil {
		return err
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("promoting %s: %s", member.Name, response.Status)
	}
	return nil
}
