package spec_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

func TestPresetsAreOrdinaryYAML(t *testing.T) {
	equal(t, spec.Presets(), []string{"cosmos", "megatron", "nemo-perf", "nemo-run"})
	for _, name := range spec.Presets() {
		text, err := spec.Preset(name)
		testlab.Must(t, err)
		testlab.Must(t, yaml.Unmarshal(text, new(any)))
	}
}

func TestMegatron(t *testing.T) {
	for _, c := range []struct {
		nodes, gpus    int
		params, reason string
	}{
		{1, 8, "gbs: 8", ""},
		{128, 8, "num_layers: 126, tp: 8, pp: 8, cp: 2, vp: 8, gbs: 512, embedding_as_layer: true, loss_as_layer: true", ""},
		{128, 8, "num_layers: 126, tp: 8, pp: 8, cp: 2, vp: 8, gbs: 512", "num_layers=126 must divide evenly over the pp=8"},
		{1, 8, "num_layers: 30, pp: 4", "num_layers=30 must divide evenly over the pp=4"},
		{1, 8, "model: {num_layers: 30, pipeline_model_parallel_size: 4}", "num_layers=30 must divide evenly"},
		{1, 8, "num_layers: 30, pp: 4, first_stage_layers: 7, last_stage_layers: 7", ""},
		{1, 8, "num_layers: 30, pp: 4, first_stage_layers: 7, last_stage_layers: 7, vp: 2", "first and last pipeline stages must divide by vp"},
		{1, 8, "num_layers: 30, pp: 4, pipeline_model_parallel_layout: 'Et*7|t*8|t*8|t*7L'", ""},
		{1, 8, "num_layers: 33, pp: 4, vp: 2", "must divide evenly"},
		{1, 8, "num_layers: 2, pp: 4, vp: 2", "must divide evenly"},
		{1, 8, "num_layers: 12, pp: 4, vp: 2", "each pipeline stage must divide by vp"},
		{1, 8, "num_layers: 32, vp: 2", "needs more than one pipeline stage (pp=1)"},
		{1, 8, "num_layers: 32, pp: 4, vp: 2, gbs: 12", "must divide by pp (microbatches=6, pp=4)"},
		{1, 8, "pp: 2, vp: 2", "(num_layers is not set)"},
		{1, 8, "tp: 8, pp: 2", "more than the job has (total_gpus=8, tp=8, pp=2, cp=1)"},
		{1, 4, "model: {tp: 8}", "more than the job has (total_gpus=4, tp=8"},
		{1, 8, "tp: 3", "the GPUs must divide by tp × pp × cp (total_gpus=8, tp=3"},
		{1, 0, "tp: 1", "set resources.gpus"},
		{1, 8, "tp: 0", "1 or more (tp=0"},
		{1, 8, "tp: -1", "1 or more (tp=-1"},
		{1, 8, "tp: two", "(tp=two"},
		{1, 8, "mbs: 0, gbs: 8", "mbs=0"},
		{1, 8, "gbs: 0", "gbs=0"},
		{1, 8, "vp: 0, pp: 2, num_layers: 8", "vp=0"},
		{1, 8, "cp: 2, gbs: 1", "(gbs=1, mbs=1, dp=4)"},
		{1, 8, "cp: 8, ep: 8, num_experts: 16", ""},
		{1, 8, "tp: 2, ep: 8", "etp × ep × pp"},
		{1, 8, "ep: 4, num_experts: 6", "experts must divide by ep"},
		{1, 8, "tp: 8, num_attention_heads: 12", "attention heads"},
		{1, 8, "tp: 8, num_query_groups: 2", ""},
		{1, 8, "tp: 4, num_query_groups: 6", "query groups"},
		{1, 8, "sequence_parallel: true", "needs tensor parallelism"},
		{1, 8, "cp: 2, seq_length: 1026", "2 × cp"},
	} {
		text := fmt.Sprintf("extends: megatron\nrun: x\nresources: {nodes: %d, gpus: %d}\nparams: {%s}", c.nodes, c.gpus, c.params)
		_, err := files{"job.yaml": text}.load(t, spec.Options{})
		if c.reason == "" {
			equal(t, err, nil)
		} else {
			refused(t, err, c.reason)
		}
	}
}

func envOf(job *spec.Job) map[string]string {
	env := map[string]string{}
	for name, value := range job.Env {
		env[name] = value.Text
	}
	return env
}

