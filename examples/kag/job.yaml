# Builds a knowledge graph from a pushed commit. Put in your repository and its scripts, then:
#
#   trainyard run job.yaml
name: build-graph
code: {git: 'https://git.example.com/team/graph.git', commit: main}
resources: {nodes: 2, cpus: 8, memory: 16GiB, storage: 50GiB, time: 6h}
env: {LOG_LEVEL: INFO}

kag: {install: true}
setup: sh scripts/init.sh
run: cd builder && python indexer.py

success:
  stdout: ['index successfully']
