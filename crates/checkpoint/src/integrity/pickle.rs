//! Following a Python pickle to its end, without building anything from it.

use std::collections::{BTreeMap, HashMap};
use std::io;

use super::open_file::{Finding, OpenFile, number_at};
use crate::flaw::Flaw;

const PROTOCOL: u8 = 0x80;
const STOP: u8 = b'.';

/// A pickle with more instructions than this would take too long, and is unknown.
const MAX_INSTRUCTIONS: u32 = 2_000_000;
const BUFFER_LENGTH: u64 = 64 << 10;
/// Longer texts are skipped: the keys and type names that matter are short.
const MAX_TEXT_LENGTH: u64 = 64;

/// The number that starts a file in torch's old format. Five pickles are followed by the storages.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const LEGACY_PICKLES: usize = 5;

/// The bytes in one element of each of torch's storage types.
const ELEMENT_SIZES: [(&str, u64); 12] = [
    ("ComplexDoubleStorage", 16),
    ("ComplexFloatStorage", 8),
    ("DoubleStorage", 8),
    ("LongStorage", 8),
    ("FloatStorage", 4),
    ("IntStorage", 4),
    ("HalfStorage", 2),
    ("BFloat16Storage", 2),
    ("ShortStorage", 2),
    ("ByteStorage", 1),
    ("CharStorage", 1),
    ("BoolStorage", 1),
];

/// Whether `head` starts a pickle of protocol 2 or later.
pub fn is_start(head: &[u8]) -> bool {
    matches!(head, [PROTOCOL] | [PROTOCOL, 2..=5, ..])
}

/// Checks a file that is a pickle, or is in torch's old format.
pub fn check(file: &OpenFile, head: &[u8]) -> io::Result<Finding> {
    let cut = Finding::Incomplete(Flaw::CutPickle);
    let mut start = head.windows(LEGACY_MAGIC.len()).take(16);
    let is_legacy = start.any(|bytes| bytes == LEGACY_MAGIC);
    let mut reader = Reader::new(file, 0);
    for _ in 0..if is_legacy { LEGACY_PICKLES } else { 1 } {
        match reader.walk()? {
            Ending::Stop => {}
            Ending::Cut => return Ok(cut),
            Ending::Unknown => return Ok(Finding::Unknown),
        }
    }
    let mut offset = reader.offset;
    if is_legacy {
        // They are in the order of their keys, and each starts with its number of elements.
        for element_size in reader.storages.values() {
            let Some(element_size) = element_size else {
                return Ok(Finding::Unknown);
            };
            let Some(count) = number_at(&file.read(offset, 8)?, 0, 8) else {
                return Ok(cut);
            };
            offset = (offset + 8).saturating_add(count.saturating_mul(*element_size));
        }
    }
    Ok(match offset.cmp(&file.size) {
        std::cmp::Ordering::Greater => cut,
        std::cmp::Ordering::Equal => Finding::Complete,
        std::cmp::Ordering::Less => Finding::Unknown,
    })
}

/// How following a pickle ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// At its last instruction.
    Stop,
    /// At the end of the file, before its last instruction.
    Cut,
    /// At something that cannot be followed.
    Unknown,
}

/// Why following a pickle cannot go on.
enum Halt {
    Ended(Ending),
    Error(io::Error),
}

/// A value that may be part of a reference to a storage.
#[derive(Clone)]
enum Value {
    Key(String),
    ElementSize(u64),
}

