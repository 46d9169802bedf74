#!/bin/sh
# Creates the bucket "trainyard". The shell's exit status does not tell whether it did, so look.
ask() { echo "$1" | weed shell -master="${MASTER:-127.0.0.1:9333}"; }
for _ in $(seq 60); do
	ask s3.bucket.list | grep -qw trainyard && exit
	ask 's3.bucket.create -name trainyard'
	sleep 1
done
exit 1
