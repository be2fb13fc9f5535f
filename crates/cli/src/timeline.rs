//! A job's timeline as a bar of characters, with a legend.

use std::collections::BTreeMap;

use slurmline_core::clock;
use slurmline_jobs::timeline::{Span, Use};

const WIDTH: usize = 60;

/// The bar and its legend. `None` if no time has passed.
pub fn lines(spans: &[Span]) -> Option<[String; 2]> {
    let start = spans.first()?.start;
    let length = spans.last()?.end - start;
    let mut bar = String::new();
    for cell in 0..WIDTH {
        let middle = start + length * (cell as f64 + 0.5) / WIDTH as f64;
        bar.push(look(spans.iter().find(|span| span.end >= middle)?.kind).0);
    }
    let mut seconds = BTreeMap::new();
    for span in spans {
        *seconds.entry(span.kind).or_insert(0.0) += span.end - span.start;
    }
    let mut legend = Vec::new();
    for (kind, seconds) in seconds {
        let (symbol, word) = look(kind);
        legend.push(match kind {
            Use::Unmeasured => format!("{symbol} {word}"),
            _ => format!("{symbol} {word} {}", clock::brief(seconds.round())),
        });
    }
    Some([
        format!("timeline: [{bar}] {}", clock::brief(length.round())),
        format!("          {}", legend.join("   ")),
    ])
}

fn look(kind: Use) -> (char, &'static str) {
    match kind {
        Use::Queued => ('.', "queued"),
        Use::Starting => ('-', "starting"),
        Use::Kept => ('#', "kept"),
        Use::Lost => ('x', "lost"),
        Use::Unsaved => ('>', "not saved yet"),
        Use::Unknown => ('?', "unknown"),
        Use::Unmeasured => ('?', "unknown: an attempt ended unseen"),
    }
}