/// Follows the pickles of a file, one after another.
pub struct Reader<'a> {
    file: &'a OpenFile,
    offset: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
    /// The keys of the storages that torch referred to, each with the size of its elements.
    pub storages: BTreeMap<String, Option<u64>>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a OpenFile, offset: u64) -> Self {
        Self {
            file,
            offset,
            buffer: Vec::new(),
            buffer_offset: offset,
            storages: BTreeMap::new(),
        }
    }

    /// Follows the next pickle.
    pub fn walk(&mut self) -> io::Result<Ending> {
        match self.instructions() {
            Ok(ending) | Err(Halt::Ended(ending)) => Ok(ending),
            Err(Halt::Error(error)) => Err(error),
        }
    }

    /// Torch refers to a storage by a tuple with its type and its key. Either may come from the
    /// memo, which holds values that occurred before.
    fn instructions(&mut self) -> Result<Ending, Halt> {
        let mut memo: HashMap<u64, Value> = HashMap::new();
        let mut memo_length = 0;
        let (mut top, mut key, mut element_size) = (None, None, None);
        for _ in 0..MAX_INSTRUCTIONS {
            let code = self.number(1)? as u8;
            match code {
                STOP => return Ok(Ending::Stop),
                // BINPUT, LONG_BINPUT and MEMOIZE
                b'q' | b'r' | 0x94 => {
                    let index = match code {
                        b'q' => self.number(1)?,
                        b'r' => self.number(4)?,
                        _ => memo_length,
                    };
                    memo_length += 1;
                    memo.extend(top.clone().map(|value| (index, value)));
                    continue;
                }
                // BINGET and LONG_BINGET
                b'h' => top = memo.get(&self.number(1)?).cloned(),
                b'j' => top = memo.get(&self.number(4)?).cloned(),
                // MARK
                b'(' => (top, key, element_size) = (None, None, None),
                // BINPERSID
                b'Q' => {
                    if let Some(key) = key.take() {
                        self.storages.insert(key, element_size.take());
                    }
                    top = None;
                }
                // STACK_GLOBAL turns the name of a type into the type.
                0x93 => {}
                _ => top = self.operand(code)?,
            }
            match &top {
                Some(Value::Key(text)) => key = Some(text.clone()),
                Some(Value::ElementSize(size)) => element_size = Some(*size),
                None => {}
            }
        }
        Ok(Ending::Unknown)
    }

    /// Reads or skips what follows the instruction `code`.
    fn operand(&mut self, code: u8) -> Result<Option<Value>, Halt> {
        let length = match code {
            // Texts
            b'U' | 0x8c => return self.text(1),
            b'T' | b'X' => return self.text(4),
            // GLOBAL: a module and a name
            b'c' => {
                value_of(&self.line()?)?;
                return value_of(&self.line()?);
            }
            // Numbers in decimal
            b'I' | b'L' | b'F' => return self.line().map(|_| None),
            // Bytes and long numbers, after their length
            b'C' | 0x8a => self.number(1)?,
            b'B' | 0x8b => self.number(4)?,
            0x8d | 0x8e | 0x96 => self.number(8)?,
            // Operands of a fixed length
            b'K' | PROTOCOL | 0x82 => 1,
            b'M' | 0x83 => 2,
            b'J' | 0x84 => 4,
            b'G' | 0x95 => 8,
            // No operand
            b')' | b'0'..=b'2' | b'N' | b'R' | b']' | b'a' | b'b' | b'd' | b'e' | b'l' | b'o' => 0,
            b's'..=b'u' | b'}' | 0x81 | 0x85..=0x89 | 0x8f..=0x92 | 0x97 | 0x98 => 0,
            _ => return Err(Halt::Ended(Ending::Unknown)),
        };
        self.offset = self.offset.saturating_add(length);
        Ok(None)
    }

    /// A text that follows its length, which has `width` bytes.
    fn text(&mut self, width: usize) -> Result<Option<Value>, Halt> {
        let length = self.number(width)?;
        if length > MAX_TEXT_LENGTH {
            self.offset = self.offset.saturating_add(length);
            return Ok(None);
        }
        value_of(self.bytes(length as usize)?)
    }

    fn line(&mut self) -> Result<Vec<u8>, Halt> {
        let mut line = Vec::new();
        while (line.len() as u64) < BUFFER_LENGTH {
            match self.number(1)? as u8 {
                b'\n' => return Ok(line),
                byte => line.push(byte),
            }
        }
        Err(Halt::Ended(Ending::Unknown))
    }

    fn number(&mut self, width: usize) -> Result<u64, Halt> {
        Ok(number_at(self.bytes(width)?, 0, width).unwrap_or_default())
    }

    fn bytes(&mut self, length: usize) -> Result<&[u8], Halt> {
        let end = self.offset.saturating_add(length as u64);
        if end > self.file.size {
            return Err(Halt::Ended(Ending::Cut));
        }
        if end > self.buffer_offset + self.buffer.len() as u64 {
            let read = self.file.read(self.offset, BUFFER_LENGTH);
            self.buffer = read.map_err(Halt::Error)?;
            self.buffer_offset = self.offset;
        }
        let start = (self.offset - self.buffer_offset) as usize;
        self.offset = end;
        Ok(&self.buffer[start..start + length])
    }
}

fn value_of(text: &[u8]) -> Result<Option<Value>, Halt> {
    // joblib puts the bytes of arrays between the instructions.
    if text.ends_with(b"joblib.numpy_pickle") {
        return Err(Halt::Ended(Ending::Unknown));
    }
    if !text.is_empty() && text.iter().all(u8::is_ascii_digit) {
        return Ok(Some(Value::Key(String::from_utf8_lossy(text).into_owned())));
    }
    let known = ELEMENT_SIZES
        .iter()
        .find(|(name, _)| name.as_bytes() == text);
    Ok(known.map(|(_, size)| Value::ElementSize(*size)))
}
