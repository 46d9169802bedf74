# Two node groups of the workspace that `lep login` chose, with made-up values. Each has a store that it can reach.
default_cluster: east

clusters:
  east:
    backend: lepton
    store: {url: 's3://example-east/trainyard', credentials: ~/.config/trainyard/east.json}
    lepton:
      node_group: h100-east
      volumes: {/workspace: 'node-nfs:workspace'}
      pull_secrets: [example-registry]

  west:
    backend: lepton
    store: {url: 's3://example-west/trainyard', credentials: ~/.config/trainyard/west.json}
    lepton:
      node_group: h100-west
      volumes: {/workspace: 'node-lustre:scratch'}
      pull_secrets: [example-registry]
