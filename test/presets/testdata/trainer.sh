#!/bin/bash
# Stands in for a NeMo recipe, and prints what NeMo does. A step takes longer with a larger batch, and is quickest with tp 2.
set -eu
((RANK == 0)) || exit 0
for word; do
	case $word in
	trainer.max_steps=*) steps=${word#*=} ;;
	*.tensor_model_parallel_size=*) tp=${word#*=} ;;
	*.pipeline_model_parallel_size=*) pp=${word#*=} ;;
	*.context_parallel_size=*) cp=${word#*=} ;;
	data.global_batch_size=*) batch=${word#*=} ;;
	esac
done
hundredths=$((100 + batch * ((tp - 2) ** 2 + 2 * pp + 3 * cp)))
for ((step = 0; step < steps; step++)); do
	took=$((step ? hundredths : 9900))
	printf 'Training epoch 0, iteration %d/%d | lr: 2.699e-06 | global_batch_size: %d | global_step: %d | reduced_train_loss: 11.%02d | train_step_timing in s: %d.%02d | consumed_samples: %d\n' \
		"$step" $((steps - 1)) "$batch" "$step" $((99 - step % 100)) $((took / 100)) $((took % 100)) $(((step + 1) * batch))
done
echo "\`Trainer.fit\` stopped: \`max_steps=$steps\` reached." >&2
