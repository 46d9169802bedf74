# The built-in rules. The samples are model-written, after the programs' own messages.
#
# tier       scheduler: the scheduler's own account. root: a cause in itself (the default).
#            suspect: the program died here, but the line does not say why. fallout: usually follows another cause.
# final      counts only if the program did not carry on: programs often catch such an error.
# allowance  what a retry uses up: interruptions (the default), failures, or once.
# shared     a trial's params can't explain it, so the other trials will fail too.
# match      regular expressions, each with a literal of six bytes or more, which keeps the scan fast.
#            A group named node names the node at fault; one named what fills %s in the reason.
#
# Where several rules match a line, the first wins.

- name: time-limit
  tier: scheduler
  class: time-limit
  action: resume
  reason: the job reached its time limit
  advice: Raise `resources.time`, or add `checkpoint` so that the job goes on in a new attempt.
  match: ['DUE TO TIME LIMIT']
  samples: ['slurmstepd: error: *** JOB 4211 ON gpu-07 CANCELLED AT 2025-03-02T10:00:12 DUE TO TIME LIMIT ***']

- name: preempted
  tier: scheduler
  class: preempted
  action: resume
  reason: the job was preempted
  advice: Save checkpoints to $TRAINYARD_OUTPUT, so that the next attempt loses little.
  match: ['DUE TO (PREEMPTION|JOB REQUEUE)']
  samples: ['slurmstepd: error: *** JOB 4211 ON gpu-07 CANCELLED AT 2025-03-02T10:00:12 DUE TO PREEMPTION ***']

- name: named-node-failure
  tier: scheduler
  class: node-failure
  action: exclude
  reason: a node failed
  advice: &report Tell the cluster's administrators if it happens on this node again.
  match: ['Node failure on (?P<node>[\w.-]+)']
  samples: ['srun: error: Node failure on gpu-12']

- name: node-failure
  tier: scheduler
  class: node-failure
  action: exclude
  reason: a node failed
  advice: *report
  match: ['DUE TO NODE FAILURE']
  samples: ['slurmstepd: error: *** JOB 4211 ON gpu-07 CANCELLED AT 2025-03-02T10:00:12 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***']

- name: cancelled
  tier: scheduler
  class: cancelled
  action: stop
  reason: the job was cancelled on the cluster
  match: ['\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+ (DUE to SIGNAL \S+ )?\*\*\*']
  samples: ['slurmstepd: error: *** JOB 4211 ON gpu-07 CANCELLED AT 2025-03-02T10:00:12 ***']

- name: gpu-fault
  class: gpu-fault
  action: exclude
  reason: a GPU failed
  advice: *report
  match:
    - 'uncorrectable (ECC|NVLink) error'
    - 'GPU has fallen off the bus'
    - 'Unable to determine the device handle'
    - 'NVRM: Xid \([^)]*\): (48|64|74|79|95|119|120|140)\b'
    - 'CUDA-capable devices?(\(s\))? (is/)?are busy or unavailable'
    - 'system not yet initialized'
  samples:
    - 'RuntimeError: CUDA error: uncorrectable ECC error encountered'
    - 'torch.AcceleratorError: CUDA error: uncorrectable NVLink error detected during the execution'
    - 'NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.'
    - 'Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error'
    - 'NVRM: Xid (PCI:0000:01:00): 48, pid=2201, An uncorrectable double bit error (DBE) has been detected'
    - 'RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable'
    - 'RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable'
    - 'RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized'

- name: cuda-oom
  class: cuda-oom
  action: stop
  reason: a GPU ran out of memory
  advice: Lower the micro-batch size or the sequence length, recompute activations, or split the model over more GPUs.
  match:
    - '(CUDA|HIP) (error: )?out of memory'
    - 'Cuda failure (2 )?.out of memory'
    - 'CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC_FAILED'
    - 'RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor'
  samples:
    - 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.11 GiB'
    - 'RuntimeError: CUDA error: out of memory'
    - "gpu-03:811:902 [2] include/alloc.h:103 NCCL WARN Cuda failure 2 'out of memory'"
    - 'RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`'
    - 'jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.'

