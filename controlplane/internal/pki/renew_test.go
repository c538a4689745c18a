package pki

import (
	"io/fs"
	"testing"
	"testing/synctest"
	"time"
)

type memory map[string][]byte

func (m memory) ReadFile(name string) ([]byte, error) {
	if data, ok := m[name]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func (m memory) WriteFile(name string, data []byte) error {
	m[name] = data
	return nil
}

func TestCertificatesRenewWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, names := memory{}, []string{"localhost"}
		keys, err := Load(files, names)
		if err != nil {
			t.Fatal(err)
		}
		first := keys.Serving.Current()
		time.Sleep(year / 2)
		if keys.Serving.Current() != first {
			t.Error("a certificate with half its life left was replaced")
		}
		time.Sleep(year/2 - time.Hour)
		for _, pair := range []*Pair{keys.Serving.Current(), keys.Admin.Current()} {
			if left := time.Until(pair.Certificate.NotAfter); left != year || pair.Certificate.CheckSignatureFrom(keys.Authority.Certificate) != nil {
				t.Errorf("%s has %s left, or another authority", pair.Certificate.Subject, left)
			}
		}
		again, err := Load(files, names)
		if err != nil || !again.Serving.Current().Certificate.Equal(keys.Serving.Current().Certificate) {
			t.Errorf("the renewed certificate was not kept: %v", err)
		}
	})
}
