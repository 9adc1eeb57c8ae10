package remoting

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/jsontext"
)

func appendJSONHeader(dst []byte, c *Command) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(c.Code), 10)
	dst = append(append(dst, `,"language":"`...), c.Language.String()...)
	dst = strconv.AppendInt(append(dst, `","version":`...), int64(c.Version), 10)
	dst = strconv.AppendInt(append(dst, `,"opaque":`...), int64(c.Opaque), 10)
	dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(c.Flag), 10)
	if c.Remark != "" {
		dst = jsontext.AppendQuoted(append(dst, `,"remark":`...), c.Remark)
	}
	dst = append(dst, `,"extFields":{`...)
	first := len(dst)
	for key, value := range c.Fields.Raw() {
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst = append(jsontext.AppendQuoted(dst, key), ':')
		dst = jsontext.AppendQuoted(dst, value)
	}
	return append(dst, "}}"...)
}

// decodeJSONHeader is written by hand because 5.x brokers answer every request in JSON, which puts it on the hot path.
func decodeJSONHeader(c *Command, header []byte) error {
	s := jsontext.NewScanner(header)
	for more := s.OpenObject(); more; more = s.NextMember() {
		switch string(s.Key()) {
		case "code":
			c.Code = s.Int32()
		case "opaque":
			c.Opaque = s.Int32()
		case "flag":
			c.Flag = s.Int32()
		case "version":
			c.Version = int16(s.Int32())
		case "language":
			c.Language = parseLanguage(s.Scalar())
		case "remark":
			c.Remark = string(s.Scalar())
		case "extFields":
			c.Fields.buf = slices.Grow(c.Fields.buf, len(header))
			decodeJSONFields(&c.Fields, &s)
		default:
			s.Skip()
		}
	}
	if err := s.End(); err != nil {
		c.Fields.Reset()
		return fmt.Errorf("%w: JSON header: %w", ErrMalformedFrame, err)
	}
	return nil
}

func decodeJSONFields(f *Fields, s *jsontext.Scanner) {
	if s.Null() {
		return
	}
	buf := f.buf
	for more := s.OpenObject(); more; more = s.NextMember() {
		key := s.Key()
		if len(key) > maxKeySize {
			s.Fail("a field's name is too long")
		}
		buf = append(binary.BigEndian.AppendUint16(buf, uint16(len(key))), key...)
		keyEnd := len(buf)
		buf = s.AppendScalar(append(buf, 0, 0, 0, 0))
		binary.BigEndian.PutUint32(buf[keyEnd:], uint32(len(buf)-keyEnd-4))
	}
	f.buf = buf
}
