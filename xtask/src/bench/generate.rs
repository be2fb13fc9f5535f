//! Trees of files to copy. Each is the same in every run of the benchmark.

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;

/// Every file is a part of one random text of this length, and starts in its first half.
const TEXT_LENGTH: usize = 1 << 18;
const SUBDIRECTORIES: usize = 20;

/// The shape of a tree, whose files are `dA/dB/fN.py`.
pub struct Tree {
    files: usize,
    files_per_directory: usize,
    draw_size: fn(&mut Rng) -> usize,
}

impl Tree {
    /// Source code: most files are small, and the mean is about 16.6 kB.
    pub fn source(files: usize) -> Self {
        Self {
            files,
            files_per_directory: 12,
            draw_size: |random| (random.f64().powi(4) * 83_000.0) as usize,
        }
    }

    /// A data set of small files in large directories.
    pub fn data_set(files: usize) -> Self {
        Self {
            files,
            files_per_directory: 1000,
            draw_size: |random| random.usize(500..4000),
        }
    }

    /// Writes the files below `root`.
    pub fn write(&self, root: &Path) -> Result<()> {
        let mut random = Rng::with_seed(1);
        let mut text = vec![0; TEXT_LENGTH];
        text.fill_with(|| random.alphanumeric() as u8);

        for number in 0..self.files {
            let directory_number = number / self.files_per_directory;
            let outer = directory_number / SUBDIRECTORIES;
            let inner = directory_number % SUBDIRECTORIES;
            let dir = root.join(format!("d{outer}/d{inner}"));
            let start = random.usize(..TEXT_LENGTH / 2);
            let size = (self.draw_size)(&mut random);
            fs_err::create_dir_all(&dir)?;
            fs_err::write(
                dir.join(format!("f{number}.py")),
                &text[start..start + size],
            )?;
        }
        Ok(())
    }
}
