package remoting

// Encoding is the format of a frame's header. Every peer reads both.
type Encoding uint8

// The header encodings.
const (
	// JSON is Java's default, and the only encoding that can hold a code beyond 16 bits.
	JSON Encoding = 0
	// Binary is smaller and cheaper. A command whose code does not fit it is written as JSON.
	Binary Encoding = 1
)

// Language names the implementation that sent a command. Brokers show it in their connection lists.
type Language uint8

// The languages of the common peers. Others keep their number and name.
const (
	LanguageJava Language = 0
	LanguageGo   Language = 9

	languageOther Language = 7
)

var languageNames = [...]string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

// String returns the name used on the wire, such as "JAVA".
func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = languageOther
	}
	return languageNames[l]
}

func parseLanguage(name []byte) Language {
	for i, known := range languageNames {
		if string(name) == known {
			return Language(i)
		}
	}
	return languageOther
}

// The bits of [Command.Flag].
const (
	FlagResponse int32 = 1
	FlagOneway   int32 = 2
)

// Command is one request or response.
type Command struct {
	// Code is the request code or, in a response, the outcome. Only 0 is success, whatever the remark says.
	Code int32
	// Opaque pairs a response with its request. A Conn sets it.
	Opaque int32
	// Flag holds FlagResponse and FlagOneway. A Conn sets it.
	Flag int32
	// Version is the sender's release number, on which some of a peer's behaviour depends.
	Version int16
	// Language is the sender's implementation.
	Language Language
	// Encoding is the format of the header.
	Encoding Encoding
	// Remark is free text, normally the reason for a failure.
	Remark string
	// Fields are the arguments or the results.
	Fields Fields
	// Body is the payload, if there is one.
	Body []byte
}

// IsResponse reports whether c answers a request.
func (c *Command) IsResponse() bool { return c.Flag&FlagResponse != 0 }

// IsOneway reports whether c is a request that must not be answered.
func (c *Command) IsOneway() bool { return c.Flag&FlagOneway != 0 }

// Clone returns a copy that shares no memory with c.
func (c *Command) Clone() *Command {
	clone := *c
	clone.Fields = Fields{buf: append([]byte(nil), c.Fields.buf...)}
	clone.Body = append([]byte(nil), c.Body...)
	return &clone
}
