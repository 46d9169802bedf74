package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/browser"
)

func TestUIShowsARunAndAsksNoOtherHost(t *testing.T) {
	u := local(t)
	u.Run("run", "--id", "seen-in-chromium", "--", "true")
	chromium, err := browser.Start(testlab.Program(t, "chromium"))
	testlab.Must(t, err)
	t.Cleanup(func() { testlab.Must(t, chromium.Close()) })

	for link, want := range map[string]string{
		u.Run("ui"):                     "seen-in-chromium",
		u.Run("ui", "seen-in-chromium"): `"state":"succeeded"`,
	} {
		testlab.Must(t, chromium.Visit(strings.TrimSpace(link)))
		var text string
		testlab.Must(t, chromium.Eval(fmt.Sprintf(`new Promise((done) => {
			const show = () => done(document.body.innerText);
			setInterval(() => document.body.innerText.includes(%q) && show(), 100);
			setTimeout(show, 90000);
		})`, want), &text))
		contains(t, text, want)
	}
	for _, address := range chromium.Requests {
		if strings.HasPrefix(address, "http") && !strings.HasPrefix(address, "http://127.0.0.1:") {
			t.Errorf("the UI asked for %s", address)
		}
	}
}
