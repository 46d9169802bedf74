package spec

// Config is the user's or the worker's config file, with defaults applied and paths made absolute.
type Config struct {
	DefaultCluster string              `yaml:"default_cluster" help:"The cluster for jobs that name none"`
	Clusters       map[string]*Cluster `yaml:"clusters" help:"The places where jobs run, by name"`
	Notify         map[string]Channel  `yaml:"notify" help:"The ways to tell someone, by name"`
	MaxSnapshot    Size                `yaml:"max_snapshot" default:"1GiB" help:"The most code that a run freezes; 0 lifts the limit"`
	UI             string              `yaml:"ui" help:"The address of a team's Temporal UI, for links"`
}

// Cluster is a place where jobs run. It survives a round trip through JSON.
type Cluster struct {
	Name     string            `yaml:"-"`
	Backend  Backend           `yaml:"backend" oneof:"local slurm kubernetes lepton kag" help:"The cluster's kind; by default its name"`
	Root     string            `yaml:"root" path:"true" help:"The worker's folder for snapshots, logs and outputs"`
	MaxJobs  int               `yaml:"max_jobs" help:"The most jobs submitted at once, over all campaigns"`
	Store    Store             `yaml:"store" help:"An S3 store that carries code and logs: s3://BUCKET/PREFIX, or a map"`
	Secrets  map[string]Source `yaml:"secrets" help:"Where each secret's value is found, by name"`
	Defaults Defaults          `yaml:"defaults" help:"Job file keys that lie under each job file"`

	// A backend's section has the backend's name, here and in Job.
	Slurm      Slurm      `yaml:"slurm" help:"Slurm's settings, which a job can override"`
	Kubernetes Kubernetes `yaml:"kubernetes" help:"Kubernetes' settings, which a job can override"`
	Lepton     Lepton     `yaml:"lepton" help:"Lepton's settings, which a job can override"`
	KAG        KAG        `yaml:"kag" help:"KAG's settings, which a job can override"`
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
	URL         string `yaml:"url" help:"s3://BUCKET/PREFIX"`
	Endpoint    string `yaml:"endpoint" help:"The address of a store other than Amazon's"`
	JobEndpoint string `yaml:"job_endpoint" help:"The endpoint as jobs reach it, where that differs"`
	Region      string `yaml:"region" help:"The bucket's region"`
	Credentials string `yaml:"credentials" path:"true" help:"A JSON file of keys, in place of the AWS credential chain"`
}

// Source says where a value is found. Exactly one field is set. Plain text in the config gives
// Text, which a cluster's secrets refuse.
type Source struct {
	Text string `yaml:"-"`
	Env  string `yaml:"env" help:"The environment variable that holds the value"`
	File string `yaml:"file" path:"true" help:"The file that holds the value"`
}

// Channel is a way to tell someone. Exactly one of Slack, Webhook, Email and Command is set.
type Channel struct {
	Slack   *Source `yaml:"slack" help:"The URL of a Slack incoming webhook, or where to find it"`
	Webhook *Source `yaml:"webhook" help:"The URL to post JSON to, or where to find it"`
	Email   *Email  `yaml:"email" help:"The mail server and addresses"`
	Command string  `yaml:"command" help:"Bash that gets the webhook's JSON on standard input"`
	On      []Event `yaml:"on" default:"[end, outage]" oneof:"end retry outage" help:"The events to send"`
}

// Email is a mail server and the addresses to use.
type Email struct {
	Server   string   `yaml:"server" help:"The SMTP server, as HOST:PORT"`
	From     string   `yaml:"from" help:"The sender's address"`
	To       []string `yaml:"to" help:"The addresses to send to"`
	User     string   `yaml:"user" help:"The name to log in with"`
	Password *Source  `yaml:"password" help:"Where to find the password"`
}

// Event is an occasion for a notice.
type Event string

// The events.
const (
	EventEnd    Event = "end"
	EventRetry  Event = "retry"
	EventOutage Event = "outage"
)