- name: host-oom
  class: host-oom
  action: stop
  reason: the job ran out of host memory
  advice: Raise `resources.memory`, or use fewer data loader workers.
  match:
    - 'Detected \d+ oom[_-]kill event'
    - 'tasks? [\d,-]+: Out Of Memory'
    - 'Exceeded (job|step) memory limit'
    - '\bOOMKilled\b|Out of memory: Killed process'
    - "DefaultCPUAllocator: (can't allocate|not enough) memory"
    - '(^|[ ._])(Array)?MemoryError(:|$)|std::bad_alloc'
    - '\[Errno 12\] Cannot allocate memory'
  samples:
    - 'slurmstepd: error: Detected 1 oom_kill event in StepId=4211.0. Some of the step tasks have been OOM Killed.'
    - 'slurmstepd: error: Detected 2 oom-kill event(s) in StepId=4211.batch cgroup.'
    - 'srun: error: gpu-07: task 3: Out Of Memory'
    - 'slurmstepd: error: Exceeded job memory limit'
    - 'Reason: OOMKilled'
    - "RuntimeError: [enforce fail at alloc_cpu.cpp:117] err == 0. DefaultCPUAllocator: can't allocate memory: you tried to allocate 68719476736 bytes."
    - 'MemoryError'
    - 'OSError: [Errno 12] Cannot allocate memory'

- name: shared-memory
  class: host-oom
  action: stop
  reason: the data loader ran out of shared memory
  advice: Give the job a larger /dev/shm, or use fewer data loader workers.
  match: ['DataLoader worker \(pid.*Bus error', 'Unexpected bus error encountered in worker', 'unable to write to file </torch_']
  samples:
    - 'RuntimeError: DataLoader worker (pid 4410) is killed by signal: Bus error.'
    - 'ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).'
    - 'RuntimeError: unable to write to file </torch_4410_2718_0>: No space left on device (28)'

- name: diverged
  class: diverged
  action: stop
  reason: training diverged
  advice: Lower the learning rate, lengthen the warm-up, or clip the gradients.
  match:
    - 'found (NaN|Inf) in '
    - '\b[Ll]oss (is|became) (nan|NaN|inf)\b'
    - 'returned nan values in its'
    - 'Current loss scale already at minimum|Minimum loss scale reached'
  samples:
    - 'AssertionError: Rank 3: found NaN in local forward loss calculation. Device: 3, node: gpu-07'
    - "RuntimeError: Rank 0, iteration 212: Unexpected result inf (message='found Inf in local grad norm for bucket #0')"
    - 'Loss is nan, stopping training'
    - "RuntimeError: Function 'LogSoftmaxBackward0' returned nan values in its 0th output."
    - 'Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run.'

- name: local-disk-full
  class: disk
  action: exclude
  allowance: once
  reason: a node's own disk is full
  advice: Write large files to $TRAINYARD_OUTPUT, or point TMPDIR at a larger disk.
  match: ['No space left on device: .(/var)?/tmp/']
  samples: ["OSError: [Errno 28] No space left on device: '/tmp/torchinductor_me/fx/a1.tmp'"]

- name: disk-full
  class: disk
  action: stop
  shared: true
  reason: the disk or its quota is full
  advice: Free some space, or set `output` to a larger disk.
  match: ['Disk quota exceeded', '[Nn]o space left on device']
  samples: ['OSError: [Errno 122] Disk quota exceeded', "cp: error writing 'model.pt': No space left on device"]

- name: storage-fault
  class: disk
  action: retry
  reason: the file system failed
  advice: Tell the cluster's administrators if it goes on.
  match: ['Stale file handle', 'Input/output error', 'Transport endpoint is not connected', 'Cannot send after transport endpoint shutdown']
  samples:
    - "OSError: [Errno 116] Stale file handle: '/data/shard-0113.bin'"
    - 'OSError: [Errno 5] Input/output error'
    - "ls: cannot access '/data': Transport endpoint is not connected"
    - 'BrokenPipeError: [Errno 108] Cannot send after transport endpoint shutdown'

- name: failed-write
  class: disk
  action: retry
  allowance: once
  reason: a file could not be written
  advice: Check the free space and the quota where checkpoints go.
  match: ['basic_ios::clear: iostream error', 'PytorchStreamWriter failed writing file']
  samples: ['RuntimeError: basic_ios::clear: iostream error', 'RuntimeError: PytorchStreamWriter failed writing file data/12: file write failed']

- name: registry-busy
  class: image
  action: retry
  reason: the image registry did not answer
  advice: Import the image once, and set `image` to the file.
  match: ['\[ERROR\] URL \S+ returned error code: (429|5\d\d)', 'pyxis: +curl: \((6|7|18|28|35|52|56)\)', 'toomanyrequests']
  samples:
    - 'slurmstepd: error: pyxis:     [ERROR] URL https://registry.example/v2/ml/train/manifests/1 returned error code: 503 Service Unavailable'
    - 'slurmstepd: error: pyxis:     curl: (28) Operation timed out after 300000 milliseconds'
    - 'FATAL:   While making image from oci registry: toomanyrequests: rate limit exceeded'

