package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// franzSecurity reads the variables that ../README.md lists.
func franzSecurity() (options []kgo.Opt) {
	if path := os.Getenv("MEMBER_AUTHORITY"); path != "" {
		authority, err := os.ReadFile(path)
		check(err)
		identity, err := tls.LoadX509KeyPair(os.Getenv("MEMBER_IDENTITY"), os.Getenv("MEMBER_IDENTITY"))
		check(err)
		config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{identity}}
		config.RootCAs.AppendCertsFromPEM(authority)
		options = append(options, kgo.DialTLSConfig(config))
	}
	user, password := os.Getenv("MEMBER_USER"), os.Getenv("MEMBER_PASSWORD")
	switch os.Getenv("MEMBER_MECHANISM") {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	}
	return options
}
