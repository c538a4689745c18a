package pki

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Files is where a cluster keeps its keys.
type Files interface {
	ReadFile(name string) ([]byte, error)
	WriteFile(name string, data []byte) error
}

// Cluster is the keys of one cluster.
type Cluster struct {
	// Authority signs the server's certificate and those of all clients.
	Authority *Pair
	Serving   *Renewing
	Admin     *Renewing
	// Tokens signs service account tokens.
	Tokens *Pair
	// ProxyAuthority signs the certificate that vouches for users to extension API servers.
	ProxyAuthority *Pair
}

// Load reads a cluster's keys, and makes those that are missing, near their end
// or, for the server, lack one of the names.
func Load(files Files, serverNames []string) (*Cluster, error) {
	var (
		c   Cluster
		err error
	)
	keep := func(*Pair) bool { return true }
	current := func(p *Pair) bool {
		return p.fresh() && p.Certificate.CheckSignatureFrom(c.Authority.Certificate) == nil
	}
	if c.Authority, err = load(files, "ca.pem", keep, func() (*Pair, error) { return NewAuthority("minicp-ca") }); err != nil {
		return nil, err
	}
	if c.Tokens, err = load(files, "service-account.pem", keep, func() (*Pair, error) { return NewAuthority("minicp-tokens") }); err != nil {
		return nil, err
	}
	if c.ProxyAuthority, err = load(files, "front-proxy-ca.pem", keep, func() (*Pair, error) { return NewAuthority("minicp-front-proxy-ca") }); err != nil {
		return nil, err
	}
	if c.Admin, err = loadRenewing(files, "admin.pem", current, func() (*Pair, error) { return c.Authority.Client("admin", "system:masters") }); err != nil {
		return nil, err
	}
	c.Serving, err = loadRenewing(files, "server.pem", func(p *Pair) bool {
		return current(p) && !slices.ContainsFunc(serverNames, func(name string) bool { return p.Certificate.VerifyHostname(name) != nil })
	}, func() (*Pair, error) { return c.Authority.Serving(serverNames...) })
	return &c, err
}

func load(files Files, name string, usable func(*Pair) bool, issue func() (*Pair, error)) (*Pair, error) {
	data, err := files.ReadFile(name)
	if err == nil {
		pair, err := Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s in the data dir is damaged (%w): restore it, or remove it to have a new one made", name, err)
		}
		if usable(pair) {
			return pair, nil
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return save(files, name, issue)
}

func save(files Files, name string, issue func() (*Pair, error)) (*Pair, error) {
	pair, err := issue()
	if err != nil {
		return nil, err
	}
	return pair, files.WriteFile(name, pair.PEM())
}