- name: bad-image
  class: image
  action: stop
  shared: true
  reason: the container image could not be pulled or started
  advice: &image Check `image`, `mounts` and the registry's credentials.
  match:
    - '\[ERROR\] URL \S+ returned error code: 4\d\d'
    - 'enroot-(switchroot|mount): failed to'
    - '\b(ErrImagePull|ImagePullBackOff|InvalidImageName)\b'
    - 'FATAL: +(Unable to handle \S+ uri|could not open image|While checking image|container creation failed)'
  samples:
    - 'slurmstepd: error: pyxis:     [ERROR] URL https://registry.example/v2/ml/train/manifests/1 returned error code: 401 Unauthorized'
    - 'slurmstepd: error: pyxis:     enroot-switchroot: failed to execute: /bin/sh: No such file or directory'
    - 'container "pytorch" is waiting to start: ImagePullBackOff'
    - 'FATAL:   Unable to handle docker://ml/train:1 uri: failed to get checksum'

- name: no-pyxis
  class: image
  action: stop
  shared: true
  reason: this cluster's srun can't start containers
  advice: The pyxis plugin is missing. Use Apptainer, or leave `image` out.
  match: ['srun: unrecognized option .--container-']
  samples: ["srun: unrecognized option '--container-image=ml/train:1'"]

- name: container-start
  tier: fallout
  class: image
  action: exclude
  allowance: once
  reason: the container could not be started
  advice: *image
  match: ["pyxis: (failed to import docker image|couldn't start container)", 'trainyard: failed to import the image']
  samples: ['trainyard: failed to import the image', 'slurmstepd: error: pyxis: failed to import docker image', "slurmstepd: error: pyxis: couldn't start container"]

- name: submit-rejected
  class: submit-rejected
  action: stop
  shared: true
  reason: the scheduler refused the job
  advice: Check the account, partition, options and `resources` against what the cluster allows.
  match:
    - 'sbatch: error: .*(Invalid (partition|account|qos|generic resource|node name)|Requested (time limit is invalid|node configuration is not))'
    - '(srun|sbatch): (unrecognized|invalid) option'
    - 'Unable to satisfy cpu bind request'
  samples:
    - 'sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified'
    - "srun: unrecognized option '--segment=2'"
    - 'srun: error: Task launch for StepId=4211.0 failed on node gpu-07: Unable to satisfy cpu bind request'

- name: mpi-plugin
  class: submit-rejected
  action: stop
  shared: true
  reason: this Slurm can't load the MPI plugin that the job asks for
  advice: "Choose another from `srun --mpi=list`, or none, as in `slurm: {srun: [--mpi=none]}`."
  match: ['srun: error: (Invalid MPI type|Cannot create context for mpi)']
  samples: ["srun: error: Invalid MPI type 'pmix', --mpi=list for acceptable types"]

- name: wrong-gpu-build
  class: program-error
  action: stop
  final: true
  shared: true
  reason: the program was not built for this GPU or its driver
  advice: Use an image or a build that matches the cluster's GPUs and driver.
  match: ['no kernel image is available', 'driver on your system is too old', 'CUDA driver version is insufficient']
  samples:
    - 'RuntimeError: CUDA error: no kernel image is available for execution on the device'
    - 'RuntimeError: The NVIDIA driver on your system is too old (found version 11040).'
    - 'RuntimeError: CUDA driver version is insufficient for CUDA runtime version'

- name: device-assert
  class: program-error
  action: stop
  reason: an assertion failed on the GPU
  advice: An index, such as a token id or a label, is probably out of range. Set CUDA_LAUNCH_BLOCKING=1 to find it.
  match: ['device-side assert triggered']
  samples: ['RuntimeError: CUDA error: device-side assert triggered']

- name: nccl-misuse
  class: program-error
  action: stop
  reason: NCCL was used wrongly
  advice: Check that each rank has a GPU of its own. Set NCCL_DEBUG=WARN for details.
  match: ['invalid usage \(run with NCCL_DEBUG', 'Duplicate GPU detected']
  samples:
    - 'torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, invalid usage (run with NCCL_DEBUG=WARN for details)'
    - 'Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000'

- name: import-error
  class: program-error
  action: stop
  final: true
  shared: true
  reason: a module or library could not be loaded
  advice: Install it in the image, or activate the right environment in `setup`.
  match: ['\b(ModuleNotFoundError|ImportError): ', 'python[\d.]*: No module named ', 'error while loading shared libraries']
  samples:
    - "ModuleNotFoundError: No module named 'transformer_engine'"
    - "ImportError: cannot import name 'Trainer' from 'lightning'"
    - '/usr/bin/python3: No module named torch'
    - './train: error while loading shared libraries: libcudart.so.12: cannot open shared object file'

