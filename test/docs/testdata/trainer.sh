#!/bin/bash
# Stands in for each program that the examples run. It prints its command line, and the lines that they look for.
echo "ran: ${0##*/} $*"
printf '%s\n' 'step 1 loss=2.5' 'step 1 loss 2.5' 'step time: 9' 'step time: 2' 'all ranks agree' 'index successfully' \
	'train_step_timing in s: 9' 'train_step_timing in s: 2'
echo 'max_steps=50` reached' >&2
