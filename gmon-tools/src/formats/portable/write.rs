//! Writes a symbolized profile, which opens without the binaries.

use super::{MAGIC, MAX_JSON_BYTES, VERSION_LINE, v2};
use crate::formats::mirror::Mirror;
use crate::model::Profile;
use flate2::{Compression, write::GzEncoder};
use std::io::{self, BufWriter, Write};

const SIZE_LIMIT_MESSAGE: &str = "the profile would decompress to over 1 GiB, which callmon does not read; keep \
    the run itself, or omit some profiles or --keep-processes, or record fewer --trace-calls";

/// Fails once `remaining_bytes` bytes have been written.
struct LimitedWriter<W> {
    out: W,
    remaining_bytes: u64,
}

impl<W: Write> Write for LimitedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 >= self.remaining_bytes {
            return Err(io::Error::new(io::ErrorKind::InvalidData, SIZE_LIMIT_MESSAGE));
        }
        self.out.write(bytes).inspect(|&written| self.remaining_bytes -= written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    write_with_limit(profile, out, MAX_JSON_BYTES)
}

fn write_with_limit(
    profile: &Profile,
    mut out: impl Write,
    remaining_bytes: u64,
) -> io::Result<()> {
    out.write_all(MAGIC)?;
    out.write_all(VERSION_LINE)?;
    let out = GzEncoder::new(out, Compression::fast());
    let mut json = BufWriter::with_capacity(1 << 16, LimitedWriter { out, remaining_bytes });
    serde_json::to_writer(&mut json, &v2::Profile::from_model(profile))?;
    json.into_inner()?.out.finish()?.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_reader_would_refuse_is_not_written() {
        let profile = Profile::default();
        let size = serde_json::to_vec(&v2::Profile::from_model(&profile)).unwrap().len() as u64;
        write_with_limit(&profile, io::sink(), size + 1).unwrap();
        assert_eq!(
            write_with_limit(&profile, io::sink(), size).unwrap_err().to_string(),
            SIZE_LIMIT_MESSAGE
        );
    }
}
