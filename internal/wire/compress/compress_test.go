package compress

import (
	"bytes"
	stdzlib "compress/zlib"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRoundTripWithReusedState(t *testing.T) {
	for codec, magic := range map[Codec]string{Zlib: "\x78", LZ4: "\x04\x22\x4d\x18", Zstd: "\x28\xb5\x2f\xfd"} {
		for _, size := range []int{1, 300_000, 5000} {
			body := bytes.Repeat([]byte("order;"), size)
			packed, err := Deflate(codec, body)
			require.NoError(t, err)
			require.True(t, bytes.HasPrefix(packed, []byte(magic)), "codec %#x starts %x", codec, packed[:4])

			got, err := Inflate(codec, packed, len(body))
			require.NoError(t, err)
			require.Equal(t, body, got)

			_, err = Inflate(codec, packed, len(body)-1)
			require.ErrorIs(t, err, ErrTooLarge)
			_, err = Inflate(codec, packed[:len(packed)/2], MaxInflated)
			require.Error(t, err, "codec %#x, size %d: a cut body must not pass for a whole one", codec, size)
		}
	}
}

func TestZlibIsStandard(t *testing.T) {
	packed, err := Deflate(Zlib, []byte("hello"))
	require.NoError(t, err)
	r, err := stdzlib.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	got, err := io.ReadAll(r)
	require.NoError(t, err)
	require.Equal(t, "hello", string(got))
}

func TestCodecOf(t *testing.T) {
	for sysFlag, want := range map[int32]Codec{0: None, 0x300: None, 0x001: Zlib, 0x309: Zlib, 0x131: LZ4, 0x201: Zstd} {
		require.Equal(t, want, CodecOf(sysFlag), "sysFlag %#x", sysFlag)
	}
	_, err := Inflate(CodecOf(0x401), []byte("x"), 10)
	require.ErrorContains(t, err, "unknown compression type 0x401")
}

func FuzzInflate(f *testing.F) {
	for _, codec := range []Codec{Zlib, LZ4, Zstd} {
		packed, err := Deflate(codec, bytes.Repeat([]byte("ab"), 100))
		require.NoError(f, err)
		f.Add(int32(codec), packed)
	}
	f.Fuzz(func(t *testing.T, sysFlag int32, body []byte) {
		got, _ := Inflate(CodecOf(sysFlag), body, 1000)
		require.LessOrEqual(t, len(got), 1000)
	})
}
