//! From bytes to text with `\n` line endings and no byte-order marks.

use std::io::Read;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8};

use super::limits::check_size;
use crate::fail;

/// How much is read before deciding whether an input is text at all.
const SAMPLE_SIZE: u64 = 4096;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Reads at most `limit` bytes of UTF-8, or of UTF-16 with a byte-order mark. `name` is for errors.
pub fn read_text(name: &str, reader: impl Read, limit: u64) -> Result<String> {
    let mut reader = reader.take(limit + 1);
    let mut bytes = Vec::new();
    // A checkpoint or a device that was named by mistake is refused before all of it is read.
    let sampled = reader.by_ref().take(SAMPLE_SIZE).read_to_end(&mut bytes);
    sampled.with_context(|| format!("cannot read {name}"))?;
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    if encoding == UTF_8 && bytes.contains(&0) {
        fail!("{name} is not text", hint = "give a UTF-8 text file");
    }

    let rest = reader.read_to_end(&mut bytes);
    rest.with_context(|| format!("cannot read {name}"))?;
    check_size(name, bytes.len() as u64, limit)?;
    let Some(text) = decode(bytes, encoding) else {
        fail!("{name} is not UTF-8 text", hint = "save it as UTF-8");
    };
    Ok(normalize(text))
}

/// `None` if `bytes` are not valid in `encoding`.
fn decode(mut bytes: Vec<u8>, encoding: &'static Encoding) -> Option<String> {
    if encoding == UTF_8 {
        // This takes over the buffer, where the library would copy it.
        return String::from_utf8(bytes).ok();
    }
    // Unix tools end a file with a newline of one byte, also if it is UTF-16.
    if !bytes.len().is_multiple_of(2) {
        bytes.pop();
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes)?;
    Some(text.into_owned())
}

fn normalize(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Files that were joined with `cat` have a mark at the start of each.
    if text.contains(BYTE_ORDER_MARK) {
        let rest = text.trim_start_matches(BYTE_ORDER_MARK);
        text = rest.replace(&format!("\n{BYTE_ORDER_MARK}"), "\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(bytes: &[u8]) -> Result<String> {
        read_text("f", bytes, 1 << 20)
    }

    #[test]
    fn what_is_not_text_is_refused_and_never_guessed_at() {
        for (bytes, message) in [
            (&b"a\0b\0"[..], "f is not text"),
            (b"caf\xe9", "f is not UTF-8 text"),
            (b"\xff\xfe\x00\xd8a\0", "f is not UTF-8 text"),
        ] {
            assert_eq!(read(bytes).unwrap_err().to_string(), message);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn text_reads_the_same_in_every_encoding(text in "(\\PC|\n){0,40}") {
            let windows = format!("{BYTE_ORDER_MARK}{}", text.replace('\n', "\r\n"));
            let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
            let with_odd_newline = [&little[..], b"\n"].concat();
            for bytes in [text.as_bytes(), windows.as_bytes(), &little, &big, &with_odd_newline] {
                prop_assert_eq!(&read(bytes).unwrap(), &text);
            }
        }
    }
}
