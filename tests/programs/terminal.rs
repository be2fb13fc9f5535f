//! What the programs draw on a real terminal.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use crate::sandbox;
use crate::sandbox::{Sandbox, UNTIL_GO};

const COLUMNS: u16 = 80;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const CLEAR_LINE: &str = "\x1b[2K";
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// A pseudo-terminal, with all that has been written to it.
struct Terminal {
    path: String,
    /// While this is open, the terminal does not hang up.
    slave: File,
    shown: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    fn open() -> Self {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        let size = Winsize {
            ws_row: 24,
            ws_col: COLUMNS,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&master, size).unwrap();
        let path = pty::ptsname(&master, Vec::new())
            .unwrap()
            .into_string()
            .unwrap();
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let slave = pty::ioctl_tiocgptpeer(&master, flags).unwrap().into();
        let shown = Arc::<Mutex<Vec<u8>>>::default();
        let sink = shown.clone();
        let reader = std::thread::spawn(move || {
            let (mut master, mut buffer) = (File::from(master), [0; 4096]);
            while let Ok(length @ 1..) = master.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self {
            path,
            slave,
            shown,
            reader,
        }
    }

    /// `command`, with its output on this terminal.
    fn showing(&self, command: &str) -> String {
        format!("TERM=xterm {command} > {} 2>&1", self.path)
    }

    fn until_shown(&self, text: &str) {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        loop {
            let shown = String::from_utf8_lossy(&self.shown.lock().unwrap()).into_owned();
            if shown.contains(text) {
                return;
            }
            assert!(Instant::now() < deadline, "no `{text}` in {shown:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn close(self) -> String {
        drop(self.slave);
        self.reader.join().unwrap();
        String::from_utf8(self.shown.lock().unwrap().clone()).unwrap()
    }
}

/// All that `command` shows. The file `go` is made once it has shown `text`.
fn shown_with_go_at(s: &Sandbox, command: &str, text: &str) -> String {
    let terminal = Terminal::open();
    let line = terminal.showing(command);
    std::thread::scope(|scope| {
        scope.spawn(|| s.ok(&line));
        terminal.until_shown(text);
        s.write("go", "");
    });
    terminal.close()
}

#[test]
fn watch_redraws_a_table_that_fits_until_the_last_job_has_ended() {
    let s = sandbox();
    let id = s.ok(&format!(
        "slurm-submit -J {} -- {UNTIL_GO}",
        "long".repeat(40)
    ));
    s.until(&format!("slurm-status {id} | grep 'attempt 0'"));
    let shown = shown_with_go_at(&s, "slurm-status --watch", "running");
    let frames: Vec<_> = shown
        .strip_prefix(CLEAR_SCREEN)
        .unwrap()
        .split(CLEAR_SCREEN)
        .collect();
    assert!(
        frames[0].contains("running") && frames[0].contains('…'),
        "{shown}"
    );
    assert!(frames.last().unwrap().contains("finished"), "{shown}");
    for line in frames.iter().flat_map(|frame| frame.lines()) {
        assert!(line.chars().count() <= COLUMNS.into(), "{line}");
    }
}

#[test]
fn the_bar_of_a_wait_counts_the_jobs_and_is_cleared() {
    let s = sandbox();
    let ended = s.ok("slurm-submit --wait -- true");
    let live = s.ok(&format!("slurm-submit -- {UNTIL_GO}"));
    let shown = shown_with_go_at(
        &s,
        &format!("slurm-wait {ended} {live}"),
        "1/2 ended, 1 running",
    );
    for id in [&ended, &live] {
        assert!(shown.contains(&format!("{id}\r\n")), "{shown:?}");
    }
    assert!(shown.ends_with(CLEAR_LINE), "{shown:?}");
    assert_eq!(s.stderr(&format!("slurm-wait {ended} {live}"), 0), "");
}

#[test]
fn only_a_long_copy_shows_a_bar() {
    let s = sandbox();
    s.write("small/file", "data");
    let terminal = Terminal::open();
    s.ok(&terminal.showing("slurm-stage small"));
    assert!(!terminal.close().contains("left"));

    // It is made long by a pause, once it has begun.
    s.ok("mkdir large; for i in $(seq 20000); do echo data > large/$i; done");
    let terminal = Terminal::open();
    s.ok(&format!(
        "{} &
        until compgen -G \"$TMPDIR/*/*/*.partial/*/*\" > /dev/null; do kill -0 $!; done
        kill -STOP $!; sleep 1.1; kill -CONT $!; wait $!",
        terminal.showing("slurm-stage large")
    ));
    let shown = terminal.close();
    let (bar, after) = shown.rsplit_once(CLEAR_LINE).expect(&shown);
    assert!(
        bar.contains("/97.66 KiB") && bar.contains("left"),
        "{shown:?}"
    );
    assert!(after.trim_end().ends_with("/large"), "{shown:?}");
}

#[test]
fn a_ranking_has_sparklines_and_no_escape_from_a_parameter() {
    let s = sandbox();
    s.ok(r#"slurm-sweep $'x=\ec' -- sh -c 'for l in 8 4 nan 1; do echo loss=$l; done' {x} | slurm-submit --wait"#);
    let terminal = Terminal::open();
    s.ok(&terminal.showing("slurm-status --min log:loss"));
    let shown = terminal.close();
    assert!(
        shown.contains("█▄·▁") && !shown.contains('\x1b'),
        "{shown:?}"
    );
    assert!(!s.ok("slurm-status --min log:loss").contains('█'));
}
