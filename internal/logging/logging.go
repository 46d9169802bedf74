// Package logging sets up zap, for our own messages and the Temporal SDK's.
package logging

import (
	"io"
	"time"

	"go.temporal.io/sdk/log"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"gopkg.in/natefinch/lumberjack.v2"
)

// New logs to w, as JSON or as lines for people.
func New(w io.Writer, level zapcore.Level, json bool) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(config)
	if json {
		encoder = zapcore.NewJSONEncoder(config)
	}
	// Sampling keeps an outage from filling the disk with one message.
	core := zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Minute, 60, 1000))
}

// File is a log file that rotates at 20 MB, and keeps five older ones.
func File(path string) io.Writer {
	return &lumberjack.Logger{Filename: path, MaxSize: 20, MaxBackups: 5}
}

// ForSDK adapts a logger to the Temporal SDK.
func ForSDK(logger *zap.Logger) log.Logger { return sdk{logger.Named("sdk").Sugar()} }

type sdk struct{ to *zap.SugaredLogger }

func (l sdk) Debug(message string, pairs ...any) { l.to.Debugw(message, pairs...) }
func (l sdk) Info(message string, pairs ...any)  { l.to.Infow(message, pairs...) }
func (l sdk) Warn(message string, pairs ...any)  { l.to.Warnw(message, pairs...) }
func (l sdk) Error(message string, pairs ...any) { l.to.Errorw(message, pairs...) }
