package server

import (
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

// choosePorts keeps those ports of the last start that are free, so that links and tunnels stay valid.
// No other home's server will choose them until they are released, which leaves time to bind them.
func (f folder) choosePorts() (p ports, release func(), err error) {
	_ = f.read(portsFile, &p) // Without the file every port is new.
	var reservations []net.PacketConn
	release = func() {
		for _, reservation := range reservations {
			_ = reservation.Close()
		}
	}
	for _, port := range []*int{&p.Frontend, &p.History, &p.Matching, &p.UI} {
		reservation, err := reserve(port)
		if err != nil {
			return p, release, err
		}
		reservations = append(reservations, reservation)
	}
	return p, release, f.write(portsFile, p)
}

// reserve changes the port to a free one unless it is free, and holds the UDP port of the same number.
// Holding the TCP port would keep Temporal from binding it.
func reserve(port *int) (reservation net.PacketConn, err error) {
	for try := range 100 {
		if *port == 0 || try > 0 {
			*port = firstPort + rand.IntN(portCount)
		}
		if reservation, err = net.ListenPacket("udp", address(*port)); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", address(*port)); err == nil {
			return reservation, probe.Close()
		}
		_ = reservation.Close()
	}
	return nil, fmt.Errorf("find a free port: %w", err)
}
