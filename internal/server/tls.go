package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	"go.temporal.io/server/common/rpc/encryption"

	"github.com/trainyard/trainyard/internal/store"
)

// TLS returns what a client needs to connect to Address.
func (i Info) TLS() (*tls.Config, error) { return i.folder.loadTLS() }

// loadTLS returns the settings of both ends. A home has one self-signed certificate, and each
// end accepts only a peer that holds its key.
func (f folder) loadTLS() (*tls.Config, error) {
	cert, err := tls.LoadX509KeyPair(f.path(keyFile), f.path(keyFile))
	if err != nil {
		return nil, fmt.Errorf("load the server's key: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(cert.Leaf)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{cert},
		ServerName:   loopback,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}

// ensureTLS keeps the key of the last start if it can, so that clients outlive a restart.
func (f folder) ensureTLS() (*tls.Config, error) {
	if config, err := f.loadTLS(); err == nil {
		return config, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "trainyard"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		DNSNames:    []string{"localhost"},
		NotBefore:   time.Now().AddDate(-1, 0, 0),
		NotAfter:    time.Now().AddDate(100, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	if err := store.WriteFile(f.path(keyFile), both, 0o600); err != nil {
		return nil, err
	}
	return f.loadTLS()
}

// mutualTLS gives the same settings to every listener and client within Temporal.
type mutualTLS struct{ config *tls.Config }

func (m mutualTLS) GetInternodeServerConfig() (*tls.Config, error) { return m.config, nil }
func (m mutualTLS) GetInternodeClientConfig() (*tls.Config, error) { return m.config, nil }
func (m mutualTLS) GetFrontendServerConfig() (*tls.Config, error)  { return m.config, nil }
func (m mutualTLS) GetFrontendClientConfig() (*tls.Config, error)  { return m.config, nil }

func (m mutualTLS) GetRemoteClusterClientConfig(string) (*tls.Config, error) { return m.config, nil }

func (mutualTLS) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
