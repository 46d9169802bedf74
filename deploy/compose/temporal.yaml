# Temporal's dynamic config. It is read again each minute.
frontend.enableServerVersionCheck: [{value: false}]
# Fewer round trips for each trial.
system.enableActivityEagerExecution: [{value: true}]
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]
# The default of 10 listings a second is shared by every worker and laptop.
frontend.namespaceRPS.visibility: [{value: 200}]
