#!/bin/sh
# Creates the namespace "default", which keeps closed runs for ten years. Workers add their search attributes themselves.
for _ in $(seq 60); do
	temporal operator namespace describe --namespace default >/dev/null 2>&1 && exit
	temporal operator namespace create --namespace default --retention 3650d && exit
	sleep 2
done
exit 1
