//! Shell lines and scripts on the login host.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use crate::tools;

/// Cancels the user's jobs, and waits until they have left the queue.
pub const CANCEL_ALL: &str = r#"scancel --me; while [ -n "$(squeue --me -h)" ]; do sleep .1; done"#;

/// The trimmed stdout of shell lines that have to succeed.
pub fn shell(lines: &str) -> Result<String> {
    tools::read(&mut tools::bash(lines))
}

/// Writes an executable script.
pub fn write_script(path: &str, interpreter: &str, lines: &str) -> Result<()> {
    fs_err::write(path, format!("#!{interpreter}\n{lines}\n"))?;
    fs_err::set_permissions(path, Permissions::from_mode(0o755))?;
    Ok(())
}
