package server

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports are chosen below the range that the kernel gives to outgoing connections, so that they
// are likely to be free again at the next start.
const firstPort, portCount = 17000, 4000

// ports is the content of portsFile.
type ports struct {
	Frontend int `json:"frontend"`
	History  int `json:"history"`
	Matching int `json:"matching"`
	UI       int `json:"ui"`
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// choosePorts keeps those ports of the last start that are free, so that links and tunnels stay
// valid. It returns the UI's listener; Temporal binds its ports itself.
func (f folder) choosePorts() (p ports, ui net.Listener, err error) {
	_ = f.read(portsFile, &p) // Without the file every port is new.
	for _, port := range []*int{&p.Frontend, &p.History, &p.Matching} {
		probe, err := listen(port)
		if err != nil {
			return p, nil, err
		}
		defer func() { _ = probe.Close() }()
	}
	if ui, err = listen(&p.UI); err != nil {
		return p, nil, err
	}
	if err := f.write(portsFile, p); err != nil {
		return p, nil, errors.Join(err, ui.Close())
	}
	return p, ui, nil
}

// listen binds the port, or changes it to one that it can bind.
func listen(port *int) (listener net.Listener, err error) {
	for range 100 {
		if *port != 0 {
			if listener, err = net.Listen("tcp", address(*port)); err == nil {
				return listener, nil
			}
		}
		*port = firstPort + rand.IntN(portCount)
	}
	return nil, fmt.Errorf("find a free port: %w", err)
}
