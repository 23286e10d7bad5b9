package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"strings"

	"github.com/silt/silt/internal/show"
)

// LogFlags say how the process logs. Every command takes them.
type LogFlags struct {
	LogLevel  logLevel  `default:"info" placeholder:"LEVEL" help:"The least that is logged: debug, info, warn or error (${default})."`
	LogFormat logFormat `default:"text" placeholder:"FORMAT" help:"How it is logged: text, or json for an object on each line (${default})."`
}

type logLevel slog.Level

func (l *logLevel) UnmarshalText(text []byte) error {
	if (*slog.Level)(l).UnmarshalText([]byte(strings.Replace(word(string(text)), "warning", "warn", 1))) != nil {
		return fmt.Errorf("%q is not debug, info, warn or error", text)
	}
	return nil
}

type logFormat string

func (f *logFormat) UnmarshalText(text []byte) error {
	*f = logFormat(word(string(text)))
	if *f != "text" && *f != "json" {
		return fmt.Errorf("%q is not text or json", text)
	}
	return nil
}

func word(text string) string { return strings.ToLower(show.Trim(text)) }

// GuessLogFlags finds the log's format in a command line that is wrong, so that the complaint can be in that format. Kong stops at
// the first mistake, and may not have come to the flag.
func GuessLogFlags(args []string) LogFlags {
	format := os.Getenv("SILT_LOG_FORMAT")
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--log-format="); ok {
			format = value
		} else if i > 0 && args[i-1] == "--log-format" {
			format = arg
		}
	}
	return LogFlags{LogFormat: logFormat(word(format))}
}

// LogsJSON reports whether a program reads the log, and so expects nothing but JSON in it.
func (f LogFlags) LogsJSON() bool { return f.LogFormat == "json" }

// StartLog makes slog's default logger write to w. So does the standard package log, which libraries such as net/http use.
func (f LogFlags) StartLog(w io.Writer) {
	options := &slog.HandlerOptions{Level: slog.Level(f.LogLevel)}
	var handler slog.Handler = slog.NewTextHandler(w, options)
	if f.LogsJSON() {
		options.ReplaceAttr = readable
		handler = slog.NewJSONHandler(escapingWriter{w}, options)
	}
	slog.SetLogLoggerLevel(slog.LevelWarn) // Libraries use package log only when something is wrong.
	slog.SetDefault(slog.New(handler))
}

// readable gives a value in JSON the form that it has in text, unless it is a plain number, string or time. Otherwise a duration
// would be in nanoseconds, and an id would be its fields, which no command accepts.
func readable(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind != slog.KindAny && kind != slog.KindDuration {
		return a
	}
	v := a.Value.Any()
	_, named := v.(fmt.Stringer)
	if number := reflect.ValueOf(v); v == nil || !named && (number.CanInt() || number.CanUint()) {
		return a
	}
	return slog.String(a.Key, fmt.Sprintf("%+v", v))
}

// An escapingWriter takes whole lines of JSON, and escapes what a terminal would act on.
type escapingWriter struct{ w io.Writer }

func (e escapingWriter) Write(line []byte) (int, error) {
	if _, err := e.w.Write(show.EscapeJSON(line)); err != nil {
		return 0, err
	}
	return len(line), nil
}