func TestNemoHomeComesFromTheShell(t *testing.T) {
	t.Setenv("NEMO_HOME", "/shell")
	for rest, want := range map[string]string{"": "/shell", "vars: {nemo_home: /own}": "/own"} {
		got := job(t, "extends: nemo-perf\nrun: x\n"+rest)
		equal(t, got.Env["NEMO_HOME"].Text, want)
		equal(t, got.Mounts, []string{want + ":" + want})
	}
}

func TestTensorboardDefaults(t *testing.T) {
	for set, want := range map[string]string{
		"name: n":              "log.tensorboard.save_dir=logs",
		"save_dir: d":          "log.tensorboard.name=default",
		"version: 2":           "log.tensorboard.save_dir=logs log.tensorboard.name=default",
		"save_dir: d, name: n": "",
	} {
		got := job(t, "extends: nemo-run\nimage: i\nvars: {task: t, recipe: r}\nparams: {data.global_batch_size: 8, log: {tensorboard: {"+set+"}}}")
		_, defaults, _ := strings.Cut(got.Run, "num_train_samples=800")
		equal(t, strings.TrimSpace(defaults), want)
	}
}

func TestNemoPerf(t *testing.T) {
	t.Setenv("NEMO_HOME", "")
	perf := func(rest string) *spec.Job { return job(t, "extends: nemo-perf\nrun: x\n"+rest) }
	h100 := perf("resources: {gpu_type: H100, nodes: 40}")
	equal(t, envOf(h100), map[string]string{
		"TORCH_NCCL_AVOID_RECORD_STREAMS": "1", "HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "False", "NCCL_NVLS_ENABLE": "0", "NVTE_FLASH_ATTN": "1",
		"NVTE_FUSED_ATTN": "1", "NEMO_LOG_MEMORY_USAGE": "1", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True", "NEMORUN_HOME": "$TRAINYARD_OUTPUT",
	})
	equal(t, h100.Slurm, spec.Slurm{
		Partition: "batch", Sbatch: map[string]string{"exclusive": "true", "mem": "0"}, Container: spec.Pyxis, CacheImage: true,
		Srun: []string{"--mpi=pmix", "--no-container-mount-home", "--container-writable"},
	})
	equal(t, h100.Resources.Tasks, 8)
	equal(t, h100.Mounts, nil)
	equal(t, h100.Wrap, "numactl --cpunodebind=$((LOCAL_RANK/4)) --membind=$((LOCAL_RANK/4))")

	if _, set := perf("resources: {gpu_type: B200}").Env["PYTORCH_CUDA_ALLOC_CONF"]; set {
		t.Error("b200 must not get expandable segments")
	}
	for nodes, segment := range map[int]string{2: "", 18: "", 19: "1", 36: "18", 40: "10"} {
		gb200 := perf(fmt.Sprintf("resources: {gpu_type: gb200, nodes: %d}", nodes))
		env := envOf(gb200)
		equal(t, []string{gb200.Slurm.Sbatch["segment"], env["NCCL_NET_GDR_LEVEL"], env["NCCL_NET_GDR_C2C"]}, []string{segment, "PHB", "1"})
		equal(t, gb200.Resources.Tasks, 4)
		equal(t, gb200.Wrap, "numactl --cpunodebind=$((LOCAL_RANK/2)) --membind=$((LOCAL_RANK/2))")
	}

	own := perf(`image: none
secrets: [HF_TOKEN]
vars: {nemo_home: /n, network: sharp}
env: {NCCL_NVLS_ENABLE: 1}
resources: {memory: 1GiB}
slurm: {gres: true, srun: [--mpi=pmi2], sbatch: {exclusive: null}}`)
	env := envOf(own)
	equal(t, []string{own.Image, env["HF_HUB_OFFLINE"], env["NEMO_HOME"], env["NCCL_NVLS_ENABLE"]}, []string{"", "0", "/n", "1"})
	equal(t, own.Mounts, []string{"/n:/n"})
	equal(t, own.Slurm.Srun, []string{"--mpi=pmix", "--mpi=pmi2"})
	equal(t, own.Slurm.Sbatch, map[string]string{"network": "sharp"})
	equal(t, own.Slurm.Gres, true)

	site := files{"config.yaml": "clusters: {a: {backend: slurm, slurm: {gres: true}}}", "job.yaml": "extends: nemo-perf\nrun: x"}
	equal(t, site.job(t, spec.Options{}).Slurm.Gres, true)
}

