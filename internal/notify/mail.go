package notify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"strconv"

	"github.com/wneessen/go-mail"

	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/spec"
)

func sendMail(ctx context.Context, email *spec.Email, password string, n Notice) error {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(message.From(email.From), message.To(email.To...)); err != nil {
		return permanent(err)
	}
	message.Subject("[trainyard] " + n.title())
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, n.body())

	client, err := mailClient(email, password)
	if err != nil {
		return permanent(err)
	}
	// The message is delivered once the server has taken it, whether or not the farewell goes well.
	if err = client.DialAndSendWithContext(ctx, message); err == nil || message.IsDelivered() {
		return nil
	}
	redacted := errors.New(secret.NewRedactor(password).String(fmt.Sprintf("mail through %s: %v", email.Server, err)))
	if refused(err) {
		return permanent(redacted)
	}
	return redacted
}

// mailClient never lets a password leave this machine unencrypted.
func mailClient(email *spec.Email, password string) (*mail.Client, error) {
	host, portText, _ := net.SplitHostPort(email.Server)
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, fmt.Errorf("email.server is %q: write HOST:PORT", email.Server)
	}
	policy, auth := mail.TLSOpportunistic, mail.SMTPAuthAutoDiscover
	switch {
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		// A local relay's certificate is seldom valid for this name, and protects nothing.
		policy, auth = mail.NoTLS, mail.SMTPAuthPlainNoEnc
	case email.User != "":
		policy = mail.TLSMandatory
	}
	options := []mail.Option{mail.WithTLSPolicy(policy), mail.WithPort(port), mail.WithTimeout(timeout)}
	if port == mail.DefaultPortSSL {
		options = append(options, mail.WithSSL())
	}
	if email.User != "" {
		options = append(options, mail.WithSMTPAuth(auth), mail.WithUsername(email.User), mail.WithPassword(password))
	}
	return mail.NewClient(host, options...)
}

// refused reports whether the server's answer was one of SMTP's permanent errors.
func refused(err error) bool {
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return reply.Code >= 500
	}
	failure, ok := errors.AsType[*mail.SendError](err)
	return ok && failure.ErrorCode() >= 500
}
