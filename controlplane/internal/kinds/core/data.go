package core

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/minicp-dev/minicp/controlplane/internal/check"
	"github.com/minicp-dev/minicp/controlplane/internal/kinds/fill"
	"github.com/minicp-dev/minicp/controlplane/internal/registry"
)

const immutableMessage = "field is immutable when `immutable` is set"

// ConfigMaps declares ConfigMap.
func ConfigMaps() registry.Declaration {
	type T = *corev1.ConfigMap
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "configmaps", ShortNames: []string{"cm"}, Namespaced: true,
		Validate: func(root *check.Field, cm T) {
			root.At("").MaxLength(validateData(root.At("data"), cm.Data)+validateData(root.At("binaryData"), cm.BinaryData), corev1.MaxSecretSize)
			for key := range cm.BinaryData {
				_, twice := cm.Data[key]
				root.At("data").Key(key).InvalidIf(twice, key, "duplicate of key present in binaryData")
			}
		},
		ValidateUpdate: func(root *check.Field, cm, old T) {
			if ptr.Deref(old.Immutable, false) {
				root.At("immutable").ForbidIf(!ptr.Deref(cm.Immutable, false), immutableMessage)
				root.At("data").ForbidIf(!maps.Equal(cm.Data, old.Data), immutableMessage)
				root.At("binaryData").ForbidIf(!maps.EqualFunc(cm.BinaryData, old.BinaryData, bytes.Equal), immutableMessage)
			}
		},
		Columns: []registry.Column[T]{
			registry.Number("Data", func(cm T) int { return len(cm.Data) + len(cm.BinaryData) }).Typed("string"),
			registry.Age[T](),
		},
	}
}

// validateData checks the keys, and returns the size of the values.
func validateData[V string | []byte](f *check.Field, data map[string]V) (size int) {
	for key, value := range data {
		f.Key(key).Is(key, validation.IsConfigMapKey)
		size += len(value)
	}
	return size
}

// Secrets declares Secret.
func Secrets() registry.Declaration {
	type T = *corev1.Secret
	secretType := func(secret T) string { return string(secret.Type) }
	mergeStringData := func(secret T) {
		for key, value := range secret.StringData {
			fill.Key(&secret.Data, key, []byte(value))
		}
		secret.StringData = nil
	}
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "secrets", Namespaced: true,
		Default: func(secret T) {
			fill.Zero(&secret.Type, corev1.SecretTypeOpaque)
			mergeStringData(secret)
		},
		Validate: validateSecret,
		ValidateUpdate: func(root *check.Field, secret, old T) {
			root.At("type").Immutable(secret.Type, old.Type)
			if ptr.Deref(old.Immutable, false) {
				root.At("immutable").ForbidIf(!ptr.Deref(secret.Immutable, false), immutableMessage)
				root.At("data").ForbidIf(!maps.EqualFunc(secret.Data, old.Data, bytes.Equal), immutableMessage)
			}
		},
		Warnings: func(secret T) []string {
			if secret.Type == corev1.SecretTypeTLS {
				if _, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
					return []string{err.Error()}
				}
			}
			return nil
		},
		Fields: map[string]func(T) string{"type": secretType},
		Columns: []registry.Column[T]{
			registry.Text("Type", secretType),
			registry.Number("Data", func(secret T) int { return len(secret.Data) }).Typed("string"),
			registry.Age[T](),
		},
	}
}

func validateSecret(root *check.Field, secret *corev1.Secret) {
	data := root.At("data")
	data.MaxLength(validateData(data, secret.Data), corev1.MaxSecretSize)
	has := func(key string) bool { _, present := secret.Data[key]; return present }
	need := func(key string) bool { return data.Key(key).RequireIf(!has(key), "") }
	needJSON := func(key string) {
		if err := json.Unmarshal(secret.Data[key], &map[string]json.RawMessage{}); need(key) && err != nil {
			data.Key(key).Invalid("<secret contents redacted>", err.Error())
		}
	}
	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		root.At("metadata.annotations").Key(corev1.ServiceAccountNameKey).Require(secret.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		needJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey) {
			need(corev1.BasicAuthUsernameKey)
			need(corev1.BasicAuthPasswordKey)
		}
	case corev1.SecretTypeSSHAuth:
		data.Key(corev1.SSHAuthPrivateKey).RequireIf(len(secret.Data[corev1.SSHAuthPrivateKey]) == 0, "")
	case corev1.SecretTypeTLS:
		need(corev1.TLSCertKey)
		need(corev1.TLSPrivateKeyKey)
	}
}

// EnforceMountableSecrets is the annotation that limits a service account's pods to the Secrets that it lists.
const EnforceMountableSecrets = "kubernetes.io/enforce-mountable-secrets"

// ServiceAccounts declares ServiceAccount.
func ServiceAccounts() registry.Declaration {
	type T = *corev1.ServiceAccount
	return registry.Kind[T]{
		GroupVersion: corev1.SchemeGroupVersion, Plural: "serviceaccounts", ShortNames: []string{"sa"}, Namespaced: true,
		Prune: func(account T) {
			for i, secret := range account.Secrets {
				account.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
			}
		},
		Warnings: func(account T) []string {
			if _, annotated := account.Annotations[EnforceMountableSecrets]; annotated {
				return []string{"metadata.annotations[" + EnforceMountableSecrets + "]: deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets"}
			}
			return nil
		},
		Columns: []registry.Column[T]{
			registry.Number("Secrets", func(account T) int { return len(account.Secrets) }).Typed("string").Before(35),
			registry.Age[T](),
		},
		ReturnDeleted: true,
	}
}
