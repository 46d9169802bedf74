#!/usr/bin/env bash
# Learns which points lie inside a circle: a linear model on x, y, x² and y², with a squared hinge loss.
# Bash has only integers, so every number is kept in millionths.
#
#   train.sh LEARNING_RATE EPOCHS
set -eu
ONE=1000000 SAMPLES=2000 BATCH=20
lr=$(LC_ALL=C printf '%.6f' "$1") epochs=$2
lr=$((10#${lr/./}))
RANDOM=1

decimal() { printf '%d.%06d' $(($1 / ONE)) $(($1 % ONE)); }

for ((i = 0; i < SAMPLES; i++)); do
	x=$(((RANDOM - 16384) * ONE / 16384)) y=$(((RANDOM - 16384) * ONE / 16384))
	xs[i]=$x ys[i]=$y labels[i]=$((x * x + y * y < ONE * ONE * 6 / 10 ? 1 : -1))
done

w0=0 w1=0 w2=0 w3=0 w4=0
for ((epoch = 1; epoch <= epochs; epoch++)); do
	loss=0 right=0
	for ((start = 0; start < SAMPLES; start += BATCH)); do
		g0=0 g1=0 g2=0 g3=0 g4=0
		for ((i = start; i < start + BATCH; i++)); do
			x=${xs[i]} y=${ys[i]} label=${labels[i]}
			xx=$((x * x / ONE)) yy=$((y * y / ONE))
			margin=$((label * (w0 + (w1 * x + w2 * y + w3 * xx + w4 * yy) / ONE)))
			slack=$((margin < ONE ? ONE - margin : 0))
			if ((slack > 1000 * ONE)); then echo "found NaN in local forward loss calculation" >&2 && exit 1; fi
			loss=$((loss + slack * slack / ONE)) right=$((right + (margin > 0))) pull=$((label * slack))
			g0=$((g0 + pull)) g1=$((g1 + pull * x / ONE)) g2=$((g2 + pull * y / ONE))
			g3=$((g3 + pull * xx / ONE)) g4=$((g4 + pull * yy / ONE))
		done
		w0=$((w0 + lr * g0 / BATCH / ONE)) w1=$((w1 + lr * g1 / BATCH / ONE)) w2=$((w2 + lr * g2 / BATCH / ONE))
		w3=$((w3 + lr * g3 / BATCH / ONE)) w4=$((w4 + lr * g4 / BATCH / ONE))
	done
	((${RANK:-0})) || echo "epoch $epoch loss $(decimal $((loss / SAMPLES))) accuracy $(decimal $((right * ONE / SAMPLES)))"
done

if ((${RANK:-0} == 0)); then
	echo "$w0 $w1 $w2 $w3 $w4" >"${TRAINYARD_OUTPUT:-.}/weights.txt"
	echo "training finished" >&2
fi