- name: syntax-error
  class: program-error
  action: stop
  final: true
  shared: true
  reason: the program has a syntax error
  advice: Mend the code, and start a new run.
  match: ['\b(SyntaxError|IndentationError|TabError): ', 'syntax error near unexpected token']
  samples: ["SyntaxError: '(' was never closed", "run.sh: line 4: syntax error near unexpected token `fi'"]

- name: not-found
  class: program-error
  action: stop
  final: true
  shared: true
  reason: a command or script was not found, or could not be run
  advice: Check its name and path, and that `setup` or the image provides it.
  match: [': command not found', "python[\\d.]*: can't open file ", 'execve\(\): .*: (No such file|Permission denied)']
  samples:
    - 'bash: line 1: torchrun: command not found'
    - "python3: can't open file '/opt/app/trian.py': [Errno 2] No such file or directory"
    - 'slurmstepd: error: execve(): torchrun: No such file or directory'

- name: unknown-argument
  class: program-error
  action: stop
  final: true
  reason: the program refused its arguments
  advice: &arguments Compare `run` and `params` with what the program accepts; `trainyard plan --script` shows the command.
  match:
    - 'error: (unrecognized arguments|the following arguments are required|argument \S+: (invalid|expected))'
    - 'LexerNoViableAltException|Could not override '
  samples:
    - 'train.py: error: unrecognized arguments: --learning-rate 0.1'
    - "train.py: error: argument --steps: invalid int value: '1e3'"
    - 'LexerNoViableAltException: model.name=a(b'

- name: bad-checkpoint
  class: program-error
  action: stop
  final: true
  reason: a checkpoint could not be loaded
  advice: It is damaged, or belongs to another model. Move it away, or load an earlier one.
  match: ['Error\(s\) in loading state_dict', 'PytorchStreamReader failed reading']
  samples:
    - 'RuntimeError: Error(s) in loading state_dict for GPT:'
    - 'RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central directory'

- name: hub-offline
  class: program-error
  action: stop
  final: true
  reason: a file is not in the Hugging Face cache, and offline mode is on
  advice: Download it to HF_HOME first, or set HF_HUB_OFFLINE to 0.
  match: ['outgoing traffic has been disabled|offline mode is enabled']
  samples: ['huggingface_hub.errors.LocalEntryNotFoundError: Cannot find the requested files in the disk cache and outgoing traffic has been disabled.']

- name: download-failed
  class: network
  action: retry
  final: true
  reason: a server could not be reached
  advice: Check that compute nodes can reach it, or download the files beforehand.
  match: ["We couldn't connect to 'https://huggingface", 'Temporary failure in name resolution']
  samples:
    - "OSError: We couldn't connect to 'https://huggingface.co' to load the files, and couldn't find them in the cached files."
    - 'socket.gaierror: [Errno -3] Temporary failure in name resolution'

- name: port-in-use
  class: network
  action: retry
  final: true
  reason: a port was already in use
  advice: Listen on $MASTER_PORT, not on a fixed port.
  match: ['The server socket has failed to listen', '[Aa]ddress already in use']
  samples: ['RuntimeError: The server socket has failed to listen on any local network address.', 'OSError: [Errno 98] Address already in use']

- name: gpu-error
  tier: suspect
  class: gpu-fault
  action: retry
  reason: a GPU reported an error
  advice: If it comes back on other nodes, suspect the program; if on the same node, tell the cluster's administrators.
  match: ['unspecified launch failure', 'Invalid access of peer GPU memory', 'NVRM: Xid \([^)]*\): 94\b']
  samples:
    - 'RuntimeError: CUDA error: unspecified launch failure'
    - 'RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error'
    - 'NVRM: Xid (PCI:0000:01:00): 94, pid=2201, Contained: SM (0x1). RST: No, D-RST: No'

- name: illegal-access
  tier: suspect
  class: gpu-fault
  action: retry
  allowance: once
  reason: a GPU kernel made an illegal access
  advice: If it comes back it is a bug in a kernel. Set CUDA_LAUNCH_BLOCKING=1 to find it.
  match: ['illegal (memory access|instruction) was encountered|CUDA error: an illegal ', 'NVRM: Xid \([^)]*\): (13|31)\b']
  samples:
    - 'RuntimeError: CUDA error: an illegal memory access was encountered'
    - 'NVRM: Xid (PCI:0000:01:00): 31, pid=2201, Ch 00000008, MMU Fault'

