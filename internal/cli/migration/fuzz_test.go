package migration

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// The check reads MetalLB's flags, image and list of links, and kube-proxy's configuration.
func FuzzCheck(f *testing.F) {
	f.Add("--port 7472 --ml-bindport=7000 -lb-class=a --ml-wan-config", "metallb/speaker:v0.14.9", `announcedInterfacesToExclude: ["^eth.*", "^lo$"]`, "{mode: ipvs}")
	f.Add("", "", `announcedInterfacesToExclude: ["*.100"]`, "")
	f.Fuzz(func(t *testing.T, args, image, exclusions, proxy string) {
		w := newWorld()
		w.Speaker.container().Args, w.Speaker.container().Image, w.ProxyConfig = strings.Fields(args), image, proxy
		w.Controller.container().Args = strings.Fields(args)
		w.Speaker.Spec.Template.Spec.Volumes = []corev1.Volume{*parse[corev1.Volume]("{configMap: {name: links}}")}
		w.ConfigMaps["links"] = map[string]string{"excludel2.yaml": exclusions}
		report := w.check()
		if _, err := json.Marshal(report); err != nil {
			t.Fatal(err)
		}
		// Berth's speakers get these after MetalLB's have stopped, and must be able to start.
		for _, arg := range report.Values.Speaker.ExtraArgs {
			if _, err := regexp.Compile(strings.TrimPrefix(arg, "--exclude-interfaces=")); err != nil && !report.Stops(true) {
				t.Error(err)
			}
		}
	})
}

func FuzzOutdatedTerms(f *testing.F) {
	f.Add(`{"expr": "frrk8s_bgp_session_up{job=~\"metallb.*\"}"}`)
	f.Fuzz(func(t *testing.T, text string) {
		// The text is any namespace's, and the terms are shown.
		for _, term := range OutdatedTerms([]string{text}) {
			if !strings.Contains(strings.ReplaceAll(text, `\`, ""), term) || strings.Contains(term, "\x1b") {
				t.Errorf("got %q", term)
			}
		}
	})
}
