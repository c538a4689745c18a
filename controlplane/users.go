package controlplane

import (
	"errors"

	"k8s.io/client-go/rest"
)

// UserConfig returns a client configuration with a new certificate for a user,
// who may do just what RBAC grants them and their groups.
func (c *Cluster) UserConfig(name string, groups ...string) (*rest.Config, error) {
	if name == "" {
		return nil, errors.New("a user needs a name")
	}
	pair, err := c.keys.Authority.Client(name, groups...)
	if err != nil {
		return nil, err
	}
	config := c.RESTConfig()
	config.CertData, config.KeyData = pair.CertificatePEM, pair.KeyPEM
	return config, nil
}
