package main

import (
	"math"
	"math/rand/v2"
)

// The task: tell three noisy spiral arms apart, with one hidden layer trained by SGD with momentum.
const (
	classes  = 3
	hidden   = 24
	examples = 300
	epochs   = 100
)

type example struct {
	x, y  float64
	class int
}

func spirals(random *rand.Rand) []example {
	data := make([]example, examples)
	for i := range data {
		class, radius := i%classes, random.Float64()
		angle := 2*math.Pi*float64(class)/classes + 4*radius + 0.5*random.NormFloat64()
		data[i] = example{2 * radius * math.Cos(angle), 2 * radius * math.Sin(angle), class}
	}
	return data
}

type hyperparameters struct {
	rate, momentum, decay, scale float64
	batch                        int
}

func randomHyperparameters(random *rand.Rand) hyperparameters {
	logUniform := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
	return hyperparameters{
		rate: logUniform(1e-3, 1), momentum: 0.95 * random.Float64(), decay: logUniform(1e-6, 1e-1),
		scale: logUniform(0.1, 2), batch: []int{10, 30, 60}[random.IntN(3)],
	}
}

// A network has a row for each hidden unit: its two input weights, its bias, and its weight for each class.
type network [hidden][3 + classes]float64

// loss gives an example's cross-entropy, and adds its gradient to gradient, unless that is nil.
func (n *network) loss(e example, gradient *network) float64 {
	var active [hidden]float64
	var out [classes]float64
	for h := range n {
		unit := &n[h]
		active[h] = max(0, unit[0]*e.x+unit[1]*e.y+unit[2])
		for c := range out {
			out[c] += active[h] * unit[3+c]
		}
	}
	top, sum := max(out[0], out[1], out[2]), 0.0
	for c := range out {
		out[c] = math.Exp(out[c] - top)
		sum += out[c]
	}
	loss := -math.Log(out[e.class] / sum)
	if gradient == nil {
		return loss
	}
	out[e.class] -= sum
	for h := range n {
		if active[h] == 0 {
			continue
		}
		g, back := &gradient[h], 0.0
		for c := range out {
			g[3+c] += out[c] / sum * active[h]
			back += out[c] / sum * n[h][3+c]
		}
		g[0], g[1], g[2] = g[0]+back*e.x, g[1]+back*e.y, g[2]+back
	}
	return loss
}

// train gives the validation loss after each epoch. The learning rate decays along a cosine.
func train(p hyperparameters, training, validation []example, random *rand.Rand) []float64 {
	var net, velocity network
	for h := range net {
		for i := range net[h] {
			net[h][i] = p.scale * random.NormFloat64() / 2
		}
	}
	curve := make([]float64, epochs)
	for epoch := range curve {
		rate := p.rate * (1 + math.Cos(math.Pi*float64(epoch)/epochs)) / 2
		order := random.Perm(len(training))
		for start := 0; start < len(order); start += p.batch {
			var gradient network
			for _, i := range order[start : start+p.batch] {
				net.loss(training[i], &gradient)
			}
			for h := range net {
				for i := range net[h] {
					velocity[h][i] = p.momentum*velocity[h][i] + gradient[h][i]/float64(p.batch) + p.decay*net[h][i]
					net[h][i] -= rate * velocity[h][i]
				}
			}
		}
		for _, e := range validation {
			curve[epoch] += net.loss(e, nil) / float64(len(validation))
		}
	}
	return curve
}
