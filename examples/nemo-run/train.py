"""Runs one of NeMo's own recipes from NeMo-Run's command line."""

import os

import nemo_run as run
from nemo.collections import llm

if __name__ == "__main__":
    tasks = {"pretrain": llm.pretrain, "finetune": llm.finetune}
    run.cli.main(fn=tasks[os.environ["CLOUDAI_NEMO_TASK"]])
