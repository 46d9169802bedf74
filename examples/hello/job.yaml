# Trains a classifier by gradient descent. It needs nothing but bash, so it runs on any cluster.
name: hello
code: .
params:
  lr: 0.5
  epochs: 12
run: bash train.sh ${{ lr }} ${{ epochs }}
success:
  stderr: [training finished]
metrics:
  loss: 'epoch (?P<step>\d+) loss (\S+)'
  accuracy: 'accuracy (\S+)'
