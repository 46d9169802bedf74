# A site's details, with made-up values. Without url and project, KAG_PROJECT_HOST_ADDR and KAG_PROJECT_ID count.
clusters:
  builder:
    backend: kag
    store: s3://example-bucket/trainyard
    kag:
      url: http://openspg.example.com:8887
      project: 3
      user_number: 100001
      pool: builders
      pip: /opt/venv/bin/pip
      index: https://packages.example.com/simple
