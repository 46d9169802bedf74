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
	Workspace string  `yaml:"workspace" help:"The workspace's id, for a cluster only; by default lep's"`
	URL       string  `yaml:"url" help:"The workspace's URL, for a cluster only; by default lep's"`
	Token     *Source `yaml:"token" help:"Where to find the token, for a cluster only; by default lep's"`

	NodeGroup string   `yaml:"node_group" help:"The node group's name or id"`
	Nodes     []string `yaml:"nodes" help:"The ids of the only nodes to use"`
	Shape     string   `yaml:"shape" help:"The resource shape; by default the smallest that fits"`
	Shm       Size     `yaml:"shm" help:"The size of /dev/shm"`
	// The worker shares the volume that holds the cluster's root.
	Volumes     map[string]LeptonVolume `yaml:"volumes" help:"Storage, by the path where jobs mount it"`
	Ports       []LeptonPorts           `yaml:"ports" help:"Ports to open, as FIRST[-LAST][:PROTOCOL]"`
	PullSecrets []string                `yaml:"pull_secrets" help:"Names of the workspace's registry credentials"`
	Secrets     map[string]string       `yaml:"secrets" help:"For each variable, the name of a secret that the workspace has"`

	Priority    string        `yaml:"priority" oneof:"low-1000 low-2000 low-3000 mid-4000 mid-5000 mid-6000 high-7000 high-8000 high-9000" help:"The job's priority in the node group's queue"`
	Preemptible bool          `yaml:"preemptible" help:"Whether a job of higher priority may take its place"`
	CanPreempt  bool          `yaml:"can_preempt" help:"Whether it may take the place of a job of lower priority"`
	Reservation string        `yaml:"reservation" help:"A reservation's id"`
	Privileged  bool          `yaml:"privileged" help:"Run the container privileged"`
	Visibility  string        `yaml:"visibility" oneof:"public private" help:"Who in the workspace can see the job"`
	Keep        time.Duration `yaml:"keep" default:"3d" help:"How long Lepton keeps a job that has ended"`
}

// LeptonVolume is a folder of a node group's storage. It is written as From alone, or as a map.
type LeptonVolume struct {
	From     string `yaml:"from" help:"The storage: node-local, or node-TYPE:NAME"`
	Path     string `yaml:"path" default:"/" help:"The folder to mount, within the storage"`
	ReadOnly bool   `yaml:"read_only" help:"Mount it read-only"`
}

// LeptonPorts is a range of ports. It is written as FIRST[-LAST][:PROTOCOL], or as a map.
type LeptonPorts struct {
	First    int    `yaml:"first" help:"The first port"`
	Last     int    `yaml:"last" help:"The last port; by default the first"`
	Protocol string `yaml:"protocol" default:"TCP" help:"TCP, UDP or SCTP"`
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
