package hostprocess

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/minicp-dev/minicp/internal/hostrun"
)

// root is a run's private directory. It has the kubeconfig, its token, and a directory that stands for the container's /.
type root struct {
	dir string
	// container confines what the cluster sends to that directory, also if the process has put a link there.
	container *os.Root
	volumes   map[string][]hostrun.File // by mount path
}

func newRoot() (*root, error) {
	dir, err := os.MkdirTemp("", "minicp-run-")
	if err != nil {
		return nil, err
	}
	r := &root{dir: dir, volumes: map[string][]hostrun.File{}}
	if err = os.MkdirAll(filepath.Join(r.files(), "tmp"), 0o700); err == nil {
		r.container, err = os.OpenRoot(r.files())
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return r, nil
}

func (r *root) files() string { return filepath.Join(r.dir, "root") }

func (r *root) remove() error { return errors.Join(r.container.Close(), os.RemoveAll(r.dir)) }

func (r *root) setToken(token string) error {
	return atomicwriter.WriteFile(filepath.Join(r.dir, "token"), []byte(token), 0o600)
}

func relative(name string) string { return filepath.FromSlash(path.Join(".", path.Clean("/"+name))) }

// setVolume makes the copy of a volume equal to it. Each file is replaced in one step.
func (r *root) setVolume(volume hostrun.Volume) error {
	for _, old := range slices.Backward(r.volumes[volume.Path]) {
		if !slices.ContainsFunc(volume.Files, func(f hostrun.File) bool { return f.Path == old.Path && f.Mode.IsDir() == old.Mode.IsDir() }) {
			if err := r.container.RemoveAll(relative(old.Path)); err != nil {
				return err
			}
		}
	}
	r.volumes[volume.Path] = volume.Files
	for _, file := range volume.Files {
		if err := r.write(file); err != nil {
			return fmt.Errorf("copying %s: %w", file.Path, err)
		}
	}
	return nil
}

func (r *root) write(file hostrun.File) error {
	const pending = ".minicp-pending"
	name := relative(file.Path)
	if file.Mode.IsDir() {
		return r.container.MkdirAll(name, 0o700)
	} else if err := r.container.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	} else if err := r.container.WriteFile(pending, file.Data, 0o600); err != nil {
		return err
	} else if err := r.container.Chmod(pending, file.Mode.Perm()|0o400); err != nil {
		return err
	}
	return r.container.Rename(pending, name)
}

// onHost returns where a path in one of the volumes is on the host. Any other text stays as it is.
func (r *root) onHost(value string) string {
	for mount := range r.volumes {
		if mount != "/" && strings.HasPrefix(value+"/", mount+"/") {
			return filepath.Join(r.files(), relative(value))
		}
	}
	return value
}

// writeKubeconfig takes the server from the user's configuration, and none of the user's credentials.
func (r *root) writeKubeconfig(user *rest.Config, namespace string) (string, error) {
	const name = "minicp-run"
	file := filepath.Join(r.dir, "kubeconfig")
	return file, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {TokenFile: filepath.Join(r.dir, "token")}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: user.Host, TLSServerName: user.ServerName, InsecureSkipTLSVerify: user.Insecure,
			CertificateAuthority: user.CAFile, CertificateAuthorityData: user.CAData,
		}},
	}, file)
}
