"""Times submitit with its default settings. Prints seconds.

array N   from the start to the last result of N trivial jobs
clean     from a job's last instruction to its result
killed    from a job's kill -9 to the exception
"""

import os
import sys
import time

began = time.time()

import submitit

executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(timeout_min=10, slurm_array_parallelism=1000)


def end(killed):
    time.sleep(2)
    with open("ended", "w") as file:
        file.write(str(time.time()))
    if killed:
        os.kill(os.getpid(), 9)


if sys.argv[1] == "array":
    n = int(sys.argv[2])
    assert [job.result() for job in executor.map_array(abs, range(n))] == list(range(n))
else:
    killed, failed = sys.argv[1] == "killed", False
    try:
        executor.submit(end, killed).result()
    except submitit.core.utils.UncompletedJobError:
        failed = True
    assert failed == killed
    with open("ended") as file:
        began = float(file.read())
print(time.time() - began)
