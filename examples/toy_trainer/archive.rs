//! Zip archives in the layout of `torch.save`.

use std::io::Write;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::floats::{from_bytes, to_bytes};

/// How many writes a slow save makes.
const PIECES: usize = 8;

/// A pickle of `{"step": N}` is these bytes, N in four bytes, and [`PICKLE_END`].
const PICKLE_START: &[u8] = b"\x80\x02}X\x04\0\0\0stepJ";
const PICKLE_END: &[u8] = b"s.";

/// The zip version that is needed to read an entry, 2.0.
const ZIP_VERSION: [u8; 2] = [20, 0];
/// No flags, no compression, and midnight of 1 January 1980.
const FLAGS_METHOD_AND_TIME: [u8; 8] = [0, 0, 0, 0, 0, 0, 0x21, 0];
/// The length of an entry's header without its name.
const ENTRY_HEADER_LENGTH: usize = 30;
/// Where that header has the length of the entry's data, and where that of its name.
const DATA_LENGTH_OFFSET: usize = 22;
const NAME_LENGTH_OFFSET: usize = 26;

/// What one archive holds.
pub struct Archive {
    /// The directory inside it, which tells what kind of file it is.
    pub name: String,
    /// The step at which it was written.
    pub step: u64,
    /// Its one tensor.
    pub values: Vec<f32>,
}

impl Archive {
    /// Writes it in place, in pieces that are spread over `duration`.
    pub fn write(&self, path: &Path, duration: Duration) -> Result<()> {
        let bytes = self.encode();
        let mut file = fs_err::File::create(path)?;
        for piece in bytes.chunks(bytes.len().div_ceil(PIECES)) {
            sleep(duration / PIECES as u32);
            file.write_all(piece)?;
        }
        Ok(())
    }

    /// Reads an archive, and fails unless it is complete and has this `name`.
    pub fn read(path: &Path, name: &str) -> Result<Self> {
        let bytes = fs_err::read(path)?;
        let problem = || format!("{} is not a complete {name}", path.display());
        let archive = Self::decode(&bytes, name).with_context(problem)?;
        ensure!(archive.encode() == bytes, problem());
        Ok(archive)
    }

    /// Takes the step and the values from the first two entries, and checks nothing else.
    fn decode(bytes: &[u8], name: &str) -> Option<Self> {
        let (pickle, rest) = split_entry(bytes)?;
        let (tensor, _) = split_entry(rest)?;
        let step = pickle.strip_prefix(PICKLE_START)?.first_chunk()?;
        Some(Self {
            name: name.to_owned(),
            step: u32::from_le_bytes(*step).into(),
            values: from_bytes(tensor),
        })
    }

    fn encode(&self) -> Vec<u8> {
        let pickle = [PICKLE_START, &(self.step as u32).to_le_bytes(), PICKLE_END].concat();
        let entries = [
            ("data.pkl", pickle),
            ("data/0", to_bytes(&self.values)),
            ("version", b"3\n".to_vec()),
        ];
        let mut bytes = Vec::new();
        let mut directory = Vec::new();
        for (name, data) in &entries {
            let name = format!("{}/{name}", self.name);
            let description = describe_entry(&name, data);

            directory.extend(b"PK\x01\x02");
            directory.extend(ZIP_VERSION);
            directory.extend(&description);
            // No comment, the first disk, and no attributes.
            directory.extend([0; 10]);
            directory.extend((bytes.len() as u32).to_le_bytes());
            directory.extend(name.as_bytes());

            bytes.extend(b"PK\x03\x04");
            bytes.extend(&description);
            bytes.extend(name.as_bytes());
            bytes.extend(data);
        }
        let directory_offset = bytes.len() as u32;
        bytes.extend(&directory);

        // The end record: two disk numbers, two counts, where the directory is, and no comment.
        bytes.extend(b"PK\x05\x06");
        bytes.extend([0; 4]);
        bytes.extend((entries.len() as u16).to_le_bytes().repeat(2));
        bytes.extend((directory.len() as u32).to_le_bytes());
        bytes.extend(directory_offset.to_le_bytes());
        bytes.extend([0; 2]);
        bytes
    }
}

/// The fields that an entry's own header shares with its line in the archive's directory.
fn describe_entry(name: &str, data: &[u8]) -> Vec<u8> {
    let mut checksum = flate2::Crc::new();
    checksum.update(data);

    let mut fields = ZIP_VERSION.to_vec();
    fields.extend(FLAGS_METHOD_AND_TIME);
    fields.extend(checksum.sum().to_le_bytes());
    // The length with compression and without.
    fields.extend((data.len() as u32).to_le_bytes().repeat(2));
    fields.extend((name.len() as u16).to_le_bytes());
    // No extra field.
    fields.extend([0; 2]);
    fields
}

/// The data of the entry that `bytes` starts with, and what follows it.
fn split_entry(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (header, rest) = bytes.split_at_checked(ENTRY_HEADER_LENGTH)?;
    let data_length = u32::from_le_bytes(*header[DATA_LENGTH_OFFSET..].first_chunk()?);
    let name_length = u16::from_le_bytes(*header[NAME_LENGTH_OFFSET..].first_chunk()?);
    let after_name = rest.get(name_length.into()..)?;
    after_name.split_at_checked(data_length as usize)
}
