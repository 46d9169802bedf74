package spec

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// Lepton is the `lepton` section of a cluster or a job.
type Lepton struct {
	// Workspace, URL and Token count only in the cluster's section. They default to what `lep` would use.
	Workspace string  `yaml:"workspace"`
	URL       string  `yaml:"url"`
	Token     *Source `yaml:"token"`

	// NodeGroup is a name or an id. Nodes holds the ids of the only nodes to use in it.
	NodeGroup string   `yaml:"node_group"`
	Nodes     []string `yaml:"nodes"`
	// Shape defaults to the node group's smallest that has the job's resources.
	Shape string `yaml:"shape"`
	Shm   Size   `yaml:"shm"`
	// Volumes holds storage by the path where jobs mount it. The worker shares the one that holds the cluster's root.
	Volumes     map[string]LeptonVolume `yaml:"volumes"`
	Ports       []LeptonPorts           `yaml:"ports"`
	PullSecrets []string                `yaml:"pull_secrets"`
	// Secrets gives, for each variable, the name of a secret that the workspace has.
	Secrets map[string]string `yaml:"secrets"`

	Priority    string `yaml:"priority" oneof:"low-1000 low-2000 low-3000 mid-4000 mid-5000 mid-6000 high-7000 high-8000 high-9000"`
	Preemptible bool   `yaml:"preemptible"`
	CanPreempt  bool   `yaml:"can_preempt"`
	Reservation string `yaml:"reservation"`
	Privileged  bool   `yaml:"privileged"`
	Visibility  string `yaml:"visibility" oneof:"public private"`
	// Keep is how long Lepton keeps a job that has ended.
	Keep time.Duration `yaml:"keep" default:"3d"`
}

// LeptonVolume is a folder of a node group's storage. It is written as From alone, or as a map.
type LeptonVolume struct {
	// From is node-local, or node-TYPE:NAME.
	From     string `yaml:"from"`
	Path     string `yaml:"path" default:"/"`
	ReadOnly bool   `yaml:"read_only"`
}

// LeptonPorts is a range of ports. It is written as FIRST[-LAST][:PROTOCOL], or as a map.
type LeptonPorts struct {
	First    int    `yaml:"first"`
	Last     int    `yaml:"last"`
	Protocol string `yaml:"protocol" default:"TCP"`
}

var (
	leptonStorage = regexp.MustCompile(`^node-(local|[\w-]+:\S+)$`)
	portRange     = regexp.MustCompile(`^(\d{1,5})(?:-(\d{1,5}))?(?:[:/](\w+))?$`)
)

func (v *LeptonVolume) fromText(text string) { v.From = text }

func (v *LeptonVolume) check(at *place) {
	if !path.IsAbs(at.name) {
		at.fail("write each volume as /PATH: STORAGE, with the path where jobs mount it")
	}
	if !leptonStorage.MatchString(v.From) {
		at.fail("%q is not storage that Lepton knows; write node-local or node-TYPE:NAME, such as node-nfs:data", v.From)
	}
}

func (p *LeptonPorts) fromText(text string) {
	if parts := portRange.FindStringSubmatch(strings.ReplaceAll(text, " ", "")); parts != nil {
		p.First, _ = strconv.Atoi(parts[1])
		p.Last, _ = strconv.Atoi(parts[2]) // 0 if there is none
		if parts[3] != "" {
			p.Protocol = parts[3]
		}
	}
}

func (p *LeptonPorts) check(at *place) {
	const mostPorts = 1000
	if p.Protocol = strings.ToUpper(p.Protocol); p.Last == 0 {
		p.Last = p.First
	}
	if p.First < 1 || p.Last < p.First || p.Last > 65535 || !slices.Contains([]string{"TCP", "UDP", "SCTP"}, p.Protocol) {
		at.fail("%s is not a port; write 8000, 8000:udp or 8501-8509", describe(at.node))
	} else if p.Last-p.First >= mostPorts {
		at.fail("a range can have up to %d ports", mostPorts)
	}
}

func (l *Lepton) check(at *place) {
	checkServer(at.key("url"), l.URL)
	if at.key("token").node.Is(yamltree.Scalar) || strings.Contains(l.Workspace, ":") {
		at.key("token").fail("a token does not belong in this file; write {env: NAME} or {file: PATH}, or log in with `lep login`")
	}
	for name := range l.Secrets {
		checkEnvName(at.key("secrets", name), name)
	}
}

func (l *Lepton) checkJob(at *place, job *Job) {
	if job.Image == "" {
		at.key("image").fail("a job on Lepton needs an image; set one here, or in the cluster's defaults")
	}
	if l.NodeGroup == "" {
		at.key("lepton", "node_group").fail("a job on Lepton needs a node group; name one here, or in the cluster's `lepton` section")
	}
}

// checkServer does not quote the address back, as it may hold a password.
func checkServer(at *place, text string) {
	address, err := url.Parse(text)
	switch {
	case text == "":
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		at.fail("write an http or https URL")
	case address.User != nil:
		at.fail("the URL holds a login, which would be recorded; remove it")
	}
}