- name: crash
  tier: suspect
  class: program-error
  action: retry
  allowance: failures
  reason: the program crashed
  advice: Set PYTHONFAULTHANDLER=1 to see where.
  match: ['Segmentation fault|Signal 11 \(SIGSEGV\)', 'double free or corruption', 'Illegal instruction']
  samples:
    - 'srun: error: gpu-07: task 3: Segmentation fault (core dumped)'
    - 'double free or corruption (!prev)'
    - 'run.sh: line 3:  4410 Illegal instruction     (core dumped) python train.py'

- name: killed
  tier: suspect
  class: unknown
  action: retry
  allowance: failures
  final: true
  reason: a process was killed
  advice: This is often the kernel, when host memory runs out. Try a larger `resources.memory`.
  match: ['^Killed$|line \d+: +\d+ Killed\b|killed by signal: Killed', 'exitcode ?: -9\b|exitcode  : -9\b|Signal 9 \(SIGKILL\) received']
  samples:
    - 'run.sh: line 3:  4410 Killed                  python train.py'
    - 'E0302 10:00:12.113000 4401 api.py:869] failed (exitcode: -9) local_rank: 3 (pid: 4410) of binary: /usr/bin/python'

- name: infiniband
  tier: fallout
  class: network
  action: retry
  reason: the InfiniBand network reported an error
  advice: Tell the cluster's administrators if the same nodes come up again.
  match: ['NET/IB ?: Got completion (from peer|with error)']
  samples: ['gpu-03:811:902 [2] transport/net_ib.cc:1696 NCCL WARN NET/IB: Got completion from peer 10.0.0.7<41713> with status=12 opcode=0 len=0 vendor err 129']

- name: collective-timeout
  tier: fallout
  class: network
  action: retry
  reason: a collective operation timed out, and no rank said why
  advice: If it comes back at the same step, the ranks disagree on the order of collectives. Otherwise suspect the network.
  match: ['Watchdog caught collective operation timeout', 'Some NCCL operations have failed or timed out', "watchdog got stuck for"]
  samples:
    - '[E302 10:00:12.1 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=812, OpType=ALLREDUCE) ran for 600011 milliseconds before timing out.'
    - '[E302 10:00:12.2 ProcessGroupNCCL.cpp:630] [Rank 1] Some NCCL operations have failed or timed out.'
    - "[F302 10:00:12.3 ProcessGroupNCCL.cpp:1306] [Rank 1] ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"

- name: nccl-error
  tier: fallout
  class: network
  action: retry
  allowance: once
  reason: NCCL failed, and no rank said why
  advice: Set NCCL_DEBUG=INFO for details.
  match: ['unhandled (system|cuda) error|\bnccl(System|UnhandledCuda|Internal)Error\b']
  samples: ['torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled system error (run with NCCL_DEBUG=INFO for details)']

- name: peer-lost
  tier: fallout
  class: network
  action: retry
  reason: the ranks lost contact, and none said why
  advice: &network Check that all nodes started and can reach each other. Set NCCL_DEBUG=INFO for details.
  match:
    - 'remote process exited or there was a network error|\bncclRemoteError\b'
    - '\b(Dist(Network|Store|Backend)Error|Rendezvous(Timeout|Connection|Closed)Error): '
    - 'NCCL communicator was aborted|RuntimeError: (NCCL [Ee]rror|Socket Timeout|\[\S*gloo/transport)'
  samples:
    - 'ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.'
    - 'torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.'
    - 'RuntimeError: NCCL communicator was aborted on rank 2.'

- name: connection-reset
  tier: fallout
  class: network
  action: retry
  final: true
  reason: a connection was lost
  advice: *network
  match: ['Connection (reset|closed) by (remote )?peer']
  samples: ['ConnectionResetError: [Errno 104] Connection reset by peer', 'NCCL WARN socketProgress: Connection closed by remote peer gpu-04<52144>']

- name: stopped-early
  tier: fallout
  class: time-limit
  action: resume
  reason: the program stopped before training was done
  advice: Add `checkpoint` so that the job goes on in a new attempt.
  match: ['exiting program (after|at iteration) ']
  samples: ['[exiting program after 230.1 minutes] datetime: 2025-03-02 10:00:12']

- name: exception
  tier: suspect
  class: unknown
  action: retry
  allowance: failures
  final: true
  reason: the program raised %s
  advice: Read the traceback with `trainyard logs`. If the error is a passing one, set `retry.failures`.
  match: ['^(?:\w+\.)*(?P<what>(?:[A-Z]\w*)?(?:Error: |Exception: ))', '^(?P<what>AssertionError|NotImplementedError|StopIteration)$']
  samples: ['ValueError: hidden size 100 is not divisible by 12 heads', 'AssertionError']
