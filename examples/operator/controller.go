package operator

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const keyLifetime = time.Hour

// databaseLabel is on each member, and names its Database.
const databaseLabel = "example.com/database"

// Reconciler keeps Databases.
type Reconciler struct {
	client client.Client
	// nameBackup is a field so that a test can show what a worse choice leads to.
	nameBackup func(*Database, *batchv1.Job)
}

// Setup adds the controller and the webhook to a manager.
func Setup(manager ctrl.Manager) error {
	if err := ctrl.NewWebhookManagedBy(manager, &Database{}).WithValidator(validator{}).Complete(); err != nil {
		return err
	}
	return SetupController(manager)
}

// SetupController adds the controller alone.
func SetupController(manager ctrl.Manager) error { return addController(manager, nameByNumber) }

func addController(manager ctrl.Manager, nameBackup func(*Database, *batchv1.Job)) error {
	return ctrl.NewControllerManagedBy(manager).For(&Database{}).Owns(&appsv1.StatefulSet{}).
		Complete(&Reconciler{client: manager.GetClient(), nameBackup: nameBackup})
}

// nameByNumber makes a second attempt at the same backup collide with the first.
func nameByNumber(db *Database, job *batchv1.Job) {
	job.Name = fmt.Sprintf("%s-backup-%d", db.Name, db.Spec.Backup)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db := &Database{}
	if err := r.client.Get(ctx, request.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := db.deepCopy()
	set := statefulSetOf(db)
	if _, err := ctrl.CreateOrUpdate(ctx, r.client, set, func() error {
		set.Spec.Replicas = &db.Spec.Replicas
		return ctrl.SetControllerReference(db, set, r.client.Scheme())
	}); err != nil {
		return ctrl.Result{}, err
	}
	if db.Spec.Backup > db.Status.Backup {
		if err := r.startBackup(ctx, db); err != nil {
			return ctrl.Result{}, err
		}
	}
	age := time.Since(db.CreationTimestamp.Time)
	db.Status.KeyVersion = int64(age / keyLifetime)
	result := ctrl.Result{RequeueAfter: keyLifetime - age%keyLifetime}

	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Counted", ObservedGeneration: db.Generation,
		Message: fmt.Sprintf("%d of %d members are ready", set.Status.ReadyReplicas, db.Spec.Replicas)}
	if set.Status.ReadyReplicas == db.Spec.Replicas {
		ready.Status = metav1.ConditionTrue
	}
	if meta.SetStatusCondition(&db.Status.Conditions, ready); equality.Semantic.DeepEqual(db.Status, before.Status) {
		return result, nil
	}
	if err := r.client.Status().Update(ctx, db); err != nil {
		return ctrl.Result{}, err
	}
	return result, nil
}

func (r *Reconciler) startBackup(ctx context.Context, db *Database) error {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace}}
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "backup", Image: "example.com/backup:1"}}}
	r.nameBackup(db, job)
	if err := ctrl.SetControllerReference(db, job, r.client.Scheme()); err != nil {
		return err
	}
	err := r.client.Create(ctx, job)
	db.Status.Backup, db.Status.BackupJob = db.Spec.Backup, job.Name
	return client.IgnoreAlreadyExists(err)
}

func statefulSetOf(db *Database) *appsv1.StatefulSet {
	labels := map[string]string{databaseLabel: db.Name}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name},
		Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: "db", Image: "example.com/db:1", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
				ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"db", "ping"}}}},
			}}}},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			}}},
		},
	}
}
