package cli

import (
	"encoding/json"
	"testing"
)

func TestParseDevices(t *testing.T) {
	group, err := parseDevices("gpu.example.com=8,model=a100,numa=1,ecc=true,capacity.memory=80Gi,extendedResourceName=example.com/gpu,shared=true")
	got, _ := json.Marshal(group)
	const want = `{"driver":"gpu.example.com","count":8,"attributes":{"ecc":{"bool":true},"model":{"string":"a100"},"numa":{"int":1}},` +
		`"capacity":{"memory":"80Gi"},"shared":true,"extendedResourceName":"example.com/gpu"}`
	if err != nil || string(got) != want {
		t.Errorf("got %s and %v", got, err)
	}
	for _, text := range []string{"", "gpu.example.com", "gpu.example.com=0", "gpu.example.com=many", "a=1,capacity.memory=much", "a=1,shared=maybe"} {
		if _, err := parseDevices(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