func TestNemoRun(t *testing.T) {
	_, err := files{"job.yaml": "extends: nemo-run\nparams: {data.global_batch_size: 4}"}.load(t, spec.Options{})
	refused(t, err, "vars.task: a value is required", "vars.recipe: a value is required", "nemo-run needs an image")

	got := job(t, "extends: nemo-run\nimage: i\nvars: {task: pretrain, recipe: llama_3b}\nparams: {data.global_batch_size: 8, peft.targets: {value: [qkv]}}\nsweep: {minimize: step_time}")
	equal(t, strings.TrimSpace(got.Run), "python cloudai_nemorun.py --factory llama_3b -y trainer.max_steps=100 trainer.val_check_interval=1000 trainer.num_nodes=1 "+
		"trainer.strategy.tensor_model_parallel_size=1 trainer.strategy.pipeline_model_parallel_size=1 trainer.strategy.context_parallel_size=2 "+
		`trainer.log_every_n_steps=1 trainer.devices=8 data.seq_length=8192 data.micro_batch_size=1 data.global_batch_size=8 data.num_train_samples=800 'peft.targets=['\''qkv'\'']'`)
	equal(t, envOf(got), map[string]string{"CLOUDAI_NEMO_TASK": "pretrain", "CLOUDAI_NEMO_RECIPE": "llama_3b", "NEMO_LOG_MEMORY_USAGE": "1"})
	equal(t, got.Sweep.Goal(), run.Goal{Metric: "step_time"})
	equal(t, got.Derive(run.Metrics{"step_time": 2})["tokens_per_s"], 8*8192/2)

	marker := regexp.MustCompile(got.Success.Stderr[0])
	equal(t, marker.MatchString("`Trainer.fit` stopped: `max_steps=100` reached."), true)
	equal(t, marker.MatchString("trainer.max_steps=100 and maximum retries reached"), false)
	const line = "Training epoch 0, iteration 17/99 | lr: 2.699e-06 | global_batch_size: 128 | global_step: 17 | reduced_train_loss: 11.03 | train_step_timing in s: 12.64 | consumed_samples: 2304"
	equal(t, regexp.MustCompile(got.Metrics["loss"].Pattern).FindStringSubmatch(line)[1:], []string{"17", "11.03"})
	equal(t, regexp.MustCompile(got.Metrics["step_time"].Pattern).FindStringSubmatch(line)[1:], []string{"17", "12.64"})
}

func TestCosmosMovesByClusterAlone(t *testing.T) {
	config, err := spec.LoadConfig("../examples/cosmos/config.yaml")
	testlab.Must(t, err)
	for cluster, want := range map[string][]string{"training": {"/shared/users/ada", "True"}, "cloud": {"/workspace/users/ada", "False"}} {
		tpl, err := spec.Load(spec.Options{File: "../examples/cosmos/job.yaml", Config: config, Cluster: cluster, User: "ada"})
		testlab.Must(t, err)
		got, root := tpl.Base(), want[0]
		equal(t, got.Output, root+"/runs/transfer/edge-control/"+tpl.Started.Format("20060102-150405"))
		equal(t, got.Secrets, []string{"WANDB_API_KEY"})
		equal(t, envOf(got), map[string]string{
			"WANDB_ENTITY": "example-team", "TORCH_NCCL_ENABLE_MONITORING": "0", "TORCH_NCCL_AVOID_RECORD_STREAMS": "1", "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC": "1800",
			"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True", "ENABLE_ONELOGGER": want[1],
			"IMAGINAIRE_OUTPUT_ROOT": root + "/imaginaire4-output", "IMAGINAIRE_CACHE_DIR": root + "/imaginaire4-cache", "TORCH_HOME": root + "/imaginaire4-cache",
		})
	}
	_, err = files{"job.yaml": "extends: cosmos\nrun: x\nvars: {group: g}"}.load(t, spec.Options{})
	refused(t, err, "set vars.users_root in the cluster's defaults")
	equal(t, job(t, "extends: cosmos\nrun: x\ncode: none\nvars: {group: g, user_root: /mine}").Code, spec.Code{})
}

func TestNemoPerfExample(t *testing.T) {
	file, err := filepath.Abs("../examples/nemo-perf/job.yaml")
	testlab.Must(t, err)
	equal(t, files{}.job(t, spec.Options{File: file}).Slurm.Sbatch["segment"], "18")
	equal(t, files{}.job(t, spec.Options{File: file, Nodes: "72", Overrides: []string{"global_batch_size=288"}}).Params["data.global_batch_size"], "288")
}
