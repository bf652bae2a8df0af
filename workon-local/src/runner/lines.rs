//! Reads a program's output line by line, in bounded memory.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// The most bytes in one line. A longer one is left out whole, since a cut could split a secret.
const LONGEST_LINE: usize = 8 << 20;

const LEFT_OUT: &str = "[a line of more than 8 MiB is left out]";

/// The lines of one stream.
pub(super) struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    too_long: bool,
    /// How many bytes have been read.
    pub bytes: usize,
    /// Whether there may be more.
    pub open: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        let reader = BufReader::new(reader);
        Self { reader, line: Vec::new(), too_long: false, bytes: 0, open: true }
    }

    /// Reads on, and gives a line if that completes one. It is safe to cancel.
    pub async fn advance(&mut self) -> io::Result<Option<String>> {
        let room = LONGEST_LINE + 1 - self.line.len();
        (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.line).await?;
        let line = std::mem::take(&mut self.line);
        self.bytes += line.len();
        if !line.ends_with(b"\n") {
            if line.len() > LONGEST_LINE {
                self.too_long = true;
                return Ok(None);
            }
            self.open = false;
        }
        if std::mem::take(&mut self.too_long) {
            return Ok(Some(LEFT_OUT.to_owned()));
        }
        let text = String::from_utf8_lossy(&line);
        Ok((!text.is_empty()).then(|| text.trim_end_matches(['\r', '\n']).to_owned()))
    }
}
