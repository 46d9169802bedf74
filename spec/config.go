package spec

// Config is the user's or the worker's config file, with defaults applied and paths made absolute.
type Config struct {
	DefaultCluster string              `yaml:"default_cluster"`
	Clusters       map[string]*Cluster `yaml:"clusters"`
	Notify         map[string]Channel  `yaml:"notify"`
	// MaxSnapshot caps the size of the frozen code.
	MaxSnapshot Size `yaml:"max_snapshot" default:"1GiB"`
	// UI is the address of a team's Temporal UI, for links.
	UI string `yaml:"ui"`
}

// Cluster is a place where jobs run. It survives a round trip through JSON.
type Cluster struct {
	Name    string  `yaml:"-"`
	Backend Backend `yaml:"backend" oneof:"local slurm kubernetes lepton kag"`
	// Root holds snapshots, logs and outputs, on the worker's disk.
	Root    string            `yaml:"root" path:"true"`
	MaxJobs int               `yaml:"max_jobs"`
	Store   Store             `yaml:"store"`
	Secrets map[string]Source `yaml:"secrets"`
	// Defaults is what the cluster lays under each job file.
	Defaults Defaults `yaml:"defaults"`

	// A backend's section has the backend's name, here and in Job.
	Slurm      Slurm      `yaml:"slurm"`
	Kubernetes Kubernetes `yaml:"kubernetes"`
	Lepton     Lepton     `yaml:"lepton"`
	KAG        KAG        `yaml:"kag"`
}

// Backend is a kind of cluster.
type Backend string

// The backends.
const (
	BackendLocal      Backend = "local"
	BackendSlurm      Backend = "slurm"
	BackendKubernetes Backend = "kubernetes"
	BackendLepton     Backend = "lepton"
	BackendKAG        Backend = "kag"
)

// Store is an S3-compatible object store. It is written as a URL alone, or as a map.
type Store struct {
	// URL is s3://BUCKET/PREFIX, or empty for no store.
	URL      string `yaml:"url"`
	Endpoint string `yaml:"endpoint"`
	// JobEndpoint is the endpoint as jobs reach it, where that differs.
	JobEndpoint string `yaml:"job_endpoint"`
	Region      string `yaml:"region"`
	// Credentials is a JSON file, used instead of the AWS credential chain.
	Credentials string `yaml:"credentials" path:"true"`
}

// Source says where a value is found. Exactly one field is set. Plain text in the config gives
// Text, which a cluster's secrets refuse.
type Source struct {
	Text string `yaml:"-"`
	Env  string `yaml:"env"`
	File string `yaml:"file" path:"true"`
}

// Channel is a way to tell someone. Exactly one of Slack, Webhook, Email and Command is set.
type Channel struct {
	Slack   *Source `yaml:"slack"`
	Webhook *Source `yaml:"webhook"`
	Email   *Email  `yaml:"email"`
	// Command is bash. It gets the webhook's JSON on standard input.
	Command string `yaml:"command"`
	// On lists the events to send. It defaults to end and outage.
	On []Event `yaml:"on" default:"[end, outage]" oneof:"end retry outage"`
}

// Email is a mail server and the addresses to use.
type Email struct {
	// Server is HOST:PORT.
	Server   string   `yaml:"server"`
	From     string   `yaml:"from"`
	To       []string `yaml:"to"`
	User     string   `yaml:"user"`
	Password *Source  `yaml:"password"`
}

// Event is an occasion for a notice.
type Event string

// The events.
const (
	EventEnd    Event = "end"
	EventRetry  Event = "retry"
	EventOutage Event = "outage"
)
